"""Holds a tensor to a measurement. It stays on its device, and the judge gets only the runs that it asks for."""

from __future__ import annotations

from dataclasses import dataclass, fields

import torch
from _devmatrix import tally
from _devmatrix.elements import name_of
from _devmatrix.measuring import Measurement
from _devmatrix.protocol import WithData

from . import judge
from .judge import Fault, Json, Report, Tolerance


@dataclass
class Holder:
    """`execute/pytorch/resident.rs` calls these methods."""

    measurement: Measurement
    actual: torch.Tensor
    before: torch.Tensor | None

    def tally_errors(self, variance: Json | None, limit: float) -> WithData:
        weights = tally.Variance(**variance) if variance else None
        return WithData(vars(tally.tally(self.measurement, self.actual, weights, limit)), [])

    def excerpt(self, runs: list[int]) -> WithData:
        return WithData(None, tally.excerpt(self.measurement, self.actual, self.before, runs))


def verdict(
    label: str,
    measurement: Measurement,
    actual: torch.Tensor,
    tolerance: Tolerance,
    coarsest: str | None,
    before: torch.Tensor | None = None,
) -> Report | Fault:
    """`coarsest` is the coarsest float type on the way to `actual`, which is real. `before` is what it started as."""
    summary = {
        "type": name_of(measurement.expected.dtype),
        "is_measured": measurement.deviation is not None,
        "coarsest": coarsest,
        "terms": measurement.terms,
    }
    answer = judge.ask(
        "verdict",
        holder=Holder(measurement, actual, before),
        label=label,
        element=name_of(actual.dtype),
        shape=list(actual.shape),
        is_gpu=not actual.is_cpu,
        summary=summary,
        **vars(tolerance),
    )
    return Fault(**answer) if "cause" in answer else Report(**{own.name: answer[own.name] for own in fields(Report)})


def changed_input(name: str, before: torch.Tensor, after: torch.Tensor) -> Fault:
    data = [tally.block_of(tally.bits_of(tensor)) for tensor in (before, after)]
    return Fault(**judge.ask("changed-input", data, name=name, element=name_of(before.dtype), shape=list(before.shape)))
