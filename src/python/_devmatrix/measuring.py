"""Runs a reference for its answers, and again with its inputs moved by one rounding, to see how far they move.

These are plain functions of tensors, which know nothing of specs or workers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import torch

from .widening import CHUNK, History, Noise, Ranking, Widening, is_float, real, twin_of

CPU = torch.device("cpu")
# A run is costly past either of these: calls from Python, and terms in all of their results.
MANY_CALLS, MANY_TERMS = 2000, 1 << 30
# An output with fewer elements than this has too few neighbours to share their spread, so it gets more reruns.
FEW_ELEMENTS = 64
# Each has the usual number of reruns, and the number for such an output.
RERUNS, RERUNS_IF_COSTLY = (4, 16), (2, 4)
# Backward kernels subtract large terms where a reference has none, as in a gate's gradient by a running sum. So each
# element of a gradient may move as far as this share of them do.
LEAST_QUANTILE = 0.75
# An answer for a narrower type is kept in `f32` if it has more numbers than this, to leave room for the reruns.
MOST_IN_DOUBLE = 1 << 30


class Unusable(Exception):
    """The reference is at fault in a way that no other type or device would mend."""


@dataclass
class Output:
    """What is wanted of one of the reference's results."""

    shape: Sequence[int]
    dtype: torch.dtype
    # This is the unit of a declared precision, by which each step of a rerun moves.
    step_unit: float = 0.0
    # These are the runs of elements, each a start and an end, at which every rerun's change is kept.
    runs: Sequence[Sequence[int]] = ()
    is_gradient: bool = False


@dataclass
class Measurement:
    expected: torch.Tensor
    # The root mean square of each number's change over the reruns. Exact answers and integers have none.
    deviation: torch.Tensor | None = None
    # Each rerun has the changes of the numbers that are sampled.
    changes: list[torch.Tensor] = field(default_factory=list)
    is_exact: bool = False
    coarsest: torch.dtype | None = None
    terms: int = 1
    # For indices, these are the values that they rank, and the row of those values that each index is into.
    ranking: Ranking | None = None
    rows: torch.Tensor | None = None


