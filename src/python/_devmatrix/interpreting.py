"""Has Triton's interpreter run a kernel as its compiler would, and names what it still cannot run."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from torch.utils._python_dispatch import _disable_current_modes
from triton.language.extra import cuda
from triton.language.extra import libdevice as portable
from triton.runtime import interpreter
from triton.runtime.interpreter import FunctionRewriter, GridExecutor, InterpreterBuilder, TensorHandle
from triton.runtime.jit import _normalize_ty

from . import libdevice, narrow, syntax

Method = Callable[..., Any]
# These are the types that a parameter's annotation can give a number.
ANNOTATED = {"i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "fp16", "bf16", "fp32", "fp64"}


class Gap(Exception):
    """Names something that only a GPU can run."""


def gap_behind(error: BaseException) -> str | None:
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, AttributeError) and isinstance(error.obj, InterpreterBuilder):
        return f"`{str(error.name).removeprefix('create_')}`"
    return str(error) if isinstance(error, Gap) else None


def inline_assembly(*args: Any) -> None:
    raise Gap("inline assembly")


def external_function(builder: Any, library: str, path: str, symbol: str, args: list[Any], dtype: Any, *_: Any) -> Any:
    function = libdevice.find(symbol)
    if function is None:
        raise Gap(f"the external function `{symbol}`")
    with np.errstate(all="ignore"):
        data = np.asarray(function(*(arg.data for arg in args))).astype(interpreter._get_np_dtype(dtype))
    return TensorHandle(data, dtype.scalar)


def with_semantic(builtin: Method) -> Method:
    """The interpreter does this only for the functions that it finds in `tl`, and only during a launch."""
    return lambda *args, **kwargs: builtin(*args, **kwargs | {"_semantic": interpreter.interpreter_semantic})


def bind_builtins(names: dict[str, Any]) -> None:
    for name, value in list(names.items()):
        if callable(value) and tl.core.is_builtin(value) is True:
            names[name] = with_semantic(value)


def with_own_names(rewrite: Method) -> Method:
    """A module may call `exp` after `from triton.language import exp`, and need not import `tl` at all."""

    def rewrite_for_module(rewriter: Any) -> Any:
        names = rewriter.fn.__globals__
        if not names.get("__name__", "").startswith("triton."):
            bind_builtins(names)
            names["_triton_language"] = tl
        return rewrite(rewriter)

    return rewrite_for_module


def scalar(value: float, dtype: Any) -> Any:
    if narrow.is_narrow(dtype):
        return tl.tensor(narrow.rounded([value], dtype), dtype)
    with np.errstate(over="ignore"):
        return tl.tensor(TensorHandle(np.array([value]).astype(interpreter._get_np_dtype(dtype)), dtype), dtype)


def with_floats(convert: Method) -> Method:
    """A float would stay Python's, which has no `to` and takes the type of the tensor beside it."""

    def convert_argument(value: Any) -> Any:
        if isinstance(value, (bool, float)):
            return scalar(value, tl.int1 if isinstance(value, bool) else tl.float32)
        return convert(value)

    return convert_argument


def launching(launch: Method) -> Method:
    def launch_with_types(executor: Any, *args: Any, **kwargs: Any) -> None:
        def typed(name: str, value: Any) -> Any:
            annotation = _normalize_ty(executor.fn.__annotations__.get(name, ""))
            is_typed = annotation in ANNOTATED and isinstance(value, (int, float))
            return scalar(value, tl.str_to_ty(annotation, None)) if is_typed else value

        args = (*map(typed, executor.arg_names, args), *args[len(executor.arg_names) :])
        # The tensors that the interpreter makes for itself need no guard bands.
        with _disable_current_modes():
            launch(executor, *args, **{name: typed(name, value) for name, value in kwargs.items()})

    return launch_with_types


def with_truth_type(operate: Method) -> Method:
    """A comparison would have its operands' type, and so turn into numbers when it is broadcast."""

    def binary_op(*args: Any) -> Any:
        result = operate(*args)
        return TensorHandle(result.data, tl.int1) if result.data.dtype == np.bool_ else result

    return binary_op


def with_index(patch_tensor: Method) -> Method:
    """Triton 3.6 takes a loop's bound from an array of one element in a way that NumPy 2.4 refuses."""

    def patch(tensor: Any, *args: Any) -> None:
        patch_tensor(tensor, *args)
        tensor.__index__ = lambda scalar: int(scalar.handle.data.item())

    return patch


def install() -> None:
    narrow.install()
    syntax.install()
    interpreter._patch_lang_tensor = with_index(interpreter._patch_lang_tensor)
    interpreter._implicit_cvt = with_floats(interpreter._implicit_cvt)
    GridExecutor.__call__ = launching(GridExecutor.__call__)
    FunctionRewriter.rewrite_ast = with_own_names(FunctionRewriter.rewrite_ast)
    InterpreterBuilder.binary_op = with_truth_type(InterpreterBuilder.binary_op)
    InterpreterBuilder.create_inline_asm = inline_assembly
    InterpreterBuilder.create_extern_elementwise = external_function
    # The portable `libdevice` has empty functions, which the compiler swaps for those of the GPU.
    bind_builtins(vars(cuda))
    bind_builtins(vars(cuda.libdevice))
    for name, value in list(vars(portable).items()):
        if callable(value):
            setattr(portable, name, getattr(cuda.libdevice, name, functools.partial(missing, name)))


def missing(name: str, *args: Any) -> None:
    raise Gap(f"`libdevice.{name}`")
