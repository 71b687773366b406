"""Checks compute kernels against PyTorch references, with no tolerances to choose. `docs/pytest.md` is the guide."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .judge import Report, tolerance

__all__ = ["Report", "check", "tolerance"]


def check(kernel: Callable[..., Any], reference: Callable[..., Any], /, *args: Any, **kwargs: Any) -> list[Report]:
    """Calls both functions with these arguments, and raises `AssertionError` unless the kernel is right.

    It judges each result, and the gradient of each argument that requires one. The kernel gets copies of the tensors,
    between guard bands, and may change only those that the reference changes.
    """
    __tracebackhide__ = True
    # pytest imports this package in every run, and most have no use for PyTorch.
    from .checking import Check

    return Check(kernel, reference, args, kwargs).run()
