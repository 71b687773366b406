"""One test under `--devmatrix`: what its first run did, the reruns that measure it, and the verdicts."""

from __future__ import annotations

import math
import sys
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from typing import Any

import pytest
import torch
from _devmatrix.elements import NAMES
from _devmatrix.measuring import Measurement
from _devmatrix.widening import real

from .. import judge
from ..judge import Fault, Json, Report, Tolerance
from .comparisons import Comparison, Comparisons, Diverged, unobserved
from .draws import Draws, RandomState, can_vary, move
from .interception import Interception
from .origins import Origins

# A test that fails after the first few reruns gets the rest, since two can show far too little by chance.
FEW_RERUNS, MOST_RERUNS = 2, 6
# An excess is accepted with this much room, up to a limit past which no bound means anything.
ROOM, LARGEST_EXCESS = 1.25, 2.0**20


class Trial:
    guards_reruns = False

    def __init__(self, item: pytest.Function, draws: Draws, comparing: Interception, accepted: Json | None) -> None:
        """`accepted` has a scale for some of its comparisons, by number. With none, any excess is to be accepted."""
        self.item, self.draws, self.comparing, self.accepted = item, draws, comparing, accepted
        self.origins = Origins()
        self.comparisons = Comparisons(self.origins, item.config.rootpath)
        self.tolerance = judge.USUAL
        # The first run is number 0. Each fixture and the call start from the state that they had in it.
        self.run = 0
        self.states: dict[Hashable, RandomState] = {}
        self.has_drawn = False
        # These are the test's float tensors in its first run. One that a rerun has too is from a wider scope.
        self.arguments: dict[str, torch.Tensor] = {}
        self.not_rerun: str | None = None
        self.faults: list[Fault] = []
        self.findings: dict[int, Json] = {}

    def coarsest(self) -> str:
        """A result in `f32` may come of narrower work, so the whole test has one unit."""
        declared = {self.tolerance.precision} if self.tolerance.precision else set()
        return max(self.origins.types() | declared, key=judge.units(self.origins.uses_gpu).__getitem__, default="f32")

    def precision(self) -> str | None:
        """Names the type that the kernel works in, where its tensors' types do not show it."""
        return coarsest if (coarsest := self.coarsest()) in (self.tolerance.precision, "tf32") else None

    def on_draw(self, drawn: torch.Tensor) -> None:
        self.vary(drawn.data)

    def vary(self, tensor: torch.Tensor) -> None:
        self.has_drawn = True
        if self.run and tensor.dtype in NAMES:
            units = judge.units(self.origins.uses_gpu)
            with unobserved():
                move(tensor, max(units[self.coarsest()], units[NAMES[real(tensor.dtype)]]), self.run)

    @contextmanager
    def step(self, key: Hashable, is_guarded: bool) -> Iterator[None]:
        """Surrounds the making of a fixture, or the call."""
        if self.run and key in self.states:
            self.states[key].restore()
        elif not self.run:
            self.states[key] = RandomState()
        with ExitStack() as stack:
            if not self.draws.interception.handler:
                stack.enter_context(self.draws.varied(self.on_draw))
                if is_guarded and (self.guards_reruns or not self.run):
                    stack.enter_context(self.watching())
            yield

    @contextmanager
    def watching(self) -> Iterator[None]:
        launches: Any = sys.modules.get(f"{__package__}.launches")
        if launches:
            launches.origins = self.origins
        try:
            with self.origins:
                yield
        finally:
            if launches:
                launches.origins = None

    @contextmanager
    def call(self) -> Iterator[None]:
        self.tolerance, self.comparisons.replayed = judge.current_tolerance.get(), 0
        arguments: dict[str, Any] = self.item.funcargs
        if not self.run:
            self.arguments = {name: value for name, value in arguments.items() if can_vary(value)}
            self.has_drawn |= bool(self.arguments)
        for name, shared in self.arguments.items() if self.run else ():
            if arguments[name] is shared:
                arguments[name] = shared.detach().clone().requires_grad_(shared.requires_grad)
                self.vary(arguments[name].data)
        handler = self.comparisons.replay if self.run else self.comparisons.record
        with self.comparing.handled_by(handler), self.step("call", is_guarded=True):
            try:
                yield
                if self.run and self.comparisons.replayed < len(self.comparisons.calls):
                    raise Diverged
            except Diverged:
                self.not_rerun = "a rerun makes other comparisons"
                raise

    def check_guards(self) -> None:
        if damage := self.origins.stray_write():
            self.faults.append(judge.stray_write(damage))

    def wants_rerun(self) -> bool:
        """Judges the comparisons once the reruns so far can settle them."""
        if self.not_rerun or self.faults or not any(comparison.sides for comparison in self.comparisons):
            return False
        if not self.has_drawn:
            self.not_rerun = "it draws no random floats"
            return False
        if self.run not in (FEW_RERUNS, MOST_RERUNS):
            return True
        with unobserved():
            for number, comparison in enumerate(self.comparisons, 1):
                try:
                    if comparison.sides:
                        self.judge(number, comparison)
                except torch.OutOfMemoryError:
                    comparison.leave_alone("its sides cannot be copied")
        return self.run < MOST_RERUNS and any(comparison.sides for comparison in self.comparisons)

    def judge(self, number: int, comparison: Comparison) -> None:
        """A comparison that is settled lets go of its sides."""
        if comparison.has_constant():
            return comparison.leave_alone("a side is a constant")
        coarsest = self.coarsest()
        measurement = comparison.measurement(judge.units(self.origins.uses_gpu)[coarsest], self.origins)
        excess = (self.accepted or {}).get(str(number), 1.0)
        tolerance = Tolerance(self.precision(), self.tolerance.scale * excess)
        found = comparison.verdict(measurement, tolerance, coarsest)
        if is_wrong(found) and self.run < MOST_RERUNS:
            return None
        if is_wrong(found) and self.accepted is None:
            excess = round(ROOM * least_excess(comparison, measurement, tolerance, coarsest), 2)
            found = comparison.verdict(measurement, replace(tolerance, scale=tolerance.scale * excess), coarsest)
        self.findings[number] = {"excess": excess} if excess != 1 and not is_wrong(found) else {}
        if isinstance(found, Report):
            self.findings[number]["report"] = asdict(found)
        elif is_wrong(found):
            self.findings[number]["cause"] = found.cause
            accepted = f", beyond the excess of {excess:g} that was accepted" if self.accepted and excess != 1 else ""
            heading = f"the comparison at {comparison.place} passes its own tolerance, but not the measured bound"
            self.faults.append(Fault(found.cause, f"{heading}{accepted}\n{found.message}"))
        else:
            comparison.left_alone = "its measured bound is too wide to tell anything"
        comparison.sides = []

    def described(self) -> Json:
        """This travels with the test's report, from a worker too."""
        comparisons = [
            {"place": own.place, "label": own.label, "left_alone": own.left_alone, "passes_zeros": own.passes_zeros}
            | self.findings.get(number, {})
            for number, own in enumerate(self.comparisons, 1)
        ]
        cause = self.faults[0].cause if self.faults else None
        return {"comparisons": comparisons, "not_rerun": self.not_rerun, "cause": cause}


def is_wrong(verdict: Report | Fault) -> bool:
    return isinstance(verdict, Fault) and verdict.cause != "vacuous"


def least_excess(comparison: Comparison, measurement: Measurement, tolerance: Tolerance, coarsest: str) -> float:
    """Finds how many times wider the bound must be, to within a few in a hundred."""
    low, high = 1.0, LARGEST_EXCESS
    while high > 1.05 * low:
        middle = math.sqrt(low * high)
        found = comparison.verdict(measurement, replace(tolerance, scale=tolerance.scale * middle), coarsest)
        low, high = (middle, high) if is_wrong(found) else (low, middle)
    return high