@dataclass
class Reference:
    """`function` takes `values` by name, and returns a tensor for each of `outputs`."""

    function: Callable[[dict[str, Any]], Sequence[torch.Tensor]]
    values: dict[str, Any]
    outputs: Sequence[Output]
    # How far a rerun moves an input of each type, as a share of its value.
    units: Mapping[torch.dtype, float]
    device: torch.device = CPU
    seed: int = 0
    # The type that the answer was computed in, or none where the function runs only in its own types.
    work: torch.dtype | None = torch.float64
    is_costly: bool = False
    decisions: list[tuple[str, Any]] = field(default_factory=list)
    # These are the names of the inputs that a rerun moves.
    shaken: set[str] = field(default_factory=set)

    def measure(self) -> list[Measurement]:
        self.shaken = {name for name, value in self.values.items() if is_rounded(value)}
        measurements = self.answer()
        chosen = [at for at, one in enumerate(measurements) if is_float(one.expected.dtype) and not one.is_exact]
        has_few = any(measurements[at].expected.numel() < FEW_ELEMENTS for at in chosen)
        usual, for_few = RERUNS_IF_COSTLY if self.is_costly else RERUNS
        self.add_reruns(measurements, chosen, range(for_few if has_few else usual))
        return measurements

    def answer(self) -> list[Measurement]:
        """Takes the widest type that works, and the CPU if nothing works on the GPU, which lacks some operators."""
        errors: list[Exception] = []
        for device in dict.fromkeys([self.device, CPU]):
            for work in (torch.float64, torch.float32, None):
                self.device, self.work = device, work
                self.decisions.clear()
                try:
                    with refusing_randomness(self.device):
                        return self.run(self.values)
                except Unusable:
                    raise
                except Exception as error:  # noqa: BLE001 - The error to report is that of plain PyTorch.
                    if self.work is None:
                        errors.append(error)
                        release_frames(error)
            if isinstance(errors[0], torch.OutOfMemoryError):
                break
        raise errors[-1]

    def run(
        self, values: dict[str, Any], noise: Noise | None = None, step_unit: float = 0.0, may_rank_anew: bool = False
    ) -> list[Measurement]:
        """Runs it once. A run with `noise` is a rerun."""
        if self.work is None:
            return self.run_plainly(values, noise, step_unit)
        work = torch.float32 if noise else self.work
        mode = Widening(work, self.device, self.units, self.decisions, noise, step_unit, may_rank_anew)
        given = {
            name: mode.admit(value, self.unit_of(name, step_unit)) if isinstance(value, torch.Tensor) else value
            for name, value in values.items()
        }
        with exact_products(), torch.enable_grad(), mode:
            results = self.function(given)
        del given
        if noise is None:
            self.is_costly = mode.calls > MANY_CALLS or mode.elements > MANY_TERMS
        return [described(*mode.known(result), output) for result, output in zip(results, self.outputs)]

    def run_plainly(
        self, values: dict[str, Any], noise: Noise | None = None, step_unit: float = 0.0
    ) -> list[Measurement]:
        """Nothing is seen of its steps, so each result is taken to depend on every input."""
        given = dict(values)
        tensors = {name: value for name, value in values.items() if isinstance(value, torch.Tensor)}
        for name, tensor in tensors.items():
            if noise and name in self.shaken:
                wide = tensor.to(self.device, tensor.dtype if tensor.itemsize > 2 else torch.float32, copy=True)
                noise.shake(wide, self.unit_of(name, step_unit))
                given[name] = wide.to(tensor.dtype)
            else:
                given[name] = tensor.to(self.device, copy=True)
        with exact_products(), torch.enable_grad(), self.device:
            results = self.function(given)
        types = {real(tensor.dtype) for tensor in [*tensors.values(), *results]} & self.units.keys()
        coarsest = max(types, key=self.units.__getitem__, default=None)
        longest = max((length for tensor in tensors.values() for length in tensor.shape), default=1)
        history = History(is_exact=False, coarsest=coarsest, terms=longest)
        return [described(result.to(self.device), history, output) for result, output in zip(results, self.outputs)]

    def unit_of(self, name: str, step_unit: float) -> float:
        """A declared precision of 32 bits or more says that a kernel rounds no narrower input on its way."""
        if name not in self.shaken:
            return 0.0
        is_strict = 0 < step_unit <= self.units[torch.float32]
        return step_unit if is_strict else max(self.units[real(self.values[name].dtype)], step_unit)

    def rerun(
        self, number: int, gain: float, step_unit: float, may_rank_anew: bool = False
    ) -> list[Measurement] | None:
        """There is no result if the noise has led the function astray, as to another shape or a singular matrix."""
        with suppress(Exception):
            return self.run(
                self.values, Noise(self.device, (self.seed + number) % (1 << 63), gain), step_unit, may_rank_anew
            )
        return None

    def add_reruns(self, measurements: list[Measurement], chosen: list[int], numbers: range) -> None:
        """Adds the reruns with these numbers to the deviations of the `chosen` outputs."""
        for at in chosen:
            one = measurements[at]
            if one.deviation is None:
                dtype = torch.float64 if real(self.outputs[at].dtype) == torch.float64 else torch.float32
                one.deviation = torch.zeros_like(numbers_of(one.expected), dtype=dtype)
            else:
                one.deviation.mul_(math.sqrt(len(one.changes)))
        places = {at: places_of(self.outputs[at].runs, self.device) for at in chosen}
        for step_unit in dict.fromkeys(self.outputs[at].step_unit for at in chosen):
            for number in numbers:
                moved = self.rerun(number, 1.0, step_unit)
                for at in chosen:
                    if moved and self.outputs[at].step_unit == step_unit:
                        add_change(measurements[at], moved[at].expected, places[at])
                del moved
        for at in chosen:
            self.settle(measurements[at], self.outputs[at])

    def settle(self, measurement: Measurement, output: Output) -> None:
        """Turns the sum of the reruns' changes into a deviation."""
        deviation = measurement.deviation
        assert deviation is not None
        if measurement.changes:
            deviation.div_(math.sqrt(len(measurement.changes)))
        else:
            # With no rerun to go by, the answer is taken to move as an input does.
            unit = self.units[measurement.coarsest or real(output.dtype)]
            deviation.copy_(numbers_of(measurement.expected)).abs_().nan_to_num_(0, 0, 0).mul_(unit)
        if deviation.numel() and (output.is_gradient or not measurement.changes):
            deviation.clamp_(min=sampled(deviation).quantile(LEAST_QUANTILE))
        if output.is_gradient:
            # The sums of a backward pass are not seen. They run over the rows of the inputs.
            inputs = [value for value in self.values.values() if isinstance(value, torch.Tensor) and value.dim()]
            measurement.terms = max([measurement.terms, *(math.prod(value.shape[:-1]) for value in inputs)])


def is_rounded(value: Any) -> bool:
    """Masks and signs are exact by nature, and `(1 - mask) * -1e9` would make much of any change to them."""
    if not isinstance(value, torch.Tensor) or not is_float(value.dtype):
        return False
    parts = numbers_of(value).split(1 << 20)
    return any(bool((((size := part.double().abs()) != 1) & (size != 0) & size.isfinite()).any()) for part in parts)


