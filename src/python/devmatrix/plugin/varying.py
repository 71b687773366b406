"""One fuzzed case: a trial whose random tensors have other values and strides, and which its own comparisons judge.

A tolerance was chosen for the test's own inputs. So a comparison that fails is a finding only if it is far past its
measured bound too.
"""

from __future__ import annotations

import inspect
import linecache
import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

import pytest
import torch
from _devmatrix.memory import view_of
from _devmatrix.protocol import Failure, PastLimit
from _devmatrix.sources import users_frame

from .. import judge
from ..judge import Fault, Json, Tolerance
from .comparisons import Call, Comparison, Comparisons, Pair, unobserved
from .draws import Draws, can_vary
from .interception import Function, Interception
from .origins import KERNEL, Origins, kind_of, plain
from .trial import FEW_RERUNS, Trial, is_wrong
from .watchdog import Clock

VALUES = {"scaled", "positive", "negative", "tied", "constant"}
LAYOUTS = {"transposed", "padded", "sliced", "misaligned", "spread"}
COPIES = {torch.ops.aten._to_copy.default, torch.ops.aten.clone.default}
ASSIGNMENT = re.compile(r"\s*([\w., ]+)=[^=]")
# A failure must be past this many times its measured bound.
MARGIN = 4
# Each tensor that is spread takes gigabytes of addresses.
MOST_SPREAD = 4
NAN_BYTE = 0xFF
A_DAY = 86_400.0


@dataclass
class Case:
    test: str
    # It is one of the test's own, and so is run to learn the fields that follow its variations.
    is_own: bool = True
    sizes: dict[str, int] = field(default_factory=dict)
    variations: list[Json] = field(default_factory=list)
    seed: int = 0
    # A draw that repeats another's numbers goes by that one's name.
    twins: dict[str, str] = field(default_factory=dict)
    # The test expects its comparisons at these places to fail.
    failing_places: list[str] = field(default_factory=list)
    seconds: float = A_DAY
    build_seconds: float = A_DAY
    # With the shapes that the test's own case makes, this one runs only to find whether it makes others.
    shapes: list[list[int]] | None = None

    def changes_of(self, draw: str | None) -> dict[str, Json]:
        """Gives the settings of each change to a draw, or to the whole test."""
        return {own["change"]: own["settings"] for own in self.variations if own["draw"] == draw}


class Stopped(BaseException):
    """The rest of the case is of no use. No test is to catch this."""


@dataclass
class Layout:
    changes: tuple[str, ...]
    # The tensor was drawn by this code.
    drawer: CodeType | None
    shape: torch.Size


