"""The kernel of a baseline that is a PyTorch expression. The names of the baseline's own `file` join these."""

import functools
from collections.abc import Callable
from typing import Any

import torch

F = torch.nn.functional


@functools.cache
def devmatrix_function(expression: str, names: tuple[str, ...]) -> Callable[..., Any]:
    function: Callable[..., Any] = eval(f"lambda {', '.join(names)}: (\n{expression}\n)", globals())
    return function


def devmatrix_baseline(expression: str, /, **values: Any) -> Any:
    return devmatrix_function(expression, tuple(values))(**values)
