"""Fills Triton's cache on every core, while the tests run.

Triton compiles a kernel for the arguments that it meets, which only a test knows. So at the first kernel that is not in
the cache, a few more pytest processes start. They run the coming tests with nothing launched and nothing compared, and
compile in forks. Whatever goes wrong in them is left for the test to find.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from . import REHEARSAL, reruns
from .supervisor import end_with_parent

# Each imports the suite and opens the GPU, so there are few, and each has this share of the GPU's memory at most.
MOST_REHEARSERS, MEMORY_SHARE = 4, 1 / 8
NICENESS = 10


class Rehearsal:
    def __init__(self, session: pytest.Session) -> None:
        import triton

        self.session = session
        self.current: pytest.Item | None = None
        self.folder: Path | None = None
        self.processes: list[subprocess.Popen[bytes]] = []
        self.earlier_listener = triton.knobs.compilation.listener
        triton.knobs.compilation.listener = self.on_compile

    def on_compile(self, **event: Any) -> None:
        if self.earlier_listener:
            self.earlier_listener(**event)
        if not event["cache_hit"] and not self.folder and self.current in self.session.items:
            self.start(self.session.items[self.session.items.index(self.current) :])

    def start(self, items: list[pytest.Item]) -> None:
        config, cores = self.session.config, len(os.sched_getaffinity(0))
        items = [item for item in items if isinstance(item, pytest.Function)]
        count = min(MOST_REHEARSERS, cores // 2, len(items))
        self.folder = Path(tempfile.mkdtemp(prefix="devmatrix-"))
        # Not all of them compile at any one time.
        plan = {"tests": [item.nodeid for item in items], "processes": min(cores, 2 * cores // max(count, 1))}
        (self.folder / "plan").write_text(json.dumps(plan))
        # The run's other flags are left out, since some name files to write.
        flags = [
            f"--rootdir={config.rootpath}",
            f"--import-mode={config.option.importmode}",
            "--override-ini=log_file=",
        ]
        flags += [f"--config-file={config.inipath}"] if config.inipath else []
        flags += [f"--override-ini={setting}" for setting in config.option.override_ini or ()]
        flags += [word for plugin in config.option.plugins for word in ("-p", plugin)]
        flags += ["--numprocesses=0"] if hasattr(config.option, "numprocesses") else []
        files = dict.fromkeys(str(item.path) for item in items)
        variables = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
        for number in range(count):
            words = [sys.executable, "-m", "pytest", *flags, f"--basetemp={self.folder}/temporary-{number}", *files]
            process = subprocess.Popen(
                words,
                cwd=config.invocation_params.dir,
                env=variables | {REHEARSAL: str(self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            self.processes.append(process)

    def stop(self) -> bool:
        """Returns whether any were still running."""
        running = [process for process in self.processes if process.poll() is None]
        for process in running:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)
        return bool(running)


class Rehearser:
    """This is the plugin in one of those processes."""

    def __init__(self, folder: Path) -> None:
        end_with_parent()
        os.nice(NICENESS)
        self.folder, self.plan = folder, json.loads((folder / "plan").read_text())

    def claims(self, work: str) -> bool:
        """Tells whether no other process has taken this work."""
        try:
            (self.folder / hashlib.sha256(work.encode()).hexdigest()).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        try:
            self.rehearse(session)
        finally:
            # Other plugins would write their reports.
            os._exit(0)

    def rehearse(self, session: pytest.Session) -> None:
        import torch
        from _devmatrix import compiling

        from . import comparisons, launches
        from .sharpening import cuda_error

        # No configuration is known to fit, so the choice must not be stored.
        launches.install(stores_choices=False)
        compiling.put_all_off()
        if torch.cuda.is_available():
            torch.cuda.set_per_process_memory_fraction(MEMORY_SHARE)
        comparing = comparisons.interception(session.config)
        items = {item.nodeid: item for item in session.items if isinstance(item, pytest.Function)}
        for item in (items[test] for test in self.plan["tests"] if test in items and self.claims(test)):
            with comparing.handled_by(lambda function, args, kwargs: True):
                reruns.set_up_and_call(item, is_seen=False)
            reruns.tear_down(item, None, is_seen=False)
            error = cuda_error()
            if not error:
                torch.cuda.empty_cache()
            compiling.pending[:] = [one for one in compiling.pending if self.claims(f"{one[0].hash()} {one[1]}")]
            compiling.compile_pending(self.plan["processes"])
            if error:
                return