class VariedOrigins(Origins):
    def __init__(self, item: pytest.Function, case: Case, clock: Clock) -> None:
        super().__init__()
        self.case, self.clock, self.path = case, clock, str(item.path)
        self.test_code = set(codes_in(getattr(inspect.unwrap(item.function), "__code__", None)))
        if "unread" in case.changes_of(None):
            self.band_byte = NAN_BYTE
        self.shapes: list[list[int]] = []
        self.has_other_shapes = False
        self.spread = 0

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self.clock.is_late():
            raise Stopped
        returned = super().__torch_dispatch__(operator, types, args, kwargs)
        if operator in COPIES and (layout := self.layout_to_keep(args[0], kwargs or {})) and can_vary(returned):
            return self.laid_out(returned, layout)
        is_new = isinstance(operator, torch._ops.OpOverload) and isinstance(returned, torch.Tensor)
        if is_new and (kind_of(operator).is_draw or (not plain(args) and self.is_called_from_test_file())):
            self.note_shape(list(returned.shape))
        return returned

    def is_called_from_test_file(self) -> bool:
        frame = users_frame(sys._getframe())
        return frame is not None and frame.f_code.co_filename == self.path

    def note_shape(self, shape: list[int]) -> None:
        own = self.case.shapes
        if own is not None and len(self.shapes) < len(own) and shape != own[len(self.shapes)]:
            self.has_other_shapes = True
            raise Stopped
        self.shapes.append(shape)

    def launch(self, arguments: Any, is_random: bool) -> None:
        if self.case.shapes is not None:
            raise Stopped
        super().launch(arguments, is_random)

    def layout_to_keep(self, source: torch.Tensor, options: dict[str, Any]) -> Layout | None:
        """A test's `to` or `clone` would close the gaps before a kernel saw them. A library's own may rely on that."""
        layout = getattr(source.untyped_storage(), "devmatrix_layout", None) if plain([source]) else None
        if not layout or layout.shape != source.shape or options.get("memory_format") == torch.contiguous_format:
            return None
        frame = users_frame(sys._getframe())
        return layout if frame and (frame.f_code is layout.drawer or frame.f_code in self.test_code) else None

    def laid_out(self, tensor: torch.Tensor, layout: Layout) -> torch.Tensor:
        """Returns a copy with poison in its gaps. The pages between rows that are spread are never touched."""
        strides, first = judge.strides(layout.changes, tensor.shape), int("misaligned" in layout.changes)
        count = first + 1 + sum((length - 1) * stride for length, stride in zip(tensor.shape, strides))
        is_spread = "spread" in layout.changes
        self.spread += is_spread
        if is_spread and self.spread > MOST_SPREAD:
            return tensor
        memory = view_of(
            torch.UntypedStorage(count * tensor.itemsize, device=tensor.device), tensor.dtype, [count], [1]
        )
        if not is_spread:
            self.guard(memory, is_filled=False)
        storage: Any = memory.untyped_storage()
        storage.devmatrix_layout = layout
        storage.devmatrix_origin = getattr(tensor.untyped_storage(), "devmatrix_origin", 0)
        return view_of(storage, tensor.dtype, tensor.shape, strides, first).copy_(tensor)


def codes_in(code: CodeType | None) -> Iterator[CodeType]:
    """Yields a function's code, and that of the functions and comprehensions within it."""
    if isinstance(code, CodeType):
        yield code
        for constant in code.co_consts:
            yield from codes_in(constant)


def name_at(frame: FrameType | None) -> str:
    """A draw is named for the variable that its line assigns to."""
    if not frame:
        return "draw"
    assignment = ASSIGNMENT.match(linecache.getline(frame.f_code.co_filename, frame.f_lineno))
    return "_".join(re.findall(r"(\w+)\b(?!\.)", assignment[1])) if assignment else f"line{frame.f_lineno}"


def suits(change: str, shape: torch.Size) -> bool:
    return change not in LAYOUTS - {"misaligned"} or judge.strides((change,), shape) != judge.strides((), shape)


def change_values(tensor: torch.Tensor, change: str, settings: Json) -> None:
    if change == "scaled":
        tensor.mul_(settings["by"])
    elif change == "positive":
        tensor.abs_()
    elif change == "negative":
        tensor.abs_().neg_()
    elif change == "tied" and 0 < (step := tensor.abs().max().item() / 4) < math.inf:
        tensor.div_(step).trunc_().mul_(step)
    elif change == "constant":
        tensor.fill_(tensor.flatten()[0].item())


class FailingComparisons(Comparisons):
    """Keeps the sides of only those that fail, and lets the test go on as if they held."""

    def __init__(self, origins: VariedOrigins, root: Any) -> None:
        super().__init__(origins, root)
        self.case = origins.case
        self.failing_places: set[str] = set()
        self.complaints: list[tuple[Comparison, str]] = []

    def compare(self, call: Call, pairs: list[Pair], function: Function, args: Any, kwargs: Any) -> None:
        __tracebackhide__ = True
        if self.case.shapes is not None:
            raise Stopped
        if call.make(function, args, kwargs):
            return
        place = call.comparisons[0].place
        self.failing_places.add(place)
        is_complaint = not call.raised or isinstance(call.raised, (AssertionError, pytest.fail.Exception))
        if is_complaint and not self.case.is_own and place not in self.case.failing_places:
            complaint = str(call.raised or "").strip().partition("\n")[0]
            call.returned, call.raised = None if call.raised else True, None
            with unobserved():
                for comparison, pair in zip(call.comparisons, pairs):
                    self.keep(comparison, pair)
                    self.complaints.append((comparison, complaint))


