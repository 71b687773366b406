"""The plugin in the process that runs fuzzed cases. It reads one at a time, and replies with what came of it."""

from __future__ import annotations

import gc
import json
import mmap
import os
import random
import socket
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import pytest

from ..judge import Json
from . import reruns
from .sharpening import Sharpening
from .sizes import parameters_of, resized
from .supervisor import end_with_parent
from .watchdog import Clock, Watchdog

if TYPE_CHECKING:
    from .varying import Case, VariedTrial

# A new process has libraries to load, and a GPU to open.
FIRST_SECONDS = 10.0


class Cases(Sharpening):
    is_seen = False

    def __init__(self, config: pytest.Config, connection: int, log: str, workers: int) -> None:
        super().__init__(config)
        end_with_parent()
        os.set_inheritable(connection, False)
        self.stream = socket.socket(fileno=connection).makefile("rwb")
        self.watchdog = Watchdog(log, lambda reason: self.reply({"skip": reason, "is_last": True}))
        self.most_bytes = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE / 2 / workers
        self.spare_seconds = FIRST_SECONDS
        self.varied: VariedTrial | None = None

    def reply(self, reply: Json) -> None:
        self.stream.write(json.dumps(reply).encode() + b"\n")
        self.stream.flush()
        if reply.get("is_last"):
            os._exit(0)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        from _devmatrix.memory import release_cached

        from .varying import Case

        items = {item.nodeid: item for item in session.items if isinstance(item, pytest.Function)}
        # This makes the collection after each case quick.
        gc.freeze()
        self.reply({})
        for line in self.stream:
            case = Case(**json.loads(line))
            if case.test in items:
                self.reply(self.run_case(items[case.test], case))
                gc.collect()
                release_cached()
            else:
                self.reply({"skip": "refused", "message": "its name is not the same in another process"})
        # Other plugins would write their reports.
        os._exit(0)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if self.varied and not self.varied.run and call.excinfo and call.when != "teardown":
            self.varied.note_error(call.excinfo.value)
        return report

    def run_case(self, item: pytest.Function, case: Case) -> Json:
        from .varying import VariedTrial

        clock = Clock(case.seconds + self.spare_seconds, case.build_seconds, self.most_bytes)
        self.spare_seconds = 0.0
        # The last case may have left the fixtures of another module.
        with suppress(Exception):
            item.session._setupstate.teardown_exact(item)
        seed_all(case.seed)
        trial = self.trial = self.varied = VariedTrial(item, self.draws, self.comparing, case, clock)
        with with_sizes(item, case.sizes), tuning(case) as offered, self.watchdog.timing(clock):
            reports, error = self.conclude(trial, reruns.set_up_and_call(item, self.is_seen), item.parent)
        self.trial = self.varied = None
        return trial.outcome(reports[-2], error, offered) | {"idle": trial.idle_variations(), "is_last": bool(error)}


def seed_all(seed: int) -> None:
    import torch

    random.seed(seed)
    torch.manual_seed(seed)
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed(seed % (1 << 32))


@contextmanager
def with_sizes(item: pytest.Function, sizes: dict[str, int]) -> Iterator[None]:
    parameters = parameters_of(item)
    own = dict(parameters)
    parameters.update({name: resized(name, value, sizes) for name, value in own.items()})
    try:
        yield
    finally:
        parameters.update(own)


@contextmanager
def tuning(case: Case) -> Iterator[list[Json]]:
    """Yields the configurations that Triton's autotuners will have offered. They run one, as for a spec."""
    if not sys.modules.get("triton"):
        yield []
        return
    from _devmatrix import autotune, jit  # noqa: F401 - Importing `jit` holds each launch to CUDA's limits.

    from . import launches

    launches.install(stores_choices=False)
    settings = case.changes_of(None)
    autotune.chosen, autotune.repeats = settings.get("autotune", {}), "search" in settings
    autotune.offered.clear()
    yield autotune.offered
