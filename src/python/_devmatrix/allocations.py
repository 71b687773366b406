"""Gives the tensors that a function allocates what the spec's own arrays have: poison and guard bands.

It needs no worker: run any code under `with GuardedAllocations(poison) as guards`, and then ask `guards.stray_write()`.
"""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from .memory import DTYPES, view_of
from .sources import users_place

aten = torch.ops.aten
UNFILLED = {
    aten.empty.memory_format,
    aten.empty_like.default,
    aten.empty_permuted.default,
    aten.empty_strided.default,
    aten.new_empty.default,
    aten.new_empty_strided.default,
}
INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
BAND = 64 << 10
# Repeated, this byte is an ordinary number in each type, so adding to it changes it.
BAND_BYTE = 0x3A
# Past either of these, the allocations that have been freed are checked, so that their memory can be used again.
MOST_FREED = 256
MOST_BYTES_FREED = 1 << 30
# The bands of this many take 512 MiB. Beyond it, only `empty` and its kin get them.
MOST_IN_USE = 4096


@dataclass
class Guarded:
    """One allocation: a band, the tensor's `size` bytes, and another band."""

    bands: torch.Tensor
    size: int
    item_size: int
    place: str

    def damage(self, byte: int) -> dict[str, Any] | None:
        bands = self.bands.cpu()
        # An operator would wake all of PyTorch's threads, which takes longer than a small test.
        if all(ctypes.string_at(bands.data_ptr() + at, BAND) == bytes([byte]) * BAND for at in (0, bands.stride(0))):
            return None
        offsets = bands.flatten().ne(byte).nonzero().flatten() - BAND
        changed = (torch.where(offsets < 0, offsets, offsets + self.size) // self.item_size).unique().tolist()
        length = self.size // self.item_size
        return {"place": self.place, "length": length, "first": changed[0], "last": changed[-1], "count": len(changed)}


def first_damage(allocations: list[Guarded], byte: int) -> dict[str, Any] | None:
    for gpu in {one.bands.device for one in allocations if one.bands.is_cuda}:
        torch.cuda.synchronize(gpu)
        # Reading each band by itself would wait for the GPU each time.
        if not torch.cat([one.bands for one in allocations if one.bands.device == gpu]).ne(byte).any():
            allocations = [one for one in allocations if one.bands.device != gpu]
    return next(filter(None, (one.damage(byte) for one in allocations)), None)


def write_poison(storage: torch.UntypedStorage, dtype: torch.dtype, poison: dict[str, int]) -> None:
    """`poison` has the bits for each type, by the spec's name for it."""
    part = dtype.to_real() if dtype.is_complex else dtype
    bits = next((poison[name] for name, own in DTYPES.items() if own == part and name in poison), poison["u8"])
    size = part.itemsize
    signed = int.from_bytes(bits.to_bytes(size, sys.byteorder), sys.byteorder, signed=size > 1)
    view_of(storage, INTEGERS[size], [storage.nbytes() // size], [1]).fill_(signed)


def tensors_in(values: Iterable[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, (list, tuple)):
            yield from tensors_in(value)


def has_plain_storage(tensor: torch.Tensor) -> bool:
    is_dense = type(tensor) is torch.Tensor and tensor.layout == torch.strided
    return is_dense and (tensor.is_cpu or tensor.is_cuda) and not (tensor.is_quantized or tensor.is_nested)


def can_be_moved(tensor: torch.Tensor) -> bool:
    """Tells whether the tensor is alone in memory of PyTorch's usual kind."""
    if not has_plain_storage(tensor) or tensor.numel() == 0 or tensor._is_zerotensor():
        return False
    storage = tensor.untyped_storage()
    # The tensor is one user, and the storage's Python object is the other.
    is_alone = storage.resizable() and torch._C._storage_Use_Count(storage._cdata) <= 2
    return is_alone and not (tensor.is_cpu and torch.cuda.is_initialized() and tensor.is_pinned())


def is_capturing() -> bool:
    """A graph's work has not been run yet, so nothing can be read or waited for."""
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def new_without_modes(cls: type[torch.Tensor], *args: Any, **kwargs: Any) -> torch.Tensor:
    with _disable_current_modes():
        return torch.Tensor.__new__(cls, *args, **kwargs)


def allow_under_modes(cls: Any) -> None:
    """Under any mode, the constructor that a subclass inherits fails, as in `causal_lower_right`."""
    if cls.__new__ is torch.Tensor.__new__:
        cls.__new__ = staticmethod(new_without_modes)


def on_subclass(cls: Any, **options: Any) -> None:
    super(torch.Tensor, cls).__init_subclass__(**options)
    allow_under_modes(cls)


torch.Tensor.__init_subclass__ = classmethod(on_subclass)
for subclass in torch.Tensor.__subclasses__():
    allow_under_modes(subclass)


class GuardedAllocations(TorchDispatchMode):
    """While this is on, it sees each operator that is called from Python or from an extension."""

    supports_higher_order_operators = True
    band_byte = BAND_BYTE

    def __init__(self, poison: dict[str, int]) -> None:
        super().__init__()
        self.poison = poison
        self.in_use: dict[weakref.ref[torch.UntypedStorage], Guarded] = {}
        self.freed: list[Guarded] = []
        self.bytes_freed = 0
        self.found: dict[str, Any] | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise the first operator imports the compiler, which takes seconds.
        return False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        # Otherwise a function under `torch.compile` would run uncompiled.
        return True

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (len(self.freed) >= MOST_FREED or self.bytes_freed >= MOST_BYTES_FREED) and not is_capturing():
            self.check_freed()
        if not isinstance(operator, torch._ops.OpOverload):
            return operator(*args, **kwargs)
        if operator.namespace != "aten":
            return self.follow(operator, args, kwargs)
        if operator._schema.is_mutable:
            return self.letting_grow(operator, args, kwargs)
        returned = operator(*args, **kwargs)
        if operator in UNFILLED or (not operator.is_view and len(self.in_use) < MOST_IN_USE):
            # A kernel may work in place on the result of any operator, such as `clone`, `to` or `add`.
            given = set(map(id, tensors_in([args, list(kwargs.values())])))
            for tensor in tensors_in([returned]):
                if id(tensor) not in given and can_be_moved(tensor):
                    self.guard(tensor, is_filled=operator not in UNFILLED)
        return returned

    def follow(self, operator: Any, args: Any, kwargs: Any) -> Any:
        """Stays on within an operator of the user's own, which PyTorch would run with no mode."""
        keys = torch._C.DispatchKey
        is_on_gpu = any(isinstance(one, torch.Tensor) and one.is_cuda for one in (*args, *kwargs.values()))
        key = keys.CUDA if is_on_gpu else keys.CPU
        if not any(map(operator.has_kernel_for_dispatch_key, (key, keys.CompositeExplicitAutograd))):
            return operator(*args, **kwargs)
        with self:
            return operator.redispatch(torch._C.DispatchKeySet(key), *args, **kwargs)

    def letting_grow(self, operator: Any, args: Any, kwargs: Any) -> Any:
        """A tensor that grows, through `resize_` or as `out`, leaves its bands behind."""
        written = tensors_in([args[:1], list(kwargs.values())])
        guarded = [
            one for one in written if has_plain_storage(one) and weakref.ref(one.untyped_storage()) in self.in_use
        ]
        layouts = [(one.storage_offset(), one.shape, one.stride()) for one in guarded]
        try:
            return operator(*args, **kwargs)
        except RuntimeError as error:
            if not guarded or "not resizable" not in str(error):
                raise
        for tensor, layout in zip(guarded, layouts):
            tensor.set_(tensor.untyped_storage().clone(), *layout)
        return operator(*args, **kwargs)

    def guard(self, tensor: torch.Tensor, is_filled: bool) -> None:
        """Moves a new tensor between two bands."""
        size = tensor.untyped_storage().nbytes()
        try:
            whole = torch.empty(size + 2 * BAND, dtype=torch.uint8, device=tensor.device)
        except torch.OutOfMemoryError:
            # A result that the device cannot hold twice stays where it is.
            if is_filled:
                return
            raise
        storage = whole.untyped_storage()[BAND : BAND + size]
        if is_filled:
            storage.copy_(tensor.untyped_storage(), non_blocking=True)
        else:
            write_poison(storage, tensor.dtype, self.poison)
        tensor.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
        if not (tensor.is_cuda and is_capturing()):
            bands = whole.as_strided([2, BAND], [BAND + size, 1]).fill_(self.band_byte)
            place = users_place(sys._getframe()) or "in a library"
            self.in_use[weakref.ref(storage, self.on_free)] = Guarded(bands, size, tensor.element_size(), place)

    def on_free(self, storage: weakref.ref[torch.UntypedStorage]) -> None:
        if allocation := self.in_use.pop(storage, None):
            self.freed.append(allocation)
            self.bytes_freed += allocation.size

    def check_freed(self) -> None:
        freed, self.freed, self.bytes_freed = self.freed, [], 0
        for first in range(0, len(freed), MOST_FREED):
            self.found = self.found or first_damage(freed[first : first + MOST_FREED], self.band_byte)

    def stray_write(self) -> dict[str, Any] | None:
        """Describes an allocation whose bands have changed, and stops watching those that have been made so far."""
        in_use, self.in_use = self.in_use, {}
        self.freed += in_use.values()
        with _disable_current_modes():
            self.check_freed()
        return self.found