class VariedTrial(Trial):
    origins: VariedOrigins
    comparisons: FailingComparisons
    # What a kernel reads past a tensor must be the same in each run, or it would pass for noise.
    guards_reruns = True

    def __init__(self, item: pytest.Function, draws: Draws, comparing: Interception, case: Case, clock: Clock) -> None:
        super().__init__(item, draws, comparing, {})
        self.case, self.clock = case, clock
        self.origins = VariedOrigins(item, case, clock)
        self.comparisons = FailingComparisons(self.origins, item.config.rootpath)
        self.has_other_values = any(own["change"] in VALUES for own in case.variations)
        # Each draw has whether its numbers have both signs, and is found again by its first few.
        self.signs: dict[str, bool] = {}
        self.names: dict[tuple[Any, ...], str] = {}
        self.twins: dict[str, str] = {}
        # These are the changes that have made a difference, each with its draw's name.
        self.applied: set[tuple[str, str]] = set()
        self.checks: list[judge.Report] = []
        # The first run ended so, if it raised. The case is skipped for this reason, if it has no fault.
        self.ending: Json | None = None
        self.skip: str | None = None

    @contextmanager
    def call(self) -> Iterator[None]:
        self.origins.spread = 0
        self.clock.most_seconds += self.case.seconds if self.run else 0
        judge.listeners.append(self.checks.extend)
        try:
            with super().call():
                yield
        finally:
            judge.listeners.remove(self.checks.extend)

    def on_draw(self, drawn: torch.Tensor) -> None:
        frame = users_frame(sys._getframe())
        name, is_real = name_at(frame), drawn.is_floating_point() and drawn.itemsize > 1 and drawn.numel() > 0
        name = self.case.twins.get(name, name)
        changes = self.case.changes_of(name) if is_real else {}
        changes = {change: settings for change, settings in changes.items() if suits(change, drawn.shape)}
        self.applied |= {(change, name) for change in changes}
        with unobserved():
            if self.case.is_own and is_real:
                self.note_draw(name, drawn.data)
            for change, settings in changes.items():
                change_values(drawn.data, change, settings)
            super().on_draw(drawn)
            if layouts := tuple(change for change in changes if change in LAYOUTS):
                drawn.data = self.origins.laid_out(drawn.data, Layout(layouts, frame and frame.f_code, drawn.shape))

    def note_draw(self, name: str, drawn: torch.Tensor) -> None:
        first = self.names.setdefault((drawn.shape, *drawn.flatten()[:8].tolist()), name)
        if first != name and name not in self.signs:
            self.twins[name] = first
        elif name not in self.twins:
            self.signs[name] = self.signs.get(name, True) and bool(drawn.min() < 0 < drawn.max())

    def note_error(self, error: BaseException) -> None:
        causes = [error]
        while causes[-1].__cause__:
            causes.append(causes[-1].__cause__)
        if past := next((own for own in causes if isinstance(own, PastLimit)), None):
            self.ending = {"cause": "launch", "message": str(past)}
        elif (cause := getattr(error, "devmatrix_cause", None)) and cause != "vacuous":
            self.ending = {"cause": cause, "message": str(error).removeprefix(f"{cause}: ")}
        elif any(isinstance(own, (torch.OutOfMemoryError, MemoryError, Failure)) for own in causes):
            self.ending = {"skip": "unsuited"}
        else:
            self.ending = {"skip": cause or "refused"}

    def wants_rerun(self) -> bool:
        if not self.run:
            with unobserved():
                for comparison, complaint in self.comparisons.complaints:
                    self.screen(comparison, complaint)
        return self.skip != "no-answer" and super().wants_rerun()

    def screen(self, comparison: Comparison, complaint: str) -> None:
        """Settles a failure that no rerun would tell more of."""
        if not comparison.sides:
            # Integers that come of floats may hang on a tie.
            if comparison.left_alone == "it compares no floats" and not self.has_drawn:
                self.faults.append(Fault("mismatch", heading(comparison, complaint)))
            self.skip = self.skip or "vacuous"
        elif self.lacks_answer(comparison):
            self.skip = "no-answer"

    def lacks_answer(self, comparison: Comparison) -> bool:
        result, answer = comparison.result_and_answer()
        differing = result.values != answer.values
        is_lost = [bool((differing & ~side.values.isfinite()).any()) for side in (result, answer)]
        if not (result.origin ^ answer.origin) & KERNEL:
            return all(is_lost) or (any(is_lost) and self.has_other_values)
        # A kernel may hold sums that are larger than its answer, in the narrowest of the test's types.
        largest = torch.finfo(torch.float16 if torch.float16 in self.origins.dtypes else torch.float32).max
        is_huge = answer.values.nan_to_num(0, 0, 0).abs().max().item() > largest / MARGIN**2
        return is_lost[1] or (is_lost[0] and is_huge)

    def judge(self, number: int, comparison: Comparison) -> None:
        """Both sides' noise counts, since values that cancel are noise in a right kernel and zeros in its reference."""
        assert self.run == FEW_RERUNS
        if comparison.has_constant() and all(side.values.isfinite().all() for side in comparison.sides):
            found: judge.Report | Fault = Fault("vacuous", "")
        else:
            coarsest = self.coarsest()
            unit = judge.units(self.origins.uses_gpu)[coarsest]
            tolerance = Tolerance(self.precision(), MARGIN * self.tolerance.scale)
            found = comparison.verdict(
                comparison.measurement(unit, self.origins, counts_both=True), tolerance, coarsest
            )
        comparison.sides = []
        if isinstance(found, Fault) and is_wrong(found):
            complaint = next(text for own, text in self.comparisons.complaints if own is comparison)
            self.faults.append(Fault(found.cause, f"{heading(comparison, complaint)}\n{found.message}"))
        elif isinstance(found, Fault):
            self.skip = "vacuous"

    def idle_variations(self) -> list[int]:
        variations = enumerate(self.case.variations)
        return [at for at, own in variations if own["draw"] and (own["change"], own["draw"]) not in self.applied]

    def outcome(self, report: pytest.TestReport, cuda_error: str | None, configurations: list[Json]) -> Json:
        """`report` is that of the first run's last phase."""
        if self.case.is_own:
            return self.own_outcome(report, configurations)
        if self.case.shapes is not None:
            return {"has_other_shapes": self.origins.has_other_shapes}
        if cuda_error:
            # An assertion on the device is a check of the inputs.
            is_refusal = "assert" in cuda_error
            return {"skip": "refused"} if is_refusal else {"cause": "crash", "message": cuda_error}
        if self.ending and "cause" in self.ending:
            return self.ending
        if self.clock.is_late() and (self.ending or self.not_rerun):
            return {"skip": "too-slow"}
        if self.ending or report.skipped:
            return self.ending or {"skip": "refused"}
        if self.faults:
            return vars(self.faults[0])
        return {"skip": self.skip or "vacuous"} if self.skip or self.not_rerun else {}

    def own_outcome(self, report: pytest.TestReport, configurations: list[Json]) -> Json:
        if report.skipped or hasattr(report, "wasxfail"):
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "it is expected to fail"
            return {"skip": "refused", "message": reason.removeprefix("Skipped: ")}
        if report.failed:
            known = getattr(report, "devmatrix", {}).get("cause") or (self.ending or {}).get("cause")
            cause = known or ("mismatch" if self.comparisons.failing_places else "launch")
            return {"cause": cause, "message": f"this case of the test's own fails\n{report.longreprtext}"}
        # `check` copies all the memory that an argument spans.
        variable = {"draws": list(self.signs.items()), "configurations": configurations, "can_spread": not self.checks}
        return {
            "variable": variable,
            "shapes": self.origins.shapes,
            "twins": self.twins,
            "failing_places": sorted(self.comparisons.failing_places),
            "seconds": self.clock.seconds,
            "build_seconds": self.clock.build_seconds,
        }


def heading(comparison: Comparison, complaint: str) -> str:
    return f"the comparison at {comparison.place} fails" + (f": {complaint}" if complaint else "")
