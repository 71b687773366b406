"""Amends a measurement that a result has failed, where the reruns were too few or there is more than one right answer.

A new expected value is always one that a sound run gives.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import torch

from .measuring import Measurement, Reference, as_integers, numbers_of, sampled
from .widening import CHUNK, is_float, real

# A float has jumped if it is so many times its usual change from the answer.
JUMP = 16
# A pair of reruns moves the inputs both ways, by these many roundings in turn.
GAINS = (4.0, 1.0)
# The search for jumps ends after so many pairs, or so many in a row that explain under this share of what is left.
MOST_PAIRS, MOST_IDLE_PAIRS, LEAST_PROGRESS = 16, 3, 0.1
# Jumps send at most these shares of a result elsewhere: of integers or a few rows of floats, and of many floats.
MOST_JUMPED, MOST_FLOATS_JUMPED, FEW_ROWS = 0.75, 0.1, 4096
# Truncating, where the reference rounds, moves integers by a half on average.
MOST_MEAN_SHIFT, LEAST_FOR_SHIFT = 0.35, 256
# A result whose median error is within so many deviations gets these reruns more.
NEARLY_RIGHT, MORE_RERUNS = 2.0, range(50, 62)
# The searches for ties and jumps use the reruns from this number on.
FIRST_RERUN = 100


def reconsider(reference: Reference, measurements: list[Measurement], actuals: dict[int, torch.Tensor]) -> set[int]:
    """`actuals` holds the results that failed, by their positions. Returns those whose measurements have changed."""
    actuals = {at: comparable(actual.to(reference.device)) for at, actual in actuals.items()}
    changed = as_plain_pytorch(reference, measurements, actuals)
    rest = {at: actual for at, actual in actuals.items() if at not in changed}
    changed |= with_single_scalars(reference, measurements, rest)
    changed |= with_more_reruns(reference, measurements, rest)
    for at, actual in rest.items():
        if measurements[at].ranking and accept_ties(reference, at, measurements[at], actual):
            changed.add(at)
    return changed | accept_jumps(reference, measurements, rest)


def comparable(actual: torch.Tensor) -> torch.Tensor:
    return actual if is_float(actual.dtype) else as_integers(actual)


def parts_of(*tensors: torch.Tensor) -> Sequence[tuple[torch.Tensor, ...]]:
    return list(zip(*(numbers_of(tensor).split(CHUNK) for tensor in tensors)))


def as_plain_pytorch(
    reference: Reference, measurements: list[Measurement], actuals: dict[int, torch.Tensor]
) -> set[int]:
    """A result is right if it is, in every element, what the reference gives in its own types."""
    try:
        plain = reference.run_plainly(reference.values)
    except Exception:  # noqa: BLE001 - It may run only in wider types.
        return set()

    def is_same(own: torch.Tensor, actual: torch.Tensor) -> bool:
        stored, actual = own.to(actual.dtype).to(own.dtype), actual.to(own.dtype)
        return bool(((stored == actual) | (stored.isnan() & actual.isnan())).all())

    same = {at for at, actual in actuals.items() if all(is_same(*two) for two in parts_of(plain[at].expected, actual))}
    for at in same:
        measurements[at] = Measurement(actuals[at].to(plain[at].expected.dtype, copy=True), is_exact=True)
    return same


def with_single_scalars(
    reference: Reference, measurements: list[Measurement], actuals: dict[int, torch.Tensor]
) -> set[int]:
    """A kernel may get a number such as 0.999 as an `f32`, which `1 - beta` makes much of."""
    floats = {name: value for name, value in reference.values.items() if isinstance(value, float)}
    single = {name: torch.tensor(value, dtype=torch.float32, device="cpu").item() for name, value in floats.items()}
    chosen = [at for at, actual in actuals.items() if is_float(actual.dtype) and real(actual.dtype) != torch.float64]
    if single == floats or not chosen:
        return set()

    def distance(measurement: Measurement, actual: torch.Tensor) -> float:
        errors = (own - other.to(own.dtype) for own, other in parts_of(measurement.expected, actual))
        return sum(error.nan_to_num_(0, 0, 0).abs().sum().item() for error in errors)

    nearer = set()
    with suppress(Exception):
        reference.decisions, decisions = [], reference.decisions
        try:
            others = reference.run(reference.values | single)
        finally:
            reference.decisions = decisions
        nearer = {at for at in chosen if distance(others[at], actuals[at]) < distance(measurements[at], actuals[at])}
        for at in nearer:
            measurements[at].expected = others[at].expected
    return nearer


def with_more_reruns(
    reference: Reference, measurements: list[Measurement], actuals: dict[int, torch.Tensor]
) -> set[int]:
    """All of a row may move with one number, such as a probability. Of many rows, some hardly move in a few reruns."""

    def is_nearly_right(at: int) -> bool:
        one = measurements[at]
        if one.deviation is None or not len(one.deviation):
            return False
        expected, actual = (sampled(numbers_of(tensor)).double() for tensor in (one.expected, actuals[at]))
        usual = sampled(one.deviation) + reference.units[real(actuals[at].dtype)] * expected.abs()
        return bool(((actual - expected).abs() <= NEARLY_RIGHT * usual).double().mean() > 0.5)

    # Where another output is plainly wrong, the test fails whatever these show.
    chosen = [at for at in actuals if measurements[at].deviation is not None]
    if not all(map(is_nearly_right, chosen)):
        return set()
    reference.add_reruns(measurements, chosen, MORE_RERUNS)
    return set(chosen)


def ranked(measurement: Measurement, rows: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """Returns the values that the indices pick."""
    assert measurement.ranking
    values, dim = measurement.ranking.values, measurement.ranking.dim
    values = values.reshape(1, -1) if dim is None else values.movedim(dim, -1)[None]
    return values[(*torch.unravel_index(rows, values.shape[:-1]), indices)]


def accept_ties(reference: Reference, at: int, measurement: Measurement, actual: torch.Tensor) -> bool:
    """An index passes if its value could be in that place. No row may have an index twice."""
    ranking, rows, expected = measurement.ranking, measurement.rows, measurement.expected
    assert ranking and rows is not None
    length = ranking.values.numel() if ranking.dim is None else ranking.values.shape[ranking.dim]
    differs = (actual != expected) & (actual >= 0) & (actual < length)
    if not differs.any() or (rows * length + actual).unique().numel() < (rows * length + expected).unique().numel():
        return False
    rows, sides = rows[differs], (actual[differs], expected[differs])
    theirs, ours = (ranked(measurement, rows, side) for side in sides)
    is_tied = (theirs == ours) | (theirs.isnan() & ours.isnan())
    for number in range(0 if ranking.is_exact or not is_float(ours.dtype) else 4):
        moved = reference.rerun(FIRST_RERUN + number, 1.0, reference.outputs[at].step_unit)
        if moved and moved[at].ranking:
            change = sum((ranked(moved[at], rows, side) - own).abs() for side, own in zip(sides, (theirs, ours)))
            is_tied |= (theirs - ours).abs() <= 2 * change
    expected[differs] = torch.where(is_tied, *sides)
    return bool(is_tied.any())


class Jumps:
    """The numbers of one result that are far from the answer, as if a comparison or a rounding had gone the other way."""

    def __init__(self, measurement: Measurement, actual: torch.Tensor, dtype: torch.dtype, unit: float) -> None:
        self.expected, self.unit = numbers_of(measurement.expected), unit
        deviation = measurement.deviation
        typical = 0.0 if deviation is None else sampled(deviation).median().item()
        places: list[torch.Tensor] = []
        usual: list[torch.Tensor] = []
        count, self.is_hopeless = 0, False
        most = max(MOST_JUMPED * len(self.expected), 16)
        if is_float(dtype):
            most = min(most, max(MOST_FLOATS_JUMPED * len(self.expected), FEW_ROWS))
        for number, (own, other) in enumerate(parts_of(self.expected, actual)):
            other, first = other.to(own.dtype), number * CHUNK
            near = torch.zeros_like(own)
            if deviation is not None:
                near = JUMP * (deviation[first : first + CHUNK].clamp(min=typical) + unit * own.abs())
            is_far = (other - own).abs() > near
            count += int(is_far.sum())
            self.is_hopeless = count > most
            if self.is_hopeless:
                places, usual = [], []
                break
            places.append(is_far.nonzero()[:, 0] + first)
            usual.append(near[is_far])
        self.places = torch.cat(places) if places else actual.new_empty(0, dtype=torch.int64)
        self.usual = torch.cat(usual) if usual else self.expected[:0]
        self.actual = numbers_of(actual)[self.places].to(self.expected.dtype)
        if not is_float(dtype):
            # A rerun may overflow a narrow type, which is no excuse for a kernel.
            has_wrapped = (self.actual - self.expected[self.places]).abs() > 2 ** (min(8 * dtype.itemsize, 63) - 1)
            self.keep(~(has_wrapped | self.is_shifted()))

    def is_shifted(self) -> bool:
        ours = self.expected[self.places]
        steps = (self.actual - ours).sign()
        shift = max(abs(int(steps.sum())), abs(int((steps * ours.sign()).sum())))
        return len(self.expected) >= LEAST_FOR_SHIFT and shift > MOST_MEAN_SHIFT * len(self.expected)

    def keep(self, chosen: torch.Tensor) -> None:
        self.places, self.usual, self.actual = self.places[chosen], self.usual[chosen], self.actual[chosen]

    def explain(self, moved: Measurement) -> bool:
        """Accepts each number that a rerun has taken to the same place. Returns whether there was one."""
        ours, theirs = self.expected[self.places], numbers_of(moved.expected)[self.places]
        if is_float(ours.dtype):
            near = torch.minimum(self.usual + JUMP * self.unit * self.actual.abs(), (self.actual - ours).abs() / 4)
            is_explained = (self.actual - theirs).abs() <= near
        else:
            # An integer that a larger move takes two steps can be taken one.
            is_next = ((self.actual - ours).abs() == 1) & (theirs - ours == 2 * (self.actual - ours))
            is_explained = (self.actual == theirs) | is_next
        self.expected[self.places[is_explained]] = self.actual[is_explained]
        self.keep(~is_explained)
        return bool(is_explained.any())


def accept_jumps(reference: Reference, measurements: list[Measurement], actuals: dict[int, torch.Tensor]) -> set[int]:
    jumps = {
        at: Jumps(measurements[at], actual, reference.outputs[at].dtype, reference.units.get(real(actual.dtype), 0.0))
        for at, actual in actuals.items()
        if not measurements[at].is_exact and not measurements[at].ranking
    }
    # An integer such as `x / x.max() * 127` may not move with its inputs at all, and yet a kernel's steps round it.
    rounded = [measurements[at].coarsest for at in jumps if not is_float(actuals[at].dtype)]
    units = [reference.outputs[at].step_unit for at in jumps] + [reference.units[one] for one in rounded if one]
    step_unit = max(units, default=0.0)
    changed: set[int] = set()
    idle, left = 0, sum(len(one.places) for one in jumps.values())
    for pair in range(0 if any(one.is_hopeless for one in jumps.values()) else MOST_PAIRS):
        if idle == MOST_IDLE_PAIRS or not left:
            break
        for sign in (1, -1):
            moved = reference.rerun(FIRST_RERUN + pair, sign * GAINS[pair % len(GAINS)], step_unit, may_rank_anew=True)
            changed |= {at for at, one in jumps.items() if moved and one.explain(moved[at])}
            del moved
        before, left = left, sum(len(one.places) for one in jumps.values())
        idle = 0 if before - left >= LEAST_PROGRESS * before else idle + 1
    return changed
