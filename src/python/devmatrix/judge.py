"""Asks a `devmatrix` process for verdicts, and for all else that its rules fix. `cli/serve.rs` is the other side."""

from __future__ import annotations

import functools
import json
import math
import os
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from _devmatrix.protocol import WithData, read_block, send

from .program import program

Json = dict[str, Any]
PRECISIONS = ("f64", "f32", "tf32", "f16", "bf16")


@dataclass(frozen=True)
class Report:
    """What a pass was worth, for one result or gradient. `docs/results.md` describes the fields."""

    array: str
    checked: int
    too_wide: int
    allowed: float
    used: float
    resolution: float
    blunt: bool
    suits_f32: bool
    bound: str
    evaluator: str


@dataclass(frozen=True)
class Fault:
    cause: str
    message: str

    def __str__(self) -> str:
        return f"{self.cause}: {self.message}"


@dataclass(frozen=True)
class Tolerance:
    precision: str | None = None
    scale: float = 1.0

    def __post_init__(self) -> None:
        if self.precision is not None and self.precision not in PRECISIONS:
            raise ValueError(f"`precision` is one of {', '.join(map(repr, PRECISIONS))}, not {self.precision!r}")
        if not isinstance(self.scale, (int, float)) or not 0 < self.scale < math.inf:
            raise ValueError(f"`scale` is a number above zero, not {self.scale!r}")


USUAL = Tolerance()
current_tolerance = ContextVar("tolerance", default=USUAL)
# Each is told the reports of every `check` that passes.
listeners: list[Callable[[list[Report]], None]] = []


@contextmanager
def tolerance(*, precision: str | None = None, scale: float = 1.0) -> Iterator[None]:
    """Loosens each `check` within. `precision` is the type that the kernel works in, and `scale` multiplies the bound."""
    token = current_tolerance.set(Tolerance(precision, scale))
    try:
        yield
    finally:
        current_tolerance.reset(token)


class Connection:
    """The process calls and this one replies, as a worker's interpreter does. A question is the reply to `next`."""

    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            # It ends when the socket closes, and Ctrl-C is not for it.
            words = [program(), "--devmatrix-serve"]
            self.process = subprocess.Popen(words, stdin=theirs.fileno(), start_new_session=True)
            self.stream: Any = ours.makefile("rwb", buffering=1 << 18)
        self.receive()

    def receive(self) -> tuple[str, Any]:
        line = self.stream.readline()
        if not line:
            raise RuntimeError(f"{program()} has stopped answering; is it the same version as its Python package?")
        request = json.loads(line)
        for size in request["sizes"]:
            read_block(self.stream, size)
        return request["function"], request["arguments"]

    def ask(self, question: Json, data: Sequence[Any], holder: object) -> Json:
        reply = WithData(question, list(data))
        while True:
            send(self.stream, {"value": reply.value}, reply.data)
            function, arguments = self.receive()
            if function == "next":
                return arguments
            reply = getattr(holder, function)(**arguments)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


# A fork must not use its parent's.
connections: dict[int, Connection] = {}
lock = threading.Lock()


def ask(kind: str, data: Sequence[Any] = (), holder: object = None, **question: Any) -> Any:
    """On the way to its answer, the process may call the methods of `holder`."""
    with lock:
        if os.getpid() not in connections:
            connections[os.getpid()] = Connection()
        try:
            answer = connections[os.getpid()].ask({"kind": kind, **question}, data, holder)
        except BaseException:
            connections.pop(os.getpid()).close()
            raise
    if "Err" in answer:
        raise ValueError(answer["Err"])
    return answer["Ok"]


@functools.cache
def units(is_gpu: bool) -> dict[str, float]:
    """Gives each float type the share of its value by which a rerun moves a number."""
    return ask("units", is_gpu=is_gpu)


@functools.cache
def poison() -> dict[str, int]:
    return ask("poison")


@functools.lru_cache(256)
def sampled_runs(count: int) -> list[list[int]]:
    return ask("runs", count=count)


@functools.lru_cache(256)
def strides(changes: tuple[str, ...], shape: tuple[int, ...]) -> list[int]:
    return ask("fuzz-strides", changes=changes, shape=shape)


def stray_write(damage: Json) -> Fault:
    return Fault(**ask("stray-write", **damage))
