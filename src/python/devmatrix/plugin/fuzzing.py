"""`pytest --devmatrix-fuzz`: puts one test in the place of each test function's cases. `fuzz/pytest.rs` is its search."""

from __future__ import annotations

import math
import os
import shlex
import time
from collections import Counter
from pathlib import Path
from typing import Any

import pytest
from _devmatrix.protocol import WithData

from .. import judge
from ..judge import Json
from .runner import Runner
from .sharpening import require_torch
from .sizes import parameters_of, sizes_in, sizes_of

# A report has what was tried as a property of this name, which JUnit shows too.
TALLY = "devmatrix_fuzz"
PROGRESS_SECONDS = 5
# A case gets these seconds, besides a multiple of what the test's own case took. So do its builds.
PATIENCE, SLOWDOWN = 2.0, 10
PATIENCE_WITH_BUILDS, SLOWDOWN_OF_BUILDS = 20.0, 3
MOST_OWN_FAILURES = 3


class Fuzzing:
    def __init__(self, config: pytest.Config, keeps_tests: bool) -> None:
        require_torch("--devmatrix-fuzz")
        self.config, self.keeps_tests = config, keeps_tests
        self.cases, self.skip = config.option.devmatrix_fuzz_cases, config.getini("devmatrix_fuzz_skip")
        time_given, seed = config.option.devmatrix_fuzz, os.environ.get("DEVMATRIX_SEED") or "0"
        if self.cases is not None and (time_given is not None or not 0 < self.cases < 1 << 32):
            raise pytest.UsageError("--devmatrix-fuzz-cases takes a number above zero, in place of --devmatrix-fuzz")
        if not seed.isdecimal() or int(seed) >= 1 << 64:
            raise pytest.UsageError(f"DEVMATRIX_SEED is a whole number, not `{seed}`")
        self.seed = int(seed)
        self.seconds = None if self.cases else checked("--devmatrix-fuzz", "fuzz-time", text=time_given)
        checked(f"{config.inipath or 'pytest'}: devmatrix_fuzz_skip", "fuzz-skips", skip=self.skip)
        self.workers = getattr(config, "workerinput", {}).get("workercount", 1)
        self.runner = Runner(config, self.workers)
        config.add_cleanup(self.runner.stop)
        self.tallies: dict[str, str] = {}

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        functions: dict[tuple[Any, str], list[pytest.Function]] = {}
        for item in items:
            if isinstance(item, pytest.Function):
                functions.setdefault((item.parent, item.originalname), []).append(item)
        seconds = self.seconds and self.seconds * min(1, self.workers / max(1, len(functions)))
        items[:] = [item for item in items if self.keeps_tests or not isinstance(item, pytest.Function)]
        for (parent, name), bases in functions.items():
            items.append(FuzzTest.from_parent(parent, name=f"{name}[fuzz]", fuzzing=self, bases=bases, seconds=seconds))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if tally := dict(report.user_properties).get(TALLY):
            self.tallies[report.nodeid] = str(tally)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.tallies:
            terminalreporter.section(f"devmatrix fuzz, seed {self.seed}")
        for test, tally in self.tallies.items():
            terminalreporter.write_line(f"{test}: {tally}")


def checked(setting: str, kind: str, **question: Any) -> Any:
    try:
        return judge.ask(kind, **question)
    except ValueError as error:
        raise pytest.UsageError(f"{setting}: {error}") from None


