"""Functions that add `x` to `y` in place, and an operator."""

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl


@triton.jit
def add(x: tl.tensor, y: tl.tensor, row_stride: int, col_stride: int, WAY: tl.constexpr) -> None:
    row, col = tl.program_id(0).to(tl.int64), tl.program_id(1)
    place = y + row * tl.num_programs(1) + col
    tl.store(place, tl.load(place) + tl.load(x + row * row_stride + col * col_stride))


def once(call: Callable[[], Any], quantiles: list[float]) -> list[float]:
    """Stands in for Triton's timer, which needs a GPU."""
    call()
    return [1.0] * len(quantiles)


CONFIGS = [triton.Config({"WAY": 1}), triton.Config({"WAY": 2})]
repeating = triton.autotune(CONFIGS, key=[], do_bench=once)(add)
restoring = triton.autotune(CONFIGS, key=[], do_bench=once, restore_value=["y"])(add)


def flat(x: torch.Tensor, y: torch.Tensor) -> None:
    restoring[x.shape](x, y, x.shape[1], 1)


def tuned(x: torch.Tensor, y: torch.Tensor) -> None:
    repeating[x.shape](x, y, *x.stride())


def right(x: torch.Tensor, y: torch.Tensor) -> None:
    restoring[x.shape](x, y, *x.stride())


class Double(torch.autograd.Function):
    """Its backward pass reads the gradient as if it were contiguous, unless it is careful."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, is_careful: bool) -> torch.Tensor:
        context.is_careful = is_careful
        return 2 * x

    @staticmethod
    def backward(context: Any, given: torch.Tensor) -> tuple[torch.Tensor, None]:
        return 2 * (given if context.is_careful else given.as_strided([given.numel()], [1]).view(given.shape)), None


double = Double.apply
