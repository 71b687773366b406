"""Sums up a run under `--devmatrix` from its reports, and stores the excesses that it is to accept."""

from __future__ import annotations

from collections import Counter

import pytest

from . import accepted

MOST_LISTED = 20


class Summary:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.earlier = accepted.read(config)
        self.excesses: accepted.Accepted = {}
        self.total = self.measured = self.failed = 0
        self.left_alone: Counter[str] = Counter()
        self.not_rerun: Counter[str] = Counter()
        self.passing_zeros: Counter[str] = Counter()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        details = getattr(report, "devmatrix", {})
        if "not_rerun" in details:
            self.not_rerun[details["not_rerun"]] += 1
        for number, one in enumerate(details.get("comparisons", ()), 1):
            self.total += 1
            self.failed += "cause" in one
            if "report" in one or "cause" in one:
                self.measured += 1
            else:
                self.left_alone[one["left_alone"] or "its test was not rerun"] += 1
            if one["passes_zeros"]:
                self.passing_zeros[one["place"]] += 1
            if report.passed and "not_rerun" not in details:
                self.excesses.setdefault(report.nodeid, {})
            if "excess" in one:
                self.excesses.setdefault(report.nodeid, {})[str(number)] = one["excess"]

    def pytest_sessionfinish(self) -> None:
        if self.config.option.devmatrix_accept and self.excesses:
            accepted.write(self.config, self.earlier | self.excesses)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.config.option.collectonly:
            return
        terminalreporter.section("devmatrix")
        write = terminalreporter.write_line
        write(f"{self.measured} of {self.total} comparisons got a measured bound, and {self.failed} failed it")
        if not self.total:
            write("If the suite compares with functions of its own, name them in `devmatrix_comparisons`.")
        if count := sum(map(len, self.excesses.values())):
            write(f"{count} passed with an excess that is accepted in {accepted.path_of(self.config).name}")
        lists = [
            ("comparisons were left alone", self.left_alone),
            ("tests could not be rerun, and keep their own verdicts", self.not_rerun),
            ("comparisons have a tolerance of their own that would pass zeros", self.passing_zeros),
        ]
        for heading, counts in lists:
            if counts:
                write(f"{counts.total()} {heading}:")
            shown = counts.most_common(None if self.config.option.verbose > 0 else MOST_LISTED)
            for text, count in shown:
                write(f"  {count:>5}  {text}")
            if len(shown) < len(counts):
                write(f"  and at {len(counts) - len(shown)} more places, which -v lists")