class FuzzTest(pytest.Item):
    """The search calls its `start`, `attempt` and `progress`, and numbers the function's own cases as `bases` does."""

    def __init__(self, *, fuzzing: Fuzzing, bases: list[pytest.Function], seconds: float | None, **options: Any):
        super().__init__(**options)
        self.fuzzing, self.seconds = fuzzing, seconds
        self.bases = sorted(bases, key=lambda base: math.prod(max(1, size) for size in sizes_of(base).values()))
        self.function_id = self.nodeid.removesuffix("[fuzz]")
        # Each of the function's own cases that has been run has the runner's reply.
        self.own: dict[pytest.Function, Json] = {}
        self.last_progress = time.monotonic()

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.bases[0].reportinfo()[1] or 0, self.name

    def runtest(self) -> None:
        self.last_progress = time.monotonic()
        first = next((base for base in self.bases if "skip" not in self.run_own(base)), None)
        if first is None:
            pytest.skip(self.own[self.bases[0]]["message"])
        found = {"findings": []} if "cause" in self.own[first] else self.search(first)
        failures = [(base.nodeid, own) for base, own in self.own.items() if "cause" in own][:MOST_OWN_FAILURES]
        failures += [(f"{self.bases[one['base']].name} with {one['label']}", one) for one in found["findings"]]
        if failures:
            lines = [f"---- {name} ----\n{one['cause']}: {one['message']}\n" for name, one in failures]
            if found["findings"]:
                lines += [f"fuzzed: {found['tally']}", f"repeat: {self.command(found['cases'])}"]
            error = pytest.fail.Exception("\n".join(lines), pytrace=False)
            error.devmatrix_cause = failures[0][1]["cause"]  # type: ignore[attr-defined]
            raise error
        if not found["passed"]:
            pytest.skip(found["tally"] if found["cases"] else "it has no sizes or random tensors to vary")

    def run_own(self, base: pytest.Function) -> Json:
        if base not in self.own:
            self.own[base] = self.fuzzing.runner.run(test=base.nodeid)
        return self.own[base]

    def search(self, first: pytest.Function) -> Json:
        sizes = [name for name, size in sizes_of(first).items() if self.changes_a_shape(first, {name: 2 * size or 1})]
        self.put_in_order(first, sizes)
        found = judge.ask(
            "fuzz-test",
            holder=self,
            name=self.function_id,
            sizes=sizes,
            bases=[[sizes_of(base).get(name) for name in sizes] for base in self.bases],
            seed=self.fuzzing.seed,
            seconds=self.seconds,
            cases=self.fuzzing.cases,
            skip=self.fuzzing.skip,
        )
        if found["cases"]:
            self.user_properties.append((TALLY, found["tally"]))
        return found

    def changes_a_shape(self, base: pytest.Function, sizes: dict[str, int]) -> bool:
        return self.run_varied(base, sizes=sizes, shapes=self.own[base]["shapes"]).get("has_other_shapes", False)

    def put_in_order(self, first: pytest.Function, sizes: list[str]) -> None:
        """A case that differs from a smaller one only in its sizes has little to add, and comes late."""
        seen: Counter[str] = Counter()
        repeats = {}
        for base in self.bases[self.bases.index(first) :]:
            others = repr([own for own in parameters_of(base).items() if sizes_in(*own).keys().isdisjoint(sizes)])
            repeats[base] = seen[others]
            seen[others] += 1
        self.bases = sorted(repeats, key=repeats.__getitem__)

    def run_varied(self, base: pytest.Function, patience: int = 1, **changes: Any) -> Json:
        own = self.own[base]
        return self.fuzzing.runner.run(
            test=base.nodeid,
            is_own=False,
            twins=own["twins"],
            failing_places=own["failing_places"],
            seconds=patience * (PATIENCE + SLOWDOWN * own["seconds"]),
            build_seconds=PATIENCE_WITH_BUILDS + SLOWDOWN_OF_BUILDS * own["build_seconds"],
            **changes,
        )

    def start(self, base: int) -> WithData:
        return WithData(self.run_own(self.bases[base]).get("variable"), [])

    def attempt(self, base: int, **changes: Any) -> WithData:
        return WithData(self.run_varied(self.bases[base], **changes), [])

    def progress(self, tally: str) -> WithData:
        terminal, capture = map(self.config.pluginmanager.get_plugin, ("terminalreporter", "capturemanager"))
        if terminal and capture and time.monotonic() > self.last_progress + PROGRESS_SECONDS:
            self.last_progress = time.monotonic()
            with capture.global_and_fixture_disabled():
                terminal.write(f"\n{self.name}: {tally} ", flush=True)
        return WithData(None, [])

    def command(self, cases: int) -> str:
        """The cases depend on which of the function's own were selected."""
        option = self.config.option
        chosen = [word for word in self.config.args if f"::{self.bases[0].originalname}[" in word]
        words = chosen or [self.config.cwd_relative_nodeid(self.function_id)]
        words += [f"{flag}{value}" for flag, value in (("-k", option.keyword), ("-m", option.markexpr)) if value]
        return f"DEVMATRIX_SEED={self.fuzzing.seed} pytest --devmatrix-fuzz-cases={cases} {shlex.join(words)}"
