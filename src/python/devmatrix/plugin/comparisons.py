"""The comparisons that a test makes: their sides in its first run, and how far each side moves in its reruns."""

from __future__ import annotations

import contextlib
import io
import logging
import math
import os
import pkgutil
import sys
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pytest
import torch
from _devmatrix.elements import NAMES
from _devmatrix.measuring import LEAST_QUANTILE, Measurement, add_change, places_of, sampled
from _devmatrix.widening import CHUNK
from torch.utils._python_dispatch import _disable_current_modes

from .. import judge
from ..checking import as_real
from ..judge import Fault, Report, Tolerance
from ..verdicts import verdict
from .draws import GAIN, can_vary
from .interception import Function, Interception
from .origins import GRADIENT, KERNEL, Origins, draws_in, origin_of

Pair = tuple[torch.Tensor, torch.Tensor]
TORCH = os.path.join(os.path.dirname(torch.__file__), "")
# A side that is this many times smaller than a draw may sum it up.
REDUCTION = 16


def interception(config: pytest.Config) -> Interception:
    places: list[tuple[Any, str]] = [(torch.testing, "assert_close"), (torch, "allclose"), (torch.Tensor, "allclose")]
    for name in config.getini("devmatrix_comparisons"):
        owner, _, last = name.replace(":", ".").rpartition(".")
        try:
            if not owner:
                raise ValueError("write it as module.function")
            if not callable(getattr(found := pkgutil.resolve_name(owner), last)):
                raise TypeError("it is not a function")
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            where = config.inipath or "pytest's configuration"
            raise pytest.UsageError(f"{where}: devmatrix_comparisons has `{name}`, but {error}") from None
        places.append((found, last))
    return Interception(places)


def pairs_in(values: list[Any]) -> list[Pair]:
    """Takes the first two tensors. Failing that, the first two arguments may be collections of them."""
    tensors = [value for value in values if isinstance(value, torch.Tensor)]
    if len(tensors) >= 2:
        return [(tensors[0], tensors[1])]
    first, second = [*values, None, None][:2]
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return [pair for key in first for pair in pairs_in([first[key], second.get(key)])]
    if isinstance(first, (list, tuple)) and isinstance(second, (list, tuple)):
        return [pair for both in zip(first, second) for pair in pairs_in(list(both))]
    return []


def numbers_in(pair: Pair) -> list[torch.Tensor]:
    """Gives both sides one shape, on one device that the judge can work on."""
    device = next((side.device for side in pair if side.is_cuda), torch.device("cpu"))
    sides = torch.broadcast_tensors(*(side.detach().to(device) for side in pair))
    return [as_real(side).float() if side.itemsize == 1 else as_real(side) for side in sides]


@dataclass
class Side:
    origin: int
    # Its `deviation` is the root of the sum of the reruns' squared changes.
    measurement: Measurement

    @classmethod
    def of(cls, origin: int, numbers: torch.Tensor) -> Side:
        return cls(origin, Measurement(numbers.clone(memory_format=torch.contiguous_format)))

    @property
    def values(self) -> torch.Tensor:
        return self.measurement.expected

    @property
    def deviation(self) -> torch.Tensor:
        if self.measurement.deviation is None:
            wide = torch.promote_types(self.values.dtype, torch.float32)
            self.measurement.deviation = torch.zeros(self.values.numel(), dtype=wide, device=self.values.device)
        return self.measurement.deviation

    def add_rerun(self, numbers: torch.Tensor, places: torch.Tensor) -> None:
        assert self.deviation.numel() == numbers.numel()
        add_change(self.measurement, numbers.to(self.values.dtype).contiguous(), places)

    def is_constant(self) -> bool:
        """A kernel that gives zeros does not move either, but its origin shows."""
        may_be = not self.origin or not (self.origin & KERNEL or self.values.any())
        return bool(may_be and not self.deviation.any())


