"""Answers a worker's requests, each of which calls one function of this package. `interpreter.rs` is the other side."""

from __future__ import annotations

import importlib
import json
import os
import socket
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedRWPair
from typing import Any

OWN_FOLDER = os.path.dirname(__file__)
# This counts the requests so far.
requests = 0


class Failure(Exception):
    """Fails the test with one of the causes of `outcome::Cause`. With no cause, the test is ignored."""

    def __init__(self, cause: str | None, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class PastLimit(Failure):
    """A kernel's grid is larger than a GPU can launch."""

    def __init__(self, groups: list[int], most: list[int]) -> None:
        super().__init__("launch", f"the launch has {groups} groups, and the device runs at most {most}")
        self.groups, self.most = groups, most


@dataclass
class WithData:
    """A function returns this to send blocks of bytes along with its value."""

    value: Any
    data: list[Any]


def describe(error: BaseException) -> str:
    """Formats an exception as Python would, less the frames that lead from this package to the user's code."""
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if not frame.filename.startswith((OWN_FOLDER, "<frozen "))]
    report.stack = traceback.StackSummary.from_list(frames)
    return "".join(report.format()).rstrip().encode(errors="replace").decode()


@contextmanager
def blame(cause: str, heading: str) -> Iterator[None]:
    """Turns an exception in the user's code into a failure that shows its traceback."""
    interpreter = os.getpid()
    try:
        yield
    except Failure:
        raise
    except BaseException as error:
        raise Failure(cause, f"{heading}:\n{describe(error)}") from error
    finally:
        # A child that the user's code forked has returned here too. It must not store results or answer.
        if os.getpid() != interpreter:
            os._exit(0)


def serve(connection: socket.socket, unusable: Failure | None) -> None:
    """Answers until the worker goes. Where PyTorch cannot be used, each answer says why."""
    global requests
    stream = connection.makefile("rwb")
    stream.write(b"\n")
    stream.flush()
    while line := stream.readline():
        requests += 1
        request = json.loads(line)
        data = [read_block(stream, size) for size in request["sizes"]]
        try:
            if unusable:
                raise unusable
            result = call(request["function"], request["arguments"], data)
            send(stream, {"value": result.value}, result.data)
        except Failure as failure:
            send(stream, {"failure": {"cause": failure.cause, "message": str(failure)}}, [])
        except Exception as error:  # noqa: BLE001 - The worker must hear of any error.
            send(stream, {"failure": {"cause": "launch", "message": describe_own(error)}}, [])


def describe_own(error: Exception) -> str:
    """An error in this package is a bug, and needs its traceback, unless memory has run out."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return f"there is not enough free memory to make and check this test's arrays: {error}"
    return "".join(traceback.format_exception(error)).rstrip()


def call(name: str, arguments: dict[str, Any], data: list[bytearray]) -> WithData:
    module, function = name.split(".")
    if data:
        arguments["data"] = data
    result = getattr(importlib.import_module(f"{__package__}.{module}"), function)(**arguments)
    return result if isinstance(result, WithData) else WithData(result, [])


def read_block(stream: BufferedRWPair, size: int) -> bytearray:
    block = bytearray(size)
    stream.readinto(block)
    return block


def send(stream: BufferedRWPair, header: dict[str, Any], data: list[Any]) -> None:
    blocks = [memoryview(block) for block in data]
    header["sizes"] = [block.nbytes for block in blocks]
    stream.write(json.dumps(header, allow_nan=False).encode() + b"\n")
    stream.writelines(blocks)
    stream.flush()