def numbers_of(tensor: torch.Tensor) -> torch.Tensor:
    """Returns the numbers in row-major order, with two for each complex one."""
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).reshape(-1)


def sampled(numbers: torch.Tensor) -> torch.Tensor:
    """Picks a few thousand. An odd step does not keep to one column."""
    return numbers[:: len(numbers) // 4096 | 1]


def places_of(runs: Sequence[Sequence[int]], device: torch.device) -> torch.Tensor:
    return torch.tensor([place for run in runs for place in range(*run)], dtype=torch.int64, device=device)


def add_change(measurement: Measurement, moved: torch.Tensor, places: torch.Tensor) -> None:
    """A change to or from what is not finite, as at the edge of a function's domain, says nothing of rounding."""
    assert measurement.deviation is not None
    change = moved.view(-1)[places] - measurement.expected.view(-1)[places]
    measurement.changes.append(numbers_of(change).double().nan_to_num_(0, 0, 0))
    parts = (numbers_of(one).split(CHUNK) for one in (measurement.deviation, measurement.expected, moved))
    for total, expected, other in zip(*parts):
        change = (expected - other).to(total.dtype).nan_to_num_(0, 0, 0)
        # Squares of small changes would underflow.
        torch.hypot(total, change, out=total)


def described(result: torch.Tensor, history: History, output: Output) -> Measurement:
    """Gives a result the shape and the kind of number that its output has."""
    if history.before_cast and history.nominal == real(output.dtype):
        # A last cast to the output's own type stands for the store, whose rounding has its own rule.
        result, history = twin_of(result, history), history.before_cast
    rows = twin_of(result, history) if history.ranking else None
    result, shape = result.detach().resolve_conj().resolve_neg(), list(output.shape)
    check_shape(result, shape)
    if result.is_complex() and not output.dtype.is_complex:
        raise Unusable("this gives complex numbers, but the array holds real ones")
    is_exact = history.is_exact
    if is_float(output.dtype):
        part = real(result.dtype) if is_float(result.dtype) and result.itemsize > 2 else torch.float64
        if result.numel() > MOST_IN_DOUBLE and real(output.dtype) != torch.float64:
            part = torch.float32
        result = result.to(part.to_complex() if output.dtype.is_complex else part)
        is_exact = is_exact and fits(result, output.dtype)
    else:
        result = as_integers(result.to(output.dtype))
    ranking = history.ranking if rows is not None and not is_float(output.dtype) else None
    rows = rows.expand(shape) if rows is not None and ranking else None
    return Measurement(
        result.expand(shape).contiguous(), None, [], is_exact, history.coarsest, history.terms, ranking, rows
    )


def as_integers(tensor: torch.Tensor) -> torch.Tensor:
    """PyTorch has few operators for its wider unsigned types, and takes any byte but 0 for true."""
    return tensor.view({torch.uint64: torch.int64, torch.bool: torch.uint8}.get(tensor.dtype, tensor.dtype)).long()


def check_shape(result: torch.Tensor, shape: Sequence[int]) -> None:
    if result.dim() > len(shape) or any(own not in (1, other) for own, other in zip(result.shape[::-1], shape[::-1])):
        raise Unusable(f"this has the shape {list(result.shape)}, but the array has {list(shape)}")


def fits(result: torch.Tensor, dtype: torch.dtype) -> bool:
    """Tells whether the type holds each value, so that storing it rounds nothing."""
    parts = numbers_of(result).split(CHUNK)
    return all(bool(((part.to(real(dtype)).to(part.dtype) == part) | part.isnan()).all()) for part in parts)


def release_frames(error: BaseException) -> None:
    """A traceback keeps the tensors of each of its frames."""
    frames = error.__traceback__
    while frames:
        with suppress(RuntimeError):
            frames.tb_frame.clear()
        frames = frames.tb_next


@contextmanager
def exact_products() -> Iterator[None]:
    """Turns TF32 off."""
    backends: list[Any] = [torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn]  # type: ignore[attr-defined]
    before = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "ieee"
    try:
        yield
    finally:
        for backend, precision in zip(backends, before):
            backend.fp32_precision = precision


@contextmanager
def refusing_randomness(device: torch.device) -> Iterator[None]:
    def states() -> list[torch.Tensor]:
        return [torch.get_rng_state(), *([torch.cuda.get_rng_state(device)] if device.type == "cuda" else [])]

    before = states()
    yield
    if not all(map(torch.equal, before, states())):
        raise Unusable("this draws random numbers, as dropout does in training, so no kernel can match it")
