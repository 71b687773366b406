"""Has another pytest process run each fuzzed case, so that a crash or a hang costs only that one. `cases.py` is in it."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest
from _devmatrix.sources import INSTALLED

from ..judge import Json
from . import RUNNER

# So many lines of its log go into a message.
MOST_LINES = 12


class Runner:
    def __init__(self, config: pytest.Config, workers: int) -> None:
        self.config, self.workers = config, workers
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """It has this run's flags, since a suite may have some of its own, and ends before any report is written."""
        self.folder = Path(tempfile.mkdtemp(prefix="devmatrix-"))
        flags = [f"--basetemp={self.folder}/temporary", "--override-ini=log_file=", "--tb=short"]
        flags += ["--numprocesses=0"] if hasattr(self.config.option, "numprocesses") else []
        given = list(map(str, self.config.invocation_params.args))
        end = given.index("--") if "--" in given else len(given)
        ours, theirs = socket.socketpair()
        with ours, theirs, open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "pytest", *given[:end], *flags, *given[end:]],
                cwd=self.config.invocation_params.dir,
                env=os.environ | {RUNNER: json.dumps([theirs.fileno(), log.name, self.workers])},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            self.stream = ours.makefile("rwb")
        if self.receive() is None:
            log_text = (self.folder / "log").read_text(errors="replace")
            self.stop()
            pytest.exit(
                f"devmatrix could not start a second pytest, to run the fuzzed cases:\n{log_text}", returncode=3
            )

    def receive(self) -> Json | None:
        with suppress(OSError):
            return json.loads(self.stream.readline() or "null")
        return None

    def run(self, **case: Any) -> Json:
        """Takes the fields of a `Case`. A reply has `skip` or `cause` unless the case has passed."""
        if not self.process:
            self.start()
        os.truncate(self.folder / "log", 0)
        try:
            with suppress(OSError):
                self.stream.write(json.dumps(case).encode() + b"\n")
                self.stream.flush()
            reply = self.receive() or self.ending()
        except BaseException:
            self.stop()
            raise
        if reply.get("is_last"):
            self.stop()
        return reply

    def ending(self) -> Json:
        """Python has written to the log where each of its threads was."""
        assert self.process
        status, lines = self.process.wait(), (self.folder / "log").read_text(errors="replace").splitlines()
        frames = [(line, match[1]) for line in lines if (match := re.match(r'  File "(.*)"', line))]
        places = [line for line, file in frames if not file.startswith((*INSTALLED, "<"))]
        if any(line.startswith("Timeout (") for line in lines):
            cause, what = "timeout", "did not finish"
        else:
            cause = "crash"
            what = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        message = "\n".join([f"the test's process {what}", *(places or lines)[:MOST_LINES]])
        return {"cause": cause, "message": message, "is_last": True}

    def stop(self) -> None:
        if not self.process:
            return
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.process = None
        with suppress(OSError):
            self.stream.close()
        shutil.rmtree(self.folder, ignore_errors=True)
