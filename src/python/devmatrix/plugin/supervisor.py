"""Goes on after a test that crashes, or spoils its CUDA context.

pytest forks before it loads any of the suite, and the parent only waits. The child notes each report in a journal. If
it ends within a test, a new child replays those reports and runs the rest. Under pytest-xdist, that starts a new worker.
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import sys
import tempfile
import warnings
from collections import defaultdict
from typing import Any, NoReturn

import pytest

from ..judge import Json

JOURNAL = pytest.StashKey["Journal"]()
PASSED_ON = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
PR_SET_PDEATHSIG = 1


class Journal:
    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 - It lasts as long as the process.

    def add(self, **entry: Any) -> None:
        self.file.write(json.dumps(entry, default=repr).encode() + b"\n")

    def entries(self) -> list[Json]:
        self.file.seek(0)
        return [json.loads(line) for line in self.file.read().split(b"\n")[:-1]]


def start(config: pytest.Config) -> None:
    """Returns only in a child. A program that has started CUDA before it calls pytest cannot have one."""
    torch = sys.modules.get("torch")
    is_distributed = "PYTEST_XDIST_WORKER" in os.environ or getattr(config.known_args_namespace, "numprocesses", None)
    if is_distributed or (torch and torch.cuda.is_initialized()):
        return
    journal = config.stash[JOURNAL] = Journal()
    config.add_cleanup(journal.file.close)
    sys.stdout.flush()
    sys.stderr.flush()
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON | {signal.SIGCHLD})
    while child := fork():
        status, was_stopped = wait(child)
        last = (journal.entries() or [{}])[-1]
        if was_stopped or "test" not in last or last.get("event") in ("finish", "crash"):
            os._exit(status if status >= 0 else 128 - status)
        ending = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        message = None if last["event"] == "leave" else f"the test's process {ending}"
        journal.add(event="crash", test=last["test"], message=message)
        print(f"\ndevmatrix: starting pytest again, to go on after {last['test']}", flush=True)
    end_with_parent()
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def fork() -> int:
    with warnings.catch_warnings():
        # Python warns of idle threads, such as those of a plugin that has imported NumPy.
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def end_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def wait(child: int) -> tuple[int, bool]:
    """Returns the child's exit code, and whether someone has asked the run to stop."""
    was_stopped = False
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        # Another thread may take the signal that the child has ended.
        received = signal.sigtimedwait(PASSED_ON | {signal.SIGCHLD}, 0.5)
        if received and received.si_signo in PASSED_ON:
            was_stopped = True
            # What a terminal sends has reached the child too.
            if received.si_pid:
                os.kill(child, received.si_signo)
    return os.waitstatus_to_exitcode(ended[1]), was_stopped


def leave(item: pytest.Item) -> NoReturn:
    """Ends a process that can run no more tests, once this one's reports are logged."""
    if journal := item.config.stash.get(JOURNAL, None):
        journal.add(event="leave", test=item.nodeid)
    elif not hasattr(item.config, "workerinput"):
        pytest.exit("CUDA is unusable, and was started before pytest, so no new process can take over", returncode=1)
    sys.stdout.flush()
    os._exit(1)


class Recovery:
    def __init__(self, config: pytest.Config) -> None:
        self.config, self.journal = config, config.stash.get(JOURNAL, None)
        self.earlier: dict[str, list[Json]] = defaultdict(list)
        for entry in self.journal.entries() if self.journal else ():
            self.earlier[entry["test"]].append(entry)
        self.is_replaying = False
        # These tests have told pytest-xdist that their workers would end.
        self.leaving: set[str] = set()

    def note(self, event: str, test: str, **more: Any) -> None:
        if self.journal and not self.is_replaying:
            self.journal.add(event=event, test=test, **more)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.note("start", nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if getattr(report, "devmatrix", {}).get("is_spoilt"):
            self.leaving.add(report.nodeid)
        if self.journal:
            data = self.config.hook.pytest_report_to_serializable(config=self.config, report=report)
            self.note("report", report.nodeid, report=data)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self.note("finish", nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self.note("finish", "")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if item.nodeid not in self.earlier:
            return None
        reports = []
        for entry in self.earlier.pop(item.nodeid):
            if entry["event"] == "report":
                report = self.config.hook.pytest_report_from_serializable(config=self.config, data=entry["report"])
                # The reason for a skip must be a tuple, which JSON lacks.
                report.longrepr = tuple(report.longrepr) if isinstance(report.longrepr, list) else report.longrepr
                reports.append(report)
            elif entry["event"] == "crash":
                if entry["message"]:
                    reports.append(made_up(item, "call", f"crash: {entry['message']}", devmatrix={"cause": "crash"}))
                reports.append(made_up(item, "teardown", None))
        self.is_replaying = True
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        self.is_replaying = False
        item.session._setupstate.teardown_exact(nextitem)
        return True

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        """A test that has failed with its own message does not fail a second time."""
        if crashitem in self.leaving:
            report.when, report.outcome, report.longrepr = "teardown", "passed", None
        else:
            report.devmatrix = {"cause": "crash"}  # type: ignore[attr-defined]


def made_up(item: pytest.Item, when: Any, failure: str | None, **more: Any) -> pytest.TestReport:
    return pytest.TestReport(item.nodeid, item.location, {}, "failed" if failure else "passed", failure, when, **more)
