"""Finds, where a result lies, the few runs of its numbers that the judge must see. It decides nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F

from .allocations import INTEGERS
from .measuring import Measurement, as_integers, numbers_of
from .widening import is_float

RUN = 64
# So many numbers are worked on at a time.
CHUNK = 1 << 24
# So many runs are listed for their worst error, and as many for their root mean square.
MOST_LISTED = 16


@dataclass
class Variance:
    """The weights of a number's variance, as `judge/measured.rs` has them."""

    own: float
    neighbours: float
    cap: float
    relative: float
    constant: float


@dataclass
class Tally:
    # These are the runs with the worst errors, the first that is past the limit, and that of the largest answer.
    runs: list[int]
    # This counts the numbers that are past the limit.
    suspects: int


def bits_of(tensor: torch.Tensor) -> torch.Tensor:
    return (numbers := numbers_of(tensor)).view(INTEGERS[numbers.itemsize])


def block_of(tensor: torch.Tensor) -> bytearray:
    block = bytearray(tensor.numel() * tensor.itemsize)
    if block:
        torch.frombuffer(block, dtype=tensor.dtype).copy_(tensor.detach().reshape(-1))
    return block


def places_of(runs: Sequence[int], result: torch.Tensor) -> torch.Tensor:
    """Lists the flat indices of a result's elements in these runs."""
    starts = torch.tensor(runs, dtype=torch.int64, device=result.device) * RUN
    places = (starts[:, None] + torch.arange(RUN, device=result.device)).flatten()
    return places[places < result.numel()]


def in_runs(numbers: torch.Tensor) -> torch.Tensor:
    return (F.pad(numbers, (0, -len(numbers) % RUN)) if len(numbers) % RUN else numbers).view(-1, RUN)


def squared_errors(
    measurement: Measurement, result: torch.Tensor, part: slice, variance: Variance | None
) -> torch.Tensor:
    """Returns each error over its deviation, squared. With no variance, the numbers must be equal."""
    expected, actual = measurement.expected.view(-1)[part], result[part]
    if not is_float(actual.dtype):
        return in_runs(torch.where(expected == as_integers(actual), 0.0, math.inf))
    expected = expected.double()
    nearest, actual = expected.to(actual.dtype).double(), actual.double()
    is_right = (actual == nearest) | (actual.isnan() & expected.isnan())
    if variance is None or measurement.deviation is None:
        return in_runs(torch.where(is_right, 0.0, math.inf))
    errors = (actual - expected).abs_().sub_((nearest - expected).abs_().nan_to_num_(0, 0, 0)).clamp_(min=0)
    spread = in_runs(measurement.deviation[part].double().square())
    shared = spread.clamp(max=variance.cap).mean(1, keepdim=True).mul_(variance.neighbours).add_(variance.constant)
    expected = in_runs(expected)
    variances = spread.mul_(variance.own).addcmul_(expected, expected, value=variance.relative).add_(shared)
    return in_runs(errors).square_().div_(variances).nan_to_num_(math.inf, math.inf).masked_fill_(in_runs(is_right), 0)


def tally(measurement: Measurement, result: torch.Tensor, variance: Variance | None, limit: float) -> Tally:
    """`limit` is the most deviations that one error may be. The result holds no complex numbers."""
    result = result.reshape(-1)
    peaks, sums, sizes, suspects = [], [], [], []
    for start in range(0, len(result), CHUNK):
        part = slice(start, start + CHUNK)
        squares = squared_errors(measurement, result, part, variance)
        peaks.append(squares.amax(1))
        sums.append(squares.sum(1))
        suspects.append((squares > limit**2).sum())
        sizes.append(in_runs(measurement.expected.view(-1)[part].abs().nan_to_num_(0, 0, 0)).amax(1))
    if not peaks:
        return Tally([], 0)
    peak = torch.cat(peaks)
    worst = [scores.topk(min(MOST_LISTED, len(scores))).indices for scores in (peak, torch.cat(sums))]
    others = torch.stack([(peak > limit**2).byte().argmax(), torch.cat(sizes).argmax(), torch.stack(suspects).sum()])
    *runs, count = torch.cat([*worst, others]).tolist()
    return Tally(sorted(set(runs)), count)


def excerpt(
    measurement: Measurement, result: torch.Tensor, before: torch.Tensor | None, runs: Sequence[int]
) -> list[bytearray]:
    """Gives these runs of the answer, the result, its first contents and the spread, and then each rerun's changes."""
    places = places_of(runs, result)
    expected = measurement.expected.view(-1)[places]
    blocks = [
        expected.double() if expected.is_floating_point() else expected,
        bits_of(result)[places],
        places[:0] if before is None else bits_of(before)[places.to(before.device)],
        places[:0] if measurement.deviation is None else measurement.deviation[places].double().square(),
    ]
    return [block_of(tensor) for tensor in (*blocks, *measurement.changes)]
