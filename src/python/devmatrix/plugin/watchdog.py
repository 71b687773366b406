"""Holds a fuzzed case to its time and to its share of the machine's memory. Builds have a time of their own."""

from __future__ import annotations

import faulthandler
import mmap
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

BUILDERS = ("/triton/compiler/", "/triton/runtime/build", "/convert_frame.py", "/compile_fx.py", "/cpp_extension.py")
TICK = 0.05
# A late case is stopped at its next operator. If none comes in this time, the process ends.
GRACE = 3.0


@dataclass
class Clock:
    most_seconds: float
    most_build_seconds: float
    most_bytes: float
    seconds: float = 0.0
    build_seconds: float = 0.0

    def is_late(self) -> bool:
        return self.seconds > self.most_seconds


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def is_building(frame: FrameType | None) -> bool:
    while frame and not any(part in frame.f_code.co_filename for part in BUILDERS):
        frame = frame.f_back
    return frame is not None


class Watchdog:
    def __init__(self, log: str, give_up: Callable[[str], None]) -> None:
        """`give_up` takes the reason, and ends the process."""
        self.log, self.give_up = os.open(log, os.O_WRONLY | os.O_APPEND), give_up
        self.clock: Clock | None = None
        self.lock = threading.Lock()
        self.last_tick, self.was_building = 0.0, False
        threading.Thread(target=self.keep_watch, daemon=True).start()

    @contextmanager
    def timing(self, clock: Clock) -> Iterator[None]:
        clock.most_bytes += resident_bytes()
        self.last_tick, self.was_building, self.clock = time.monotonic(), False, clock
        self.tick()
        try:
            yield
        finally:
            with self.lock:
                self.clock = None
                self.count_time(clock)
                faulthandler.cancel_dump_traceback_later()

    def keep_watch(self) -> None:
        while True:
            time.sleep(TICK)
            self.tick()

    def count_time(self, clock: Clock) -> None:
        now, building = time.monotonic(), any(map(is_building, sys._current_frames().values()))
        if building or self.was_building:
            clock.build_seconds += now - self.last_tick
        else:
            clock.seconds += now - self.last_tick
        self.last_tick, self.was_building = now, building

    def tick(self) -> None:
        with self.lock:
            if not (clock := self.clock):
                return
            self.count_time(clock)
            if clock.build_seconds > clock.most_build_seconds:
                self.give_up("too-slow")
            if resident_bytes() > clock.most_bytes:
                self.give_up("unsuited")
            left = clock.most_build_seconds if self.was_building else clock.most_seconds - clock.seconds
            # This thread cannot run while native code holds the interpreter's lock, but Python's own timer can.
            faulthandler.dump_traceback_later(max(left + GRACE, 1e-3), exit=True, file=self.log)
