"""`--devmatrix-results`: turns pytest's reports into the lines of a results file, which the program writes."""

from __future__ import annotations

import sys
import time
from collections.abc import Generator
from dataclasses import asdict

import pytest

from .. import judge
from ..judge import Json, Report
from .fuzzing import TALLY
from .sizes import parameters_of
from .specs import SpecTest


class Recording:
    """Adds to a test's report what only the process that ran it knows."""

    def __init__(self) -> None:
        self.reports: list[Report] = []
        judge.listeners.append(self.reports.extend)

    def pytest_unconfigure(self) -> None:
        judge.listeners.remove(self.reports.extend)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        details: Json = {"targets": [target_of(item)], "checks": list(map(asdict, self.reports))}
        self.reports.clear()
        if isinstance(item, SpecTest):
            details = {"targets": item.parent.targets, "record": item.record}
        elif cause := getattr(call.excinfo and call.excinfo.value, "devmatrix_cause", None):
            details["cause"] = cause
        report.devmatrix = details  # type: ignore[attr-defined]
        return report


def target_of(item: pytest.Item) -> Json:
    """A test is taken to run on the fixture's device, or else on the GPU if PyTorch has one."""
    torch = sys.modules.get("torch")
    chosen = parameters_of(item).get("devmatrix_device")
    name = "cpu"
    if torch and chosen != "cpu" and torch.cuda.is_available():
        name = torch.cuda.get_device_name(chosen or 0)
    slug = "-".join(name.lower().split())
    return {
        "id": f"pytest:{slug}",
        "device": name,
        "platform": "PyTorch",
        "driver": str(torch.__version__) if torch else "",
    }


class Results:
    def __init__(self, config: pytest.Config) -> None:
        self.config, self.started = config, time.monotonic()
        self.path = str(config.invocation_params.dir / config.option.devmatrix_results)
        self.tests: dict[str, Json] = {}
        self.targets: dict[str, Json] = {}
        # An earlier run's file must not stand for this one, even if this one is killed.
        self.write("pytest did not finish")

    def write(self, error: str | None) -> None:
        run: Json = {"targets": list(self.targets.values()), "seconds": time.monotonic() - self.started, "error": error}
        try:
            judge.ask("results", path=self.path, root=str(self.config.rootpath), tests=list(self.tests.values()), **run)
        except ValueError as problem:
            raise pytest.UsageError(f"--devmatrix-results: {problem}") from None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        details = getattr(report, "devmatrix", {})
        targets = details.get("targets", [])
        self.targets |= {target["id"]: target for target in targets}
        if details.get("record"):
            self.tests[report.nodeid] = details["record"]
            return
        new = {"name": report.nodeid, "spec": report.nodeid.partition("[")[0], "status": "passed", "seconds": 0.0}
        test = self.tests.setdefault(report.nodeid, new)
        if "record" in details and report.passed:
            return
        test["target"] = test.get("target") or next((target["id"] for target in targets), next(iter(self.targets), ""))
        test["seconds"] = round(test["seconds"] + report.duration, 3)
        measured = [one["report"] for one in details.get("comparisons", ()) if "report" in one]
        if reports := [*details.get("checks", ()), *measured]:
            test |= {"reports": reports, "error_share": max(one["used"] for one in reports)}
        if report.passed and test["status"] == "passed" and (tally := dict(report.user_properties).get(TALLY)):
            test["message"] = tally
        if report.failed and test["status"] != "failed":
            is_assertion = "assert" in report.longreprtext.rstrip().rpartition("\n")[2].lower()
            cause = details.get("cause", "mismatch" if is_assertion else "launch")
            test |= {"status": "failed", "cause": cause, "message": report.longreprtext}
        elif report.skipped and hasattr(report, "wasxfail"):
            test |= {"status": "known", "message": report.wasxfail}
        elif report.skipped and isinstance(report.longrepr, tuple):
            test |= {"status": "ignored", "message": report.longrepr[2].removeprefix("Skipped: ")}

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        is_whole = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) and not session.shouldfail
        self.write(None if is_whole else "pytest stopped before it had run all its tests")
