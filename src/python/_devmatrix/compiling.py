"""Has Triton put off its compiling and leave out its launches, and then compiles in several processes at once."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

import triton
from triton.runtime.jit import JITFunction

from .server import fork

# These are the arguments of each call of `triton.compile` that has been put off.
pending: list[tuple[Any, dict[str, Any]]] = []
compile_now, run_now = JITFunction._do_compile, JITFunction.run


def put_off(source: Any, **options: Any) -> object:
    pending.append((source, options))
    return object()


def compile_later(function: Any, *args: Any, **kwargs: Any) -> Any:
    function.compile = put_off
    return compile_now(function, *args, **kwargs)


def run_nothing(function: Any, *args: Any, **kwargs: Any) -> Any:
    return run_now(function, *args, **kwargs | {"warmup": True})


def put_all_off() -> None:
    JITFunction._do_compile, JITFunction.run = compile_later, run_nothing


def compile_pending(processes: int) -> None:
    """A process that is forked after CUDA has started must not use the GPU, and compiling does not."""
    children = []
    for first in range(min(processes, len(pending))):
        children.append(fork())
        if children[-1] == 0:
            try:
                for source, options in pending[first::processes]:
                    compile_one(source, options)
            finally:
                os._exit(0)
    for child in children:
        os.waitpid(child, 0)
    pending.clear()


def compile_one(source: Any, options: dict[str, Any]) -> None:
    with suppress(Exception):
        kernel = triton.compile(source, **options)
        # Some versions also build a launcher in C for each signature.
        triton.runtime.driver.active.launcher_cls(kernel.src, kernel.metadata)
