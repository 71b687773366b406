"""`pytest --devmatrix`: takes each test through its trial, and reports it as one run."""

from __future__ import annotations

import gc
import importlib.util
import inspect
import sys
from collections.abc import Generator
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import pytest

from ..judge import Json
from . import accepted, reruns, supervisor

if TYPE_CHECKING:
    from .rehearsal import Rehearsal
    from .trial import Trial


class Sharpening:
    """PyTorch and Triton are imported only after the suite, which may set variables for them first."""

    # Whether a test's first run has its output kept, and may start a debugger.
    is_seen = True

    def __init__(self, config: pytest.Config) -> None:
        require_torch("--devmatrix")
        self.config = config
        self.accepted = None if config.option.devmatrix_accept else accepted.read(config)
        self.trial: Trial | None = None
        self.rehearsal: Rehearsal | None = None
        self.watches_triton = False

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        from . import comparisons, draws

        self.comparing, self.draws = comparisons.interception(self.config), draws.Draws()

    def watch_triton(self, session: pytest.Session) -> None:
        if self.watches_triton or not sys.modules.get("triton"):
            return
        from . import launches, rehearsal

        launches.install()
        self.watches_triton = True
        # The workers of pytest-xdist have the cores already.
        if self.config.getini("devmatrix_compile_ahead") and not hasattr(self.config, "workerinput"):
            self.rehearsal = rehearsal.Rehearsal(session)
            self.config.add_cleanup(self.rehearsal.stop)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        step: AbstractContextManager[None] = nullcontext()
        if self.trial and fixturedef.scope == "function":
            # One that yields may do so within a mode of its own, and modes must nest.
            step = self.trial.step(fixturedef, is_guarded=not inspect.isgeneratorfunction(fixturedef.func))
        with step:
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        __tracebackhide__ = True
        with self.trial.call() if self.trial else nullcontext():
            return (yield)

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if not isinstance(item, pytest.Function) or self.config.getoption("setuponly", False):
            return None
        self.watch_triton(item.session)
        if self.rehearsal:
            self.rehearsal.current = item
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        try:
            reports, error = self.conclude(*self.first_run(item), nextitem)
        finally:
            self.trial = None
        for report in reports[:-1] if error else reports:
            item.ihook.pytest_runtest_logreport(report=report)
        if error:
            if self.rehearsal:
                self.rehearsal.stop()
            supervisor.leave(item)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def new_trial(self, item: pytest.Function) -> Trial:
        from .trial import Trial

        excesses = None if self.accepted is None else self.accepted.get(item.nodeid, {})
        return Trial(item, self.draws, self.comparing, excesses)

    def first_run(self, item: pytest.Function) -> tuple[Trial, list[pytest.TestReport]]:
        """A test must not fail for want of the memory that devmatrix takes."""
        self.trial = self.new_trial(item)
        reports = reruns.set_up_and_call(item, self.is_seen)
        if not (reports[-1].failed and "OutOfMemoryError" in reports[-1].longreprtext):
            return self.trial, reports
        reruns.tear_down(item, item.parent, is_seen=False)
        self.trial = None
        release_last_failure()
        if self.rehearsal and self.rehearsal.stop():
            return self.first_run(item)
        unwatched = self.new_trial(item)
        unwatched.not_rerun = "it runs out of memory when its tensors are guarded and copied"
        return unwatched, reruns.set_up_and_call(item, self.is_seen)

    def conclude(
        self, trial: Trial, reports: list[pytest.TestReport], nextitem: Any
    ) -> tuple[list[pytest.TestReport], str | None]:
        """Returns the `reports` of the first run, as its reruns amend them, and the error if CUDA is now unusable."""
        from .draws import RandomState

        item, last, teardown, error = trial.item, reports[-1], None, cuda_error()
        if not error and last.when == "call" and not last.skipped and not hasattr(last, "wasxfail"):
            trial.check_guards()
            state = RandomState()
            while last.passed and trial.wants_rerun():
                torn = reruns.tear_down(item, item.parent, is_seen=self.is_seen and not teardown)
                teardown, trial.run = teardown or torn, trial.run + 1
                again = reruns.set_up_and_call(item, is_seen=False)
                last.duration += sum(report.duration for report in again)
                if error := cuda_error():
                    break
                if not again[-1].passed:
                    trial.not_rerun = trial.not_rerun or "it does not pass with its inputs moved"
                state.restore()
        details: Json = trial.described()
        if error:
            details |= {"cause": "crash", "is_spoilt": True}
            fail(item, last, f"crash: this test left CUDA unusable: {error}")
        elif trial.faults:
            fail(item, last, "\n\n".join(map(str, trial.faults)))
        last.devmatrix = getattr(last, "devmatrix", {}) | {key: own for key, own in details.items() if own}  # type: ignore[attr-defined]
        is_last = error or item.session.shouldfail or item.session.shouldstop
        final = reruns.tear_down(item, None if is_last else nextitem, is_seen=self.is_seen and not (teardown or error))
        return [*reports, final if not teardown or (final.failed and not teardown.failed) else teardown], error


def release_last_failure() -> None:
    """pytest keeps a failed test's frames, and so its tensors, for a debugger."""
    for name in ("last_exc", "last_type", "last_value", "last_traceback"):
        vars(sys).pop(name, None)
    gc.collect()


def require_torch(flag: str) -> None:
    if not importlib.util.find_spec("torch"):
        raise pytest.UsageError(f"{flag} needs PyTorch, which {sys.executable} does not have")


def cuda_error() -> str | None:
    import torch

    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


def fail(item: pytest.Item, report: pytest.TestReport, message: str) -> None:
    if report.failed:
        report.sections.append(("devmatrix", message))
        return
    call = pytest.CallInfo.from_call(lambda: pytest.fail(message, pytrace=False), "call")
    report.outcome, report.longrepr = "failed", pytest.TestReport.from_item_and_call(item, call).longrepr
    vars(report).pop("wasxfail", None)
