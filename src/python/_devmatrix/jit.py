"""All that calling a function needs to know of Triton. It is imported only where Triton is installed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import triton
import triton.language as tl
import triton.testing
from triton.compiler.errors import CompilationError
from triton.runtime import KernelInterface
from triton.runtime.errors import InterpreterError, OutOfResources

from . import autotune
from .protocol import Failure, describe

RENAMED = {torch.bool: "int1", torch.float8_e4m3fn: "float8e4nv", torch.float8_e5m2: "float8e5"}
# Triton has no such type, and takes these scales as bytes.
AS_BYTES = torch.float8_e8m0fnu

autotune.install()
# Tutorials, and files that follow them, time their kernels for minutes as they are imported.
triton.testing.Mark.run = lambda *args, **kwargs: None
if triton.knobs.runtime.interpret:
    from . import interpreting

    interpreting.install()


def is_kernel(function: Any) -> bool:
    return isinstance(function, KernelInterface)


def as_argument(value: Any) -> Any:
    """A kernel takes Triton's types where a function takes PyTorch's."""
    if isinstance(value, tuple):
        return tuple(map(as_argument, value))
    if isinstance(value, torch.Tensor) and value.dtype == AS_BYTES:
        return value.view(torch.uint8)
    if value is AS_BYTES:
        return tl.uint8
    if isinstance(value, torch.dtype):
        return getattr(tl, RENAMED.get(value, str(value).removeprefix("torch.")))
    return value


@contextmanager
def telling_errors() -> Iterator[None]:
    try:
        yield
    except CompilationError as error:
        raise Failure("build", f"Triton cannot compile the kernel:\n{describe(error)}") from error
    except OutOfResources as error:
        raise Failure(None, f"the kernel does not fit the device: {error}") from error
    except InterpreterError as error:
        if gap := interpreting.gap_behind(error):
            raise Failure(None, f"Triton's interpreter cannot run {gap}, so this kernel needs a GPU") from error
        raise