@dataclass
class Comparison:
    place: str
    label: str
    # The first is taken for the result, and the second for the answer. There are none if it is left alone.
    sides: list[Side] = field(default_factory=list)
    left_alone: str | None = None
    passes_zeros: bool = False

    def leave_alone(self, reason: str) -> None:
        self.sides, self.left_alone = [], reason

    def add_rerun(self, pair: Pair) -> None:
        moved = numbers_in(pair)
        if moved[0].shape != self.sides[0].values.shape:
            return self.leave_alone("its shape changes in a rerun")
        places = places_of(judge.sampled_runs(moved[0].numel()), moved[0].device)
        for side, numbers in zip(self.sides, moved):
            side.add_rerun(numbers, places)

    def result_and_answer(self) -> tuple[Side, Side]:
        first, second = self.sides
        return (second, first) if second.origin & KERNEL and not first.origin & KERNEL else (first, second)

    def measurement(self, unit: float, origins: Origins, counts_both: bool = False) -> Measurement:
        """A kernel's own noise must not widen its bound. Where neither side is known for the kernel, both count."""
        result, answer = self.result_and_answer()
        factor = GAIN / math.sqrt(len(answer.measurement.changes))
        if (result.origin ^ answer.origin) & KERNEL and not counts_both:
            deviation = answer.deviation * factor
        else:
            deviation = torch.hypot(answer.deviation, result.deviation.to(answer.deviation.dtype))
            deviation.mul_(factor / math.sqrt(2))
        terms = origins.longest_axis
        if (result.origin | answer.origin) & GRADIENT:
            deviation.clamp_(min=sampled(deviation).quantile(LEAST_QUANTILE))
            terms = max(terms, origins.most_rows)
        # The answer is rounded too, which hides a small change.
        types = [torch.finfo(dtype) for dtype in {answer.values.dtype} | ({torch.float16} & origins.dtypes)]
        least = max(limits.smallest_normal * limits.eps for limits in types) / 2
        for part, values in zip(deviation.split(CHUNK), answer.values.view(-1).split(CHUNK)):
            rounding = values.abs().to(part.dtype).nan_to_num_(0, 0, 0).mul_(unit / math.sqrt(3)).add_(least)
            torch.hypot(part, rounding, out=part)
        changes = [GAIN * change for change in answer.measurement.changes]
        return replace(answer.measurement, deviation=deviation, changes=changes, terms=terms)

    def verdict(self, measurement: Measurement, tolerance: Tolerance, coarsest: str) -> Report | Fault:
        return verdict(self.label, measurement, self.result_and_answer()[0].values, tolerance, coarsest)

    def has_constant(self) -> bool:
        is_still = not any(draws_in(side.origin) or side.deviation.any() for side in self.sides)
        return is_still or any(side.is_constant() for side in self.sides)


@dataclass
class Call:
    """One call of a comparing function, which compares several pairs if it is given collections."""

    comparisons: list[Comparison]
    returned: Any = None
    raised: BaseException | None = None

    def make(self, function: Function, args: Any, kwargs: Any) -> bool:
        """Returns whether the comparison holds."""
        __tracebackhide__ = True
        try:
            with _disable_current_modes():
                self.returned = function(*args, **kwargs)
        except (Exception, pytest.fail.Exception) as error:  # noqa: BLE001 - `record` raises it again.
            self.raised = error
        return not (self.raised or is_false(self.returned))


class Diverged(BaseException):
    """A rerun makes other comparisons than the first run. No test is to catch this."""


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.no_grad():
        yield


@contextlib.contextmanager
def silence() -> Iterator[None]:
    level, nowhere = logging.root.manager.disable, io.StringIO()
    logging.disable()
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(nowhere), contextlib.redirect_stderr(nowhere):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


def is_false(returned: Any) -> bool:
    is_truth = isinstance(returned, torch.Tensor) and returned.dtype == torch.bool and returned.numel() == 1
    return not returned if is_truth else returned is False


