"""Gives a rerun the random numbers of a test's first run, and lets it change the tensors that are drawn."""

from __future__ import annotations

import math
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from _devmatrix.widening import CHUNK, PLAIN_TENSORS, is_float
from torch.utils._device import _device_constructors

from .interception import Function, Interception

# It changes a tensor in place.
Variation = Callable[[torch.Tensor], None]
FUNCTIONS = ("rand", "rand_like", "randn", "randn_like", "normal")
METHODS = ("uniform_", "normal_", "log_normal_", "exponential_", "cauchy_")
# A number moves by this many roundings, up or down. Less could round back to where it was, and more to two steps away.
MOVE = 1.44
# This scales a change to that of two results, each of which is a rounding from the answer in the judge's sense: the
# inputs moved by up to one rounding, uniformly.
GAIN = math.sqrt(2 / 3) / MOVE


def can_vary(value: object) -> bool:
    if not isinstance(value, torch.Tensor) or type(value) not in PLAIN_TENSORS:
        return False
    return is_float(value.dtype) and value.layout == torch.strided and not (value.is_meta or value.is_nested)


class Draws:
    """Functions are replaced, since a mode would slow every other operator too."""

    def __init__(self) -> None:
        # `with torch.device(…)` keeps the functions that it finds first.
        _device_constructors()
        places = [*((torch, name) for name in FUNCTIONS), *((torch.Tensor, name) for name in METHODS)]
        self.interception = Interception(places)

    @contextmanager
    def varied(self, vary: Variation) -> Iterator[None]:
        def draw(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            __tracebackhide__ = True
            drawn = function(*args, **kwargs)
            if not torch.compiler.is_compiling() and can_vary(drawn):
                vary(drawn)
            return drawn

        with self.interception.handled_by(draw):
            yield


def move(tensor: torch.Tensor, unit: float, rerun: int) -> None:
    """Each number's direction is a hash of its value and its place, so that data which is drawn twice stays equal."""
    numbers = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    parts = numbers.view(-1).split(CHUNK) if numbers.is_contiguous() else [numbers]
    for part in parts:
        wide = part if part.itemsize >= 4 else part.float()
        mixed = torch.arange(rerun, rerun + part.numel(), dtype=torch.int32, device=part.device).view(part.shape)
        mixed.mul_(0x2545F491).add_(wide.float().view(torch.int32))
        for factor in (0x21F0AAAD, 0x735A2D97):
            mixed.bitwise_xor_(mixed >> 15).mul_(factor)
        step = wide * (MOVE * unit)
        moved = torch.where(mixed < 0, wide - step, wide + step)
        # What `rand` gives is below 1, and a test may rely on that.
        part.copy_(torch.where(wide < 1, moved.clamp(max=1 - torch.finfo(part.dtype).eps / 2), moved))


class RandomState:
    """The state of Python's, NumPy's and PyTorch's own generators."""

    def __init__(self) -> None:
        numpy = sys.modules.get("numpy.random")
        self.python, self.numpy, self.cpu = random.getstate(), numpy and numpy.get_state(), torch.get_rng_state()
        self.gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_available() else []

    def restore(self) -> None:
        random.setstate(self.python)
        if self.numpy:
            sys.modules["numpy.random"].set_state(self.numpy)
        torch.set_rng_state(self.cpu)
        torch.cuda.set_rng_state_all(self.gpus)
