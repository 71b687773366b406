"""Runs PyTorch code with less rounding: each float tensor holds a wide type, and tells of the type that it would have.

The code sees the types that it was written for, and its own casts and stores still round. On the way, each tensor's
storage gets a `History`. Only calls from Python are seen, so a backward pass runs at PyTorch's own speed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._device import _device_constructors

from . import operations as ops

PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)
# Noise is made for so many numbers at a time.
CHUNK = 1 << 26


class NeedsOwnTypes(Exception):
    """The code reads a tensor's memory, as a kernel does, so it cannot be given a wider type."""


@dataclass
class Ranking:
    """Indices along `dim` of `values`, which is flattened if there is no `dim`."""

    values: torch.Tensor
    dim: int | None
    is_exact: bool


class History(NamedTuple):
    """How the values in one storage came about."""

    # The float type that they would have in plain PyTorch. For complex numbers it is that of a part.
    nominal: torch.dtype | None = None
    # No arithmetic on floats went into them.
    is_exact: bool = True
    # They depend on an input that a rerun moves.
    is_shaken: bool = False
    # Of the float types that were read or rounded to, this has the largest unit.
    coarsest: torch.dtype | None = None
    terms: int = 1
    # This has the storage's layout. It holds the values before a cast, or for a ranking the row of each index.
    twin: torch.Tensor | None = None
    before_cast: History | None = None
    ranking: Ranking | None = None


@dataclass(slots=True)
class Call:
    """One call of a function of PyTorch's."""

    name: str
    args: Sequence[Any]
    kwargs: dict[str, Any]
    # These are its tensors, as they are passed on.
    operands: list[torch.Tensor] = field(default_factory=list)
    histories: list[History] = field(default_factory=list)
    # This is the float type among its arguments.
    stated: torch.dtype | None = None
    # This is the history of all that it reads.
    history: History = field(default_factory=History)
    # It reads floats, and only those that a kernel has exactly or that depend on no input.
    is_settled: bool = False


class Noise:
    """Moves floats by up to one rounding. Two with one seed and opposite gains move them in opposite ways."""

    def __init__(self, device: torch.device, seed: int, gain: float = 1.0) -> None:
        self.device, self.gain = device, gain
        self.generator = torch.Generator(device).manual_seed(seed)

    def shake(self, tensor: torch.Tensor, unit: float) -> None:
        """Autograd does not notice the change."""
        numbers = torch.view_as_real(tensor.data) if tensor.is_complex() else tensor.data
        for part in numbers.view(-1).split(CHUNK) if numbers.is_contiguous() else [numbers]:
            noise = torch.empty(part.shape, dtype=part.dtype, device=self.device)
            noise.uniform_(-1, 1, generator=self.generator)
            part.mul_(noise.mul_(self.gain * unit).add_(1).to(part.device))


