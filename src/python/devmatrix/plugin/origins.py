"""Guards a test's tensors, and notes where their values come from: which random draws, and whether a kernel."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import torch
from _devmatrix.allocations import UNFILLED, GuardedAllocations, is_capturing, tensors_in
from _devmatrix.elements import NAMES
from _devmatrix.operations import names
from _devmatrix.widening import PLAIN_TENSORS, real

from .. import judge

# An origin is a set of these bits, and of one more for each draw. Memory is `EMPTY` until an operator writes to it, and
# what is read from such memory is a `KERNEL`'s work.
EMPTY, KERNEL, GRADIENT, FIRST_DRAW = 1, 2, 4, 8
DRAWS = names("""
    rand rand_like randn randn_like randint randint_like randperm normal normal_ uniform_ log_normal_ exponential_
    cauchy_ geometric_ random_ bernoulli bernoulli_ native_dropout multinomial poisson binomial _standard_gamma
""")
OVERWRITES = names("copy_ fill_ zero_ index_put_ index_copy_")
PRODUCTS = names("mm bmm addmm baddbmm addbmm")
CONVOLUTIONS = names("convolution convolution_backward")
# Bands cost more than a small operator, and a reference may loop over thousands. Kernels write to the first few.
MOST_GUARDED = 64


class Kind(NamedTuple):
    name: str
    is_draw: bool
    is_mutable: bool
    # It reads no values from its first argument.
    ignores_first: bool


@functools.cache
def kind_of(operator: Any) -> Kind:
    name, is_mutable = operator.__name__.partition(".")[0], operator._schema.is_mutable
    is_like = name.endswith("_like") or name.startswith("new_")
    return Kind(name, name in DRAWS, is_mutable, is_like or name in OVERWRITES or (name in DRAWS and is_mutable))


def plain(values: Iterable[Any]) -> list[torch.Tensor]:
    return [one for one in tensors_in(values) if type(one) in PLAIN_TENSORS and torch._C._has_storage(one)]


def origin_of(tensor: torch.Tensor) -> int:
    origin = getattr(tensor.untyped_storage(), "devmatrix_origin", 0)
    return origin & ~EMPTY | KERNEL if origin & EMPTY else origin


def draws_in(origin: int) -> int:
    return origin // FIRST_DRAW


class Origins(GuardedAllocations):
    def __init__(self) -> None:
        super().__init__(judge.poison())
        self.dtypes: set[torch.dtype] = set()
        self.uses_tf32 = self.uses_gpu = False
        self.draws: dict[Hashable, int] = {}
        # These are the draws that kernels have made for themselves.
        self.kernels_draws = 0
        self.largest_draw = self.longest_axis = self.most_rows = 1
        self.operator: Any = None
        self.guarded: Counter[Any] = Counter()

    def types(self) -> set[str]:
        """Names the float types that the test has used."""
        found = {NAMES.get(real(dtype)) for dtype in self.dtypes} | {"tf32" if self.uses_tf32 else None}
        return {name for name in judge.units(self.uses_gpu) if name in found}

    def guard(self, tensor: torch.Tensor, is_filled: bool) -> None:
        self.guarded[self.operator] += 1
        if not is_filled or self.guarded[self.operator] <= MOST_GUARDED:
            super().guard(tensor, is_filled)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not isinstance(operator, torch._ops.OpOverload) or operator.is_view:
            return operator(*args, **kwargs)
        kind, self.operator = kind_of(operator), operator
        origin = GRADIENT if torch._C._current_graph_task_id() >= 0 else 0
        for tensor in plain(args[kind.ignores_first :]):
            origin |= origin_of(tensor)
            self.dtypes.add(tensor.dtype)
        state = self.generator_state(args, kwargs) if kind.is_draw else None
        if operator in UNFILLED or kind.is_mutable or self.guarded[operator] < MOST_GUARDED:
            returned = super().__torch_dispatch__(operator, types, args, kwargs)
        else:
            returned = operator(*args, **kwargs)
        if operator.namespace != "aten":
            origin |= KERNEL
        for tensor in plain([returned]):
            storage, own = tensor.untyped_storage(), origin
            if kind.is_draw:
                own |= self.draw((kind.name, tensor.shape, state))
                self.note_size(tensor)
            if operator in UNFILLED:
                own = EMPTY | origin & GRADIENT
            elif kind.is_mutable and tensor.nbytes < storage.nbytes():
                own |= getattr(storage, "devmatrix_origin", 0) & ~EMPTY
            storage.devmatrix_origin = own  # type: ignore[attr-defined]
            self.dtypes.add(tensor.dtype)
            if tensor.is_cuda:
                self.uses_gpu = True
                self.uses_tf32 |= tensor.dtype == torch.float32 and allows_tf32(kind.name)
        return returned

    def generator_state(self, args: Any, kwargs: dict[str, Any]) -> Hashable:
        """Tells this draw from others. A test that seeds twice draws the same numbers twice."""
        if is_capturing():
            return object()
        if generator := kwargs.get("generator"):
            return tuple(generator.get_state().tolist())
        device = kwargs.get("device") or next((one.device for one in plain(args)), torch.device("cpu"))
        return tuple((torch.cuda.get_rng_state(device) if device.type == "cuda" else torch.get_rng_state()).tolist())

    def draw(self, key: Hashable) -> int:
        return self.draws.setdefault(hash(key), FIRST_DRAW << len(self.draws))

    def note_size(self, drawn: torch.Tensor) -> None:
        self.largest_draw = max(self.largest_draw, drawn.numel())
        self.longest_axis = max([self.longest_axis, *drawn.shape])
        self.most_rows = max(self.most_rows, drawn.shape[:-1].numel())

    def are_independent(self, first: int, second: int) -> bool:
        """Tells whether one of two origins has random numbers that the other lacks. A gradient is no statistic."""
        if not (draws_in(first) and draws_in(second)) or (first | second) & GRADIENT:
            return False
        differing = first ^ second
        # Which of its arguments a kernel has read for one result is not known.
        if (first | second) & KERNEL:
            differing &= self.kernels_draws
        return bool(draws_in(differing)) or not draws_in(first & second)

    def launch(self, arguments: Iterable[Any], is_random: bool) -> None:
        """A Triton kernel is taken to write to those of its float arguments that hold nothing random yet."""
        tensors, own_draw = plain(arguments), self.draw(object()) if is_random else 0
        self.kernels_draws |= own_draw
        origin = KERNEL | own_draw
        for tensor in tensors:
            origin |= origin_of(tensor)
        for tensor in tensors:
            if tensor.is_floating_point() and not draws_in(origin_of(tensor)):
                tensor.untyped_storage().devmatrix_origin = origin  # type: ignore[attr-defined]


def allows_tf32(operator: str) -> bool:
    if operator in PRODUCTS:
        return torch.backends.cuda.matmul.fp32_precision == "tf32"
    return operator in CONVOLUTIONS and torch.backends.cudnn.conv.fp32_precision == "tf32"  # type: ignore[attr-defined]
