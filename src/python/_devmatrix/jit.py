"""All that calling a function needs to know of Triton. It is imported only where Triton is installed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import triton
import triton.language as tl
import triton.testing
from triton.backends.nvidia.driver import CudaLauncher
from triton.compiler.errors import CompilationError
from triton.runtime import KernelInterface
from triton.runtime.errors import InterpreterError, OutOfResources

from . import autotune
from .protocol import Failure, PastLimit, describe

RENAMED = {torch.bool: "int1", torch.float8_e4m3fn: "float8e4nv", torch.float8_e5m2: "float8e5"}
# Triton has no such type, and takes these scales as bytes.
AS_BYTES = torch.float8_e8m0fnu
MOST_GROUPS = [2**31 - 1, 65_535, 65_535]


def within_limit(launch: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a method whose first arguments are a grid. The driver would only say "invalid argument"."""

    def checked(owner: Any, x: int, y: int, z: int, *args: Any, **kwargs: Any) -> Any:
        if x > MOST_GROUPS[0] or y > MOST_GROUPS[1] or z > MOST_GROUPS[2]:
            raise PastLimit([int(x), int(y), int(z)], MOST_GROUPS)
        return launch(owner, x, y, z, *args, **kwargs)

    return checked


autotune.install()
CudaLauncher.__call__ = within_limit(CudaLauncher.__call__)
# Tutorials, and files that follow them, time their kernels for minutes as they are imported.
triton.testing.Mark.run = lambda *args, **kwargs: None
if triton.knobs.runtime.interpret:
    from triton.runtime.interpreter import InterpreterBuilder

    from . import interpreting

    interpreting.install()
    InterpreterBuilder.set_grid_dim = within_limit(InterpreterBuilder.set_grid_dim)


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