def is_float(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def real(dtype: torch.dtype) -> torch.dtype:
    return dtype.to_real() if dtype.is_complex else dtype


def holds(wide: torch.dtype, narrow: torch.dtype) -> bool:
    return wide == narrow or wide.itemsize > narrow.itemsize


def history_of(tensor: torch.Tensor) -> History | None:
    return getattr(tensor.untyped_storage(), "devmatrix", None) if type(tensor) in PLAIN_TENSORS else None


def record(tensor: torch.Tensor, history: History) -> torch.Tensor:
    tensor.untyped_storage().devmatrix = history  # type: ignore[attr-defined]
    return tensor


def twin_of(tensor: torch.Tensor, history: History) -> torch.Tensor:
    assert history.twin is not None
    return history.twin.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def laid_out_as(tensor: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    return torch.empty_like(tensor, dtype=values.dtype).copy_(values.detach().reshape(tensor.shape))


@functools.cache
def name_of(function: Any) -> str:
    name = getattr(function, "__name__", "")
    # A property arrives as the `__get__` of its descriptor.
    return getattr(function.__self__, "__name__", "") if name == "__get__" else name.partition(".")[0]


class Widening(TorchFunctionMode):
    """One run. The first notes its decisions in `decisions`, and a rerun, which has `noise`, takes the same ones.

    A decision is a comparison, an index or a rounding of values that a kernel has exactly. The noise is not to change it.
    """

    def __init__(
        self,
        work: torch.dtype,
        device: torch.device,
        units: Mapping[torch.dtype, float],
        decisions: list[tuple[str, Any]],
        noise: Noise | None = None,
        step_unit: float = 0.0,
        may_rank_anew: bool = False,
    ) -> None:
        """Each step's result moves by `step_unit`. Unless `may_rank_anew`, computed values keep their first order."""
        super().__init__()
        self.work, self.device, self.units = work, device, units
        self.decisions, self.decided, self.may_rank_anew = decisions, 0, may_rank_anew
        self.noise, self.step_unit = noise, step_unit
        # These cover everything so far, and all floats that Python has taken out of tensors.
        self.everything, self.escaped = History(is_exact=False), History()
        # Each tensor from outside the run has one wide copy. It is kept too, so that its `id` is not used again.
        self.copies: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self.is_in_backward = False
        self.calls = self.elements = 0

    def wide(self, dtype: torch.dtype) -> torch.dtype:
        part = torch.float64 if real(dtype) == torch.float64 else self.work
        return part.to_complex() if dtype.is_complex else part

    def admit(self, tensor: torch.Tensor, unit: float) -> torch.Tensor:
        """Returns a copy of an input, which a rerun moves by `unit`."""
        if not is_float(tensor.dtype):
            return record(tensor.to(self.device, copy=True), History())
        copy = tensor.to(self.device, self.wide(tensor.dtype), copy=True)
        if self.noise and unit:
            self.noise.shake(copy, unit)
        history = History(real(tensor.dtype), is_shaken=unit > 0, coarsest=real(tensor.dtype))
        self.everything = self.merged([self.everything, history])
        return record(copy, history)

    def merged(self, histories: Sequence[History], nominal: torch.dtype | None = None) -> History:
        is_exact, is_shaken, coarsest, terms = True, False, None, 1
        for one in histories:
            is_exact &= one.is_exact
            is_shaken |= one.is_shaken
            terms = max(terms, one.terms)
            if one.coarsest is not coarsest and self.unit(one.coarsest) > self.unit(coarsest):
                coarsest = one.coarsest
        return History(nominal, is_exact, is_shaken, coarsest, terms)

    def unit(self, dtype: torch.dtype | None) -> float:
        return 0.0 if dtype is None else self.units.get(dtype, self.units[torch.float32])

    def known(self, tensor: torch.Tensor) -> tuple[torch.Tensor, History]:
        """A tensor with no history is a global of the user's, a gradient, or the work of code that was not seen."""
        if history := history_of(tensor):
            return tensor, history
        if id(tensor) in self.copies:
            return self.known(self.copies[id(tensor)][1])
        copy, history = tensor.to(self.device), History()
        if is_float(tensor.dtype):
            is_gradient = self.is_in_backward and real(tensor.dtype) == self.work
            history = self.everything._replace(nominal=torch.float32 if is_gradient else real(tensor.dtype))
            copy = copy.to(self.wide(tensor.dtype))
        if copy is tensor:
            return tensor, history
        self.copies[id(tensor)] = (tensor, record(copy, history))
        return copy, history

    def nominal(self, tensor: torch.Tensor) -> torch.dtype:
        part = self.known(tensor)[1].nominal if type(tensor) in PLAIN_TENSORS and not tensor.is_meta else None
        if part is None or not is_float(tensor.dtype):
            return tensor.dtype
        return part.to_complex() if tensor.is_complex() else part

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = name_of(func), dict(kwargs or ())
        if name in ops.DESCRIPTIONS:
            return func(*args, **kwargs)
        if name == "dtype":
            return self.nominal(args[0])
        if name in ("element_size", "itemsize"):
            return self.nominal(args[0]).itemsize
        if name in ops.ADDRESSES and self.nominal(args[0]) != args[0].dtype:
            raise NeedsOwnTypes
        if name in ops.BACKWARD:
            return self.backward(func, args, kwargs)
        if func in _device_constructors() or "device" in kwargs:
            kwargs["device"] = self.device
        first = args[0] if args and type(args[0]) in PLAIN_TENSORS else None
        if first is not None:
            if name in ops.CASTS or name in ops.CAST_TYPES:
                target = ops.CAST_TYPES.get(name) or self.type_among([*args[1:], *kwargs.values()])
                if target and is_float(target):
                    return self.cast(first, target, must_copy=name == "tensor" or bool(kwargs.get("copy")))
            elif name == "view" and (target := self.type_among([*args[1:], *kwargs.values()])):
                return self.reinterpret(first, target)
            elif name in ops.STORES and type(args[-1]) in PLAIN_TENSORS and is_float(first.dtype):
                args = (*args[:-1], self.cast(args[-1], self.nominal(first)))
            elif name in ops.LIKES:
                kwargs["dtype"] = kwargs.get("dtype") or self.nominal(first)
                return self.create(name, func, args, kwargs)
            elif name == "rms_norm" and ops.argument(args, kwargs, 3, "eps") is None:
                args, kwargs["eps"] = args[:3], torch.finfo(torch.promote_types(self.nominal(first), torch.float)).eps
            elif name == "nan_to_num" and len(args) < 3 and first.is_floating_point():
                limits = torch.finfo(self.nominal(first))
                given = {key: value for key, value in kwargs.items() if value is not None}
                kwargs = {"posinf": limits.max, "neginf": limits.min, **given}
        return self.call(name, func, args, kwargs)

    def type_among(self, values: list[Any]) -> torch.dtype | None:
        for value in values:
            if isinstance(value, torch.dtype):
                return value
            if isinstance(value, torch.Tensor) and value.dim() + is_float(value.dtype):
                return self.nominal(value)
        return None

    def call(self, name: str, func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        call = Call(name, args, kwargs)
        wide_args = [self.widened(value, call) for value in args]
        wide_kwargs = {key: self.widened(value, call) for key, value in kwargs.items()}
        if not call.operands:
            return self.create(name, func, args, kwargs)
        result = func(*wide_args, **wide_kwargs)
        self.calls += 1
        read = promoted(call.operands, call.histories)
        call.history = history = self.merged([*call.histories, self.escaped], call.stated or read)
        call.is_settled = read is not None and (history.is_exact or not history.is_shaken)
        if name in ops.TO_PYTHON:
            if read is not None and name not in ops.TO_TRUTH:
                self.escaped = history._replace(is_exact=False)
            return self.decide(name, result) if call.is_settled and name not in ops.TO_NUMPY else result
        changed = ops.changed(name, wide_args, wide_kwargs)
        if changed is None:
            return self.adopted(result, call)
        for tensor in changed:
            if type(tensor) in PLAIN_TENSORS:
                own = history._replace(nominal=self.known(tensor)[1].nominal)
                self.finish(name, tensor, own, ops.is_move(name, kwargs) or own.nominal is None, 1)
        return result

    def widened(self, value: Any, call: Call) -> Any:
        """Returns what to pass in place of an argument, and notes its tensors and its type."""
        kind = type(value)
        if kind in PLAIN_TENSORS:
            value, history = self.known(value)
            call.operands.append(value)
            call.histories.append(history)
        elif kind is list or kind is tuple:
            return kind([self.widened(item, call) for item in value])
        elif kind is torch.dtype and is_float(value):
            call.stated = real(value)
            return self.wide(value)
        return value

    def adopted(self, result: Any, call: Call) -> Any:
        """Gives each new tensor among the results its history. A view has one already."""
        if isinstance(result, (list, tuple)) and result and type(result[0]) in PLAIN_TENSORS:
            return type(result)([self.adopted(item, call) for item in result])
        if type(result) not in PLAIN_TENSORS or history_of(result):
            return result
        if not is_float(result.dtype):
            return self.discrete(result, call)
        history = call.history if call.history.nominal else call.history._replace(nominal=real(result.dtype))
        if result.dtype != self.wide(result.dtype):
            result = result.to(self.wide(result.dtype))
        if call.is_settled and call.name in ops.ROUNDINGS:
            result.data.copy_(self.decide(call.name, result.detach()))
        is_move = ops.is_move(call.name, call.kwargs)
        terms = 1 if is_move else ops.longest_sum(call.name, call.args, call.kwargs, call.operands, result)
        self.finish(call.name, result, history, is_move, terms)
        return with_twin(result, call)

    def finish(self, name: str, tensor: torch.Tensor, history: History, is_move: bool, terms: int) -> None:
        """Notes what a call has written, and moves it where a kernel's result would be rounded in another way."""
        self.elements += tensor.numel() * terms
        if not is_move:
            history = History(history.nominal, False, history.is_shaken, history.coarsest, max(history.terms, terms))
            if terms > self.everything.terms:
                self.everything = self.everything._replace(terms=terms)
            if self.noise and history.is_shaken and self.step_unit:
                self.noise.shake(tensor, self.step_unit)
            # Kernels store sums such as logits as PyTorch does, and a common offset makes that coarser than the inputs.
            elif self.noise and terms > 1 and history.nominal in (torch.float16, torch.bfloat16):
                self.noise.shake(tensor, self.units[history.nominal])
            # A table such as RoPE's angles reads no input, and yet no two kernels compute it alike.
            elif self.noise and not history.is_shaken and name.strip("_") not in ops.RING:
                self.noise.shake(
                    tensor, self.units[torch.float64 if history.nominal == torch.float64 else torch.float] / 4
                )
        record(tensor, history)

    def discrete(self, result: torch.Tensor, call: Call) -> torch.Tensor:
        """Notes a result that holds integers or truth values."""
        name, source, history = call.name, call.operands[0], call.history._replace(nominal=None)
        is_ranking = name in ops.RANKINGS and result.dtype == torch.int64 and result.numel() > 0 and source.dim() > 0
        if call.is_settled:
            result = self.decide(name, result)
        elif is_ranking and is_float(source.dtype):
            first = self.decide(name, result)
            result = result if self.may_rank_anew else first
        if not is_ranking or call.kwargs.get("stable"):
            return with_twin(record(result, history), call)
        dim = ops.argument(call.args, call.kwargs, ops.RANKINGS[name][0], "dim", ops.RANKINGS[name][1])
        if isinstance(dim, torch.Tensor) or (dim is None and not name.startswith("arg")):
            return record(result, history)
        shape = [1 if dim is None or axis == dim % source.dim() else length for axis, length in enumerate(source.shape)]
        rows = torch.arange(torch.Size(shape).numel(), device=result.device).view(shape)
        rows = laid_out_as(result, rows.expand(result.shape) if result.dim() == source.dim() else rows)
        return record(
            result, history._replace(twin=rows, ranking=Ranking(source.detach(), dim, call.histories[0].is_exact))
        )

    def decide(self, name: str, found: Any) -> Any:
        """Returns what the first run found at this point, if this run has come the same way."""
        is_tensor = isinstance(found, torch.Tensor)
        if self.noise is None:
            self.decisions.append((name, found.clone() if is_tensor else found))
            return found
        self.decided += 1
        if self.decided > len(self.decisions) or self.decisions[self.decided - 1][0] != name:
            return found
        first = self.decisions[self.decided - 1][1]
        if not is_tensor:
            return first
        return first.clone() if first.shape == found.shape or name in ("nonzero", "argwhere", "where") else found

    def create(self, name: str, func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Makes a tensor from none. It is made in its own type, so that `torch.tensor(0.1)` holds an `f32`."""
        result = func(*args, **kwargs)
        if type(result) not in PLAIN_TENSORS:
            return result
        if not is_float(result.dtype):
            return record(result, self.escaped._replace(nominal=None))
        wide = result.detach().to(self.wide(result.dtype)).requires_grad_(result.requires_grad)
        self.finish(name, wide, self.escaped._replace(nominal=real(result.dtype)), name in ops.MOVES, 1)
        return wide

    def cast(self, tensor: torch.Tensor, target: torch.dtype, must_copy: bool = False) -> torch.Tensor:
        """Its gradient passes through unrounded."""
        tensor, history = self.known(tensor)
        part, source = real(target), history.nominal
        if source is None or not is_float(tensor.dtype):
            return record(tensor.to(target).to(self.wide(target)), self.merged([history], part))
        if source == part and tensor.is_complex() == target.is_complex and not must_copy:
            return tensor
        result = tensor.to(self.wide(target), copy=True)
        if holds(part, source):
            return record(result, self.merged([history], part))
        twin = None if history.is_exact else laid_out_as(result, result)
        rounded = result.detach().to(target)
        if history.is_exact and part.itemsize == 1:
            rounded = self.decide("cast", rounded)
        result.data.copy_(rounded)
        if self.noise:
            self.noise.shake(result, self.unit(part))
        after = self.merged([history, History(coarsest=part)], part)
        self.everything = self.merged([self.everything, after])
        return record(result, after._replace(twin=twin, before_cast=None if twin is None else history))

    def reinterpret(self, tensor: torch.Tensor, target: torch.dtype) -> torch.Tensor:
        tensor, history = self.known(tensor)
        if self.nominal(tensor) == target:
            return tensor
        result = tensor.detach().to(self.nominal(tensor)).view(target)
        if not is_float(tensor.dtype) and not is_float(target):
            return result
        if history.is_exact:
            result = self.decide("view", result)
        if not is_float(target):
            return record(result, self.merged([history]))
        read = self.merged([history, History(coarsest=real(target))], real(target))
        return record(result.to(self.wide(target), copy=True), read)

    def backward(self, func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Stays on within a `backward` that is written in Python. It also serves the property `grad`."""
        run_engine, was_in_backward = torch.autograd._engine_run_backward, self.is_in_backward

        def run_widened(*args: Any, **kwargs: Any) -> Any:
            with self:
                return run_engine(*args, **kwargs)

        torch.autograd._engine_run_backward, self.is_in_backward = run_widened, True
        try:
            result = func(*args, **kwargs)
        finally:
            torch.autograd._engine_run_backward, self.is_in_backward = run_engine, was_in_backward
        if isinstance(result, torch.Tensor):
            return self.as_gradient(result, args[0])
        if isinstance(result, tuple):
            leaves = ops.argument(args, kwargs, 1, "inputs")
            return tuple(one if one is None else self.as_gradient(one, leaf) for one, leaf in zip(result, leaves))
        return result

    def as_gradient(self, gradient: torch.Tensor, leaf: torch.Tensor) -> torch.Tensor:
        # A gradient may be the very tensor that came from upstream, whose history must stay.
        history = history_of(gradient)
        own = gradient.clone() if history and history.is_exact else gradient
        return record(own, self.everything._replace(nominal=real(self.nominal(leaf))))


def promoted(operands: list[torch.Tensor], histories: list[History]) -> torch.dtype | None:
    """Returns the float type that PyTorch gives a result of these. A single number yields to any array."""
    found, has_array = None, False
    for operand, history in zip(operands, histories):
        nominal, is_array = history.nominal, operand.dim() > 0
        if nominal is None or (has_array and not is_array):
            continue
        if found is None or (is_array and not has_array) or holds(nominal, found):
            found = nominal
        elif not holds(found, nominal):
            found = torch.float32
        has_array |= is_array
    return found


def with_twin(result: torch.Tensor, call: Call) -> torch.Tensor:
    """Hands a tensor's twin on to a copy that has the same elements in the same order."""
    source, history = call.operands[0], call.histories[0]
    if history.twin is None or call.name not in ops.COPIES or is_float(result.dtype) != is_float(source.dtype):
        return result
    return record(result, history._replace(twin=laid_out_as(result, twin_of(source, history))))
