"""Has Triton's interpreter compute in `bf16` and the 8-bit floats.

NumPy lacks those types, so the interpreter holds their bits in integers. It adds and multiplies those
integers, and truncates where it should round. Here such values are widened to `f32`, and results are rounded back.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton._C.libtriton import interpreter as memory
from triton._C.libtriton import ir
from triton.runtime.interpreter import InterpreterBuilder, ReduceOps, ScanOps, TensorHandle

NARROW = {"bf16": torch.bfloat16, "fp8e4nv": torch.float8_e4m3fn, "fp8e5": torch.float8_e5m2}
BITS = {1: np.uint8, 2: np.uint16}
Method = Callable[..., Any]


def is_narrow(dtype: Any) -> bool:
    return dtype.scalar.name in NARROW


def widened(value: Any) -> Any:
    if not isinstance(value, TensorHandle) or not is_narrow(value.dtype):
        return value
    bits = torch.from_numpy(np.array(value.data))
    return TensorHandle(bits.view(NARROW[value.dtype.scalar.name]).float().numpy(), tl.float32)


def rounded(data: Any, dtype: Any) -> TensorHandle:
    narrow, wide = NARROW[dtype.scalar.name], torch.from_numpy(np.array(data, dtype=np.float32))
    if narrow.itemsize == 1:
        # A GPU's casts to 8 bits saturate.
        wide = wide.clamp(-torch.finfo(narrow).max, torch.finfo(narrow).max)
    bits = wide.to(narrow).view(torch.uint8 if narrow.itemsize == 1 else torch.int16)
    return TensorHandle(bits.numpy().view(BITS[narrow.itemsize]), dtype.scalar)


def arithmetic(method: Method) -> Method:
    def in_f32(builder: Any, *args: Any) -> TensorHandle:
        narrow = next((arg.dtype for arg in args if isinstance(arg, TensorHandle) and is_narrow(arg.dtype)), None)
        if narrow is None:
            return method(builder, *args)
        result = method(builder, *map(widened, args))
        return result if result.data.dtype == np.bool_ else rounded(result.data, narrow)

    return in_f32


def cast(method: Method) -> Method:
    def through_f32(builder: Any, value: TensorHandle, dtype: Any, *rounding: Any) -> TensorHandle:
        if ir.ROUNDING_MODE.RTZ in rounding or not (is_narrow(value.dtype) or is_narrow(dtype)):
            return method(builder, value, dtype, *rounding)
        wide = widened(value)
        return rounded(wide.data, dtype) if is_narrow(dtype) else builder.cast_impl(wide, dtype)

    return through_f32


def dot(method: Method) -> Method:
    return lambda builder, *args: method(builder, *map(widened, args))


def fold(method: Method) -> Method:
    """Widens the inputs of a reduction or a scan."""

    def widened_tensor(tensor: Any) -> Any:
        return tl.tensor(widened(tensor.handle), tl.block_type(tl.float32, [int(size) for size in tensor.shape]))

    def rounded_tensor(tensor: Any, dtype: Any) -> Any:
        shape = [int(size) for size in tensor.shape]
        return tl.tensor(rounded(tensor.handle.data, dtype), tl.block_type(dtype, shape) if shape else dtype)

    def in_f32(operation: Any, inputs: Any) -> Any:
        if not any(is_narrow(one.dtype) for one in inputs):
            return method(operation, inputs)
        results = method(operation, tuple(widened_tensor(one) if is_narrow(one.dtype) else one for one in inputs))
        pairs = zip(results if isinstance(results, (list, tuple)) else [results], inputs)
        return [rounded_tensor(result, one.dtype) if is_narrow(one.dtype) else result for result, one in pairs]

    return in_f32


def atomic(method: Method) -> Method:
    def add_in_turns(builder: Any, operation: Any, pointers: Any, values: Any, mask: Any, *ordering: Any) -> Any:
        if operation != ir.ATOMIC_OP.FADD or values.dtype.scalar.primitive_bitwidth != 16:
            return method(builder, operation, pointers, values, mask, *ordering)
        addresses, terms = pointers.data.flatten(), values.data.flatten()
        before = np.zeros_like(terms)
        waiting = np.flatnonzero(np.broadcast_to(mask.data, pointers.data.shape))
        while waiting.size:
            # Each turn takes one term for each address.
            turn = waiting[np.unique(addresses[waiting], return_index=True)[1]]
            everywhere = np.ones(turn.size, dtype=bool)
            before[turn] = memory.load(addresses[turn], everywhere, before[turn], terms.dtype)
            sums = builder.create_fadd(
                TensorHandle(before[turn], values.dtype), TensorHandle(terms[turn], values.dtype)
            )
            memory.store(addresses[turn], sums.data, everywhere)
            waiting = np.setdiff1d(waiting, turn)
        return TensorHandle(before.reshape(values.data.shape), values.dtype.scalar)

    return add_in_turns


def install() -> None:
    wrappers = {"cast_impl": cast, "create_fp_to_fp": cast, "create_dot": dot, "create_atomic_rmw": atomic}
    wrappers |= dict.fromkeys(["unary_op", "binary_op", "ternary_op", "create_fma"], arithmetic)
    for name, wrapper in wrappers.items():
        setattr(InterpreterBuilder, name, wrapper(getattr(InterpreterBuilder, name)))
    InterpreterBuilder.get_bf16 = lambda builder, value: rounded([value], tl.bfloat16)
    for operations in (ReduceOps, ScanOps):
        operations.apply_impl = fold(operations.apply_impl)
