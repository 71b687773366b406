"""Makes tensors over the worker's own memory, which has guard bands around each array."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
from typing import Any

import torch

from .protocol import Failure

# A type of four bits passes as the bytes that hold it.
DTYPES = {
    "bool": torch.bool,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "u8": torch.uint8,
    "u16": torch.uint16,
    "u32": torch.uint32,
    "u64": torch.uint64,
    "f8e4m3": torch.float8_e4m3fn,
    "f8e5m2": torch.float8_e5m2,
    "f8e8m0": torch.float8_e8m0fnu,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "c64": torch.complex64,
    "c128": torch.complex128,
}
LAZY_ENABLE_PEER_ACCESS = 1
PROT_NONE = 0
# PyTorch may keep this share of a GPU's memory from one call to the next.
KEPT_SHARE = 1 / 16


class HostMapping:
    """A file in memory. Its first and last `fence` bytes fault, so that a wild access corrupts nothing."""

    def __init__(self, size: int, path: str, fence: int) -> None:
        with open(path, "r+b") as file:
            pages = mmap.mmap(file.fileno(), size, flags=mmap.MAP_SHARED)
        self.storage = torch.frombuffer(pages, dtype=torch.uint8).untyped_storage()
        for start in (self.storage.data_ptr(), self.storage.data_ptr() + size - fence):
            if ctypes.CDLL(None, use_errno=True).mprotect(ctypes.c_void_p(start), ctypes.c_size_t(fence), PROT_NONE):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def close(self) -> None:
        """The pages go with the last tensor that uses them."""


class IpcHandle(ctypes.Structure):
    _fields_ = (("reserved", ctypes.c_ubyte * 64),)


@functools.cache
def driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


@functools.cache
def open_gpu(ordinal: int) -> torch.device:
    if not torch.cuda.is_available():
        raise Failure(None, f"PyTorch {torch.__version__} cannot use this GPU; see --python")
    torch.cuda.set_device(ordinal)
    torch.cuda.synchronize()
    return torch.device("cuda", ordinal)


def prepare_gpu(ordinal: int) -> None:
    """PyTorch loads its kernels at the first launch of one."""
    torch.ones(1, device=open_gpu(ordinal))
    torch.cuda.synchronize()


def release_cached() -> None:
    """PyTorch keeps the memory that a call has freed, and the worker may need it for its own arrays."""
    if torch.cuda.is_initialized():
        most = KEPT_SHARE * torch.cuda.get_device_properties().total_memory
        if torch.cuda.memory_stats_as_nested_dict()["reserved_bytes"]["all"]["current"] > most:
            torch.cuda.empty_cache()


class CudaMapping:
    """An allocation of the worker's, which CUDA opens in this process."""

    def __init__(self, size: int, gpu: int, handle: list[int]) -> None:
        device = open_gpu(gpu)
        self.address = ctypes.c_uint64()
        opened = IpcHandle.from_buffer_copy(bytes(handle))
        if status := driver().cuIpcOpenMemHandle_v2(ctypes.byref(self.address), opened, LAZY_ENABLE_PEER_ACCESS):
            raise Failure("launch", f"Python cannot open the worker's memory on the GPU: CUDA's error {status}")
        self.storage = torch._C._construct_storage_from_data_pointer(self.address.value, device, size)

    def close(self) -> None:
        driver().cuIpcCloseMemHandle(self.address)


mappings: dict[int, HostMapping | CudaMapping] = {}


def tensor_over(array: dict[str, Any]) -> torch.Tensor:
    """Its storage holds the array alone, so PyTorch's own checks of bounds stay as they are."""
    memory = array["memory"]
    if memory["id"] not in mappings:
        mapping = {"file": HostMapping, "cuda": CudaMapping}[memory["handle"]["kind"]]
        mappings[memory["id"]] = mapping(memory["size"], **memory["handle"]["fields"])
    return tensor_in(mappings[memory["id"]].storage[array["start"] : array["end"]], array)


def tensor_in(storage: torch.UntypedStorage, array: dict[str, Any]) -> torch.Tensor:
    return view_of(storage, DTYPES[array["type"]], array["shape"], array["strides"], array["first"])


def view_of(
    storage: torch.UntypedStorage, dtype: torch.dtype, shape: Any, strides: Any, first: int = 0
) -> torch.Tensor:
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage, first, shape, strides)


def close(id: int) -> None:
    """The worker calls this before it frees the memory."""
    if id in mappings:
        mappings.pop(id).close()
