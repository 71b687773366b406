"""Collects CUPTI's stamps of the start and end of each kernel, copy and memset of this process, on any stream."""

from __future__ import annotations

import ctypes
import functools
from ctypes import POINTER, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

# These are the kinds of record for copies, memsets and kernels.
KINDS = (1, 2, 10)
# This is where `start` and `end` lie in a record of each of those kinds, from CUDA 11 on.
TIMES_OFFSET = 16
FLUSH_FORCED = 1
BUFFER_WORDS = 1 << 13

Request = ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
Complete = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)


class Cupti:
    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.buffers: dict[int, Any] = {}
        self.spans: list[list[int]] = []
        self.callbacks = (Request(self.request), Complete(self.complete))

    def enable(self) -> bool:
        failed = self.library.cuptiActivityRegisterCallbacks(*self.callbacks)
        return not failed and not any(map(self.library.cuptiActivityEnable, KINDS))

    def request(self, address: Any, size: Any, most_records: Any) -> None:
        buffer = (c_uint64 * BUFFER_WORDS)()
        self.buffers[ctypes.addressof(buffer)] = buffer
        address[0], size[0], most_records[0] = ctypes.addressof(buffer), ctypes.sizeof(buffer), 0

    def complete(self, context: int, stream: int, address: int, size: int, used: int) -> None:
        record = c_void_p()
        while self.library.cuptiActivityGetNextRecord(c_void_p(address), c_size_t(used), ctypes.byref(record)) == 0:
            if record.value and c_uint32.from_address(record.value).value in KINDS:
                self.spans.append(list((c_uint64 * 2).from_address(record.value + TIMES_OFFSET)))
        del self.buffers[address]

    def take(self) -> list[list[int]]:
        """Returns the start and end, in nanoseconds, of all that has run since the last call."""
        self.library.cuptiActivityFlushAll(FLUSH_FORCED)
        spans, self.spans = self.spans, []
        return spans


@functools.cache
def start() -> Cupti | None:
    """Uses the library that PyTorch has loaded, since a process can have only one at work."""
    paths = (line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text(errors="replace").splitlines())
    path = next((path for path in paths if Path(path).name.startswith("libcupti")), None)
    cupti = Cupti(ctypes.CDLL(path)) if path else None
    return cupti if cupti and cupti.enable() else None