class Comparisons:
    """Its `record` handles the calls of a test's first run, and `replay` those of a rerun."""

    def __init__(self, origins: Origins, root: os.PathLike[str]) -> None:
        self.origins, self.root = origins, root
        self.calls: list[Call] = []
        self.replayed = 0
        self.is_within = False

    def __iter__(self) -> Iterator[Comparison]:
        return (comparison for call in self.calls for comparison in call.comparisons)

    def pairs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Pair]:
        """One comparison may call another, and PyTorch has its own, as in `gradcheck`. Neither is the test's."""
        if self.is_within or torch.compiler.is_compiling() or sys._getframe(3).f_code.co_filename.startswith(TORCH):
            return []
        return pairs_in([*args, *kwargs.values()])

    def record(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        if not (pairs := self.pairs(args, kwargs)):
            return function(*args, **kwargs)
        caller = sys._getframe(2)
        place = f"{os.path.relpath(caller.f_code.co_filename, self.root)}:{caller.f_lineno}"
        label = args[0].strip() if args and isinstance(args[0], str) and args[0].strip() else "result"
        call, self.is_within = Call([Comparison(place, label) for _ in pairs]), True
        self.calls.append(call)
        try:
            self.compare(call, pairs, function, args, kwargs)
        finally:
            self.is_within = False
        if call.raised:
            raise call.raised
        return call.returned

    def compare(self, call: Call, pairs: list[Pair], function: Function, args: Any, kwargs: Any) -> None:
        __tracebackhide__ = True
        if not call.make(function, args, kwargs):
            for comparison in call.comparisons:
                comparison.leave_alone("it does not hold")
            return
        with unobserved():
            for comparison, pair in zip(call.comparisons, pairs):
                self.keep(comparison, pair)
            if len(pairs) == 1 and (only := call.comparisons[0]).sides:
                only.passes_zeros = passes_zeros(only, pairs[0], function, args, kwargs)

    def keep(self, comparison: Comparison, pair: Pair) -> None:
        if not all(can_vary(side) and side.dtype in NAMES and side.numel() for side in pair):
            return comparison.leave_alone("it compares no floats")
        try:
            origins, numbers = [origin_of(side) for side in pair], numbers_in(pair)
            comparison.sides = [Side.of(*both) for both in zip(origins, numbers)]
        except RuntimeError:
            return comparison.leave_alone("its sides cannot be copied")
        self.origins.dtypes |= {side.dtype for side in pair}
        if self.origins.are_independent(*origins) and numbers[0].numel() * REDUCTION <= self.origins.largest_draw:
            comparison.leave_alone("a side is a statistic of random numbers")

    def replay(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Each call ends as it did in the first run, so that the test takes the same path."""
        if not (pairs := self.pairs(args, kwargs)):
            return function(*args, **kwargs)
        if self.replayed == len(self.calls) or len(pairs) != len(self.calls[self.replayed].comparisons):
            raise Diverged
        call = self.calls[self.replayed]
        self.replayed += 1
        with unobserved():
            for comparison, pair in zip(call.comparisons, pairs):
                try:
                    if comparison.sides:
                        comparison.add_rerun(pair)
                except torch.OutOfMemoryError:
                    comparison.leave_alone("its sides cannot be copied")
        if call.raised:
            raise call.raised
        return call.returned


def passes_zeros(
    comparison: Comparison,
    pair: Pair,
    function: Function,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> bool:
    """Asks the test's own function whether zeros would do for the result."""
    result, answer = comparison.result_and_answer()
    original = pair[result is comparison.sides[1]]
    if pair[0] is pair[1] or all(value is not original for value in [*args, *kwargs.values()]):
        return False
    try:
        zeros = torch.zeros_like(original)
        args = tuple(zeros if value is original else value for value in args)
        kwargs = {name: zeros if value is original else value for name, value in kwargs.items()}
        with silence():
            return bool(answer.values.any()) and not is_false(function(*args, **kwargs))
    except (Exception, pytest.fail.Exception):  # noqa: BLE001 - Any complaint is a refusal.
        return False
