"""Gives the tensors that a function allocates what the spec's own arrays have: poison and guard bands."""

from __future__ import annotations

import ctypes
import sys
from collections import deque
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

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
FILLED = {
    aten.zeros.default,
    aten.zeros_like.default,
    aten.new_zeros.default,
    aten.ones.default,
    aten.ones_like.default,
    aten.new_ones.default,
    aten.full.default,
    aten.full_like.default,
    aten.new_full.default,
}
INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
BAND = 64 << 10
# Repeated, this byte is an ordinary number in each type, so adding to it changes it.
BAND_BYTE = 0x3A
INTACT_BAND = bytes([BAND_BYTE]) * BAND
# Past either of these, the oldest allocation is checked early, so that its memory can be used again.
MOST_HELD = 256
MOST_BYTES_HELD = 4 << 30


@dataclass
class Guarded:
    """The bytes of one allocation: a band, the tensor, and another band."""

    whole: torch.Tensor
    size: int
    item_size: int
    place: str

    def damage(self) -> dict[str, Any] | None:
        bands = [self.whole[:BAND].cpu(), self.whole[BAND + self.size :].cpu()]
        # An operator would wake all of PyTorch's threads, which takes longer than a small test.
        if all(ctypes.string_at(band.data_ptr(), BAND) == INTACT_BAND for band in bands):
            return None
        offsets = torch.cat(bands).ne(BAND_BYTE).nonzero().flatten() - BAND
        changed = (torch.where(offsets < 0, offsets, offsets + self.size) // self.item_size).unique().tolist()
        length = self.size // self.item_size
        return {"place": self.place, "length": length, "first": changed[0], "last": changed[-1], "count": len(changed)}


def write_poison(storage: torch.UntypedStorage, dtype: torch.dtype, poison: dict[str, int]) -> None:
    """`poison` has the bits for each type, by the spec's name for it."""
    part = dtype.to_real() if dtype.is_complex else dtype
    bits = next((poison[name] for name, own in DTYPES.items() if own == part and name in poison), poison["u8"])
    size = part.itemsize
    signed = int.from_bytes(bits.to_bytes(size, sys.byteorder), sys.byteorder, signed=size > 1)
    view_of(storage, INTEGERS[size], [storage.nbytes() // size], [1]).fill_(signed)


class GuardedAllocations(TorchDispatchMode):
    """While this is on, it sees each operator that is called from Python or from an extension."""

    supports_higher_order_operators = True

    def __init__(self, poison: dict[str, int]) -> None:
        super().__init__()
        self.poison = poison
        self.held: deque[Guarded] = deque()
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
        if operator in UNFILLED or operator in FILLED:
            return self.guarded(operator(*args, **kwargs), is_filled=operator in FILLED)
        if isinstance(operator, torch._ops.OpOverload) and operator.namespace != "aten":
            return self.follow(operator, args, kwargs)
        if operator is aten.resize_.default and not args[0].untyped_storage().resizable():
            self.make_resizable(args[0], args[1])
        return operator(*args, **kwargs)

    def follow(self, operator: Any, args: Any, kwargs: Any) -> Any:
        """Stays on within an operator of the user's own, which PyTorch would run with no mode."""
        keys = torch._C.DispatchKey
        is_on_gpu = any(isinstance(one, torch.Tensor) and one.is_cuda for one in (*args, *kwargs.values()))
        key = keys.CUDA if is_on_gpu else keys.CPU
        if not any(map(operator.has_kernel_for_dispatch_key, (key, keys.CompositeExplicitAutograd))):
            return operator(*args, **kwargs)
        with self:
            return operator.redispatch(torch._C.DispatchKeySet(key), *args, **kwargs)

    @staticmethod
    def make_resizable(tensor: torch.Tensor, shape: list[int]) -> None:
        """A tensor that is to grow leaves its bands behind."""
        if torch.Size(shape).numel() > tensor.numel():
            tensor.set_(tensor.untyped_storage().clone(), tensor.storage_offset(), tensor.shape, tensor.stride())

    def guarded(self, plain: torch.Tensor, is_filled: bool) -> torch.Tensor:
        is_ordinary = type(plain) is torch.Tensor and plain.layout == torch.strided and not plain.is_quantized
        if not is_ordinary or plain.device.type not in ("cpu", "cuda") or plain.numel() == 0:
            return plain
        if plain.is_cpu and torch.cuda.is_initialized() and plain.is_pinned():
            return plain
        size = plain.untyped_storage().nbytes()
        whole = torch.full([size + 2 * BAND], BAND_BYTE, dtype=torch.uint8, device=plain.device)
        storage = whole.untyped_storage()[BAND : BAND + size]
        tensor = view_of(storage, plain.dtype, plain.shape, plain.stride())
        if is_filled:
            tensor.copy_(plain)
        else:
            write_poison(storage, plain.dtype, self.poison)
        # A graph's work has not been run yet, so its bands cannot be read.
        if not (plain.is_cuda and torch.cuda.is_current_stream_capturing()):
            self.hold(Guarded(whole, size, plain.element_size(), users_place(sys._getframe()) or "in a library"))
        return tensor

    def hold(self, allocation: Guarded) -> None:
        while len(self.held) >= MOST_HELD or sum(held.size for held in self.held) > MOST_BYTES_HELD:
            self.check_oldest()
        self.held.append(allocation)

    def check_oldest(self) -> None:
        damage = self.held.popleft().damage()
        self.found = self.found or damage

    def stray_write(self) -> dict[str, Any] | None:
        """Describes the first allocation whose bands have changed."""
        while self.held:
            self.check_oldest()
        return self.found
