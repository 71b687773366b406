"""What `widening.py` must know of PyTorch's functions, by name. Any that is not listed counts as arithmetic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These tell of a tensor's layout or its place in autograd's graph, and read none of its values.
DESCRIPTIONS = names("""
    shape size dim ndim numel stride device is_cuda is_cpu is_contiguous is_floating_point is_complex layout __len__
    requires_grad is_leaf grad_fn _set_grad_enabled
""")
# These give the tensor's memory to code that takes it to be of the type that the user wrote.
ADDRESSES = names("data_ptr untyped_storage storage __dlpack__ __cuda_array_interface__")
TO_TRUTH = names("__bool__ equal allclose")
TO_NUMPY = names("numpy __array__")
TO_PYTHON = TO_TRUTH | TO_NUMPY | names("item tolist __float__ __int__ __complex__")
BACKWARD = names("grad backward")
CASTS = names("to type type_as as_tensor asarray tensor")
CAST_TYPES = {
    "half": torch.float16,
    "bfloat16": torch.bfloat16,
    "float": torch.float32,
    "double": torch.float64,
    "cfloat": torch.complex64,
    "cdouble": torch.complex128,
}
STORES = names("__setitem__ copy_")
UPDATES = names("""
    __setitem__ __iadd__ __isub__ __imul__ __itruediv__ __idiv__ __ifloordiv__ __imod__ __ipow__ __iand__ __ior__
    __ixor__ __ilshift__ __irshift__
""")
# These take only a type and a shape from their first argument.
LIKES = names("""
    empty_like zeros_like ones_like full_like rand_like randn_like new_empty new_zeros new_ones new_full new_tensor
""")
ROUNDINGS = names("floor ceil round trunc fix")
# The copies that these make have the same elements in the same order.
COPIES = names("clone contiguous reshape flatten ravel cpu cuda to type type_as int long short char byte")
# These copy or select values, and do not round them. A name stands for its form in place too.
MOVES = (
    COPIES
    | LIKES
    | ROUNDINGS
    | names("""
        __getitem__ __setitem__ copy fill zero cat concat concatenate stack hstack vstack dstack gather index_select take
        take_along_dim where masked_fill masked_select masked_scatter scatter index_copy index_fill index_put flip roll
        rot90 repeat tile repeat_interleave pad tril triu diag diag_embed embedding pixel_shuffle pixel_unshuffle unfold
        max min amax amin aminmax maximum minimum fmax fmin sort topk median kthvalue cummax cummin clamp clip clamp_min
        clamp_max relu neg __neg__ abs __abs__ sign max_pool1d max_pool2d max_pool3d max_pool1d_with_indices
        max_pool2d_with_indices max_pool3d_with_indices empty zeros ones full eye tensor as_tensor
    """)
)
# Sums and products of masks and indices are exact, and a kernel's are too.
RING = names("add sub mul radd rsub rmul iadd isub imul arange")
# These give indices. Each has the position of its `dim`, and the default.
RANKINGS = {
    "argmax": (1, None),
    "argmin": (1, None),
    "max": (1, None),
    "min": (1, None),
    "median": (1, None),
    "argsort": (1, -1),
    "sort": (1, -1),
    "topk": (2, -1),
    "kthvalue": (2, -1),
}
PRODUCTS = names("matmul __matmul__ __rmatmul__ mm bmm mv linear addmm addmv addbmm baddbmm _scaled_mm")
ALONG_AN_AXIS = names("softmax log_softmax softmin cumsum cumprod logcumsumexp")
ALONG_ANY_AXIS = names("einsum tensordot normalize scaled_dot_product_attention cross_entropy cdist")


def argument(args: Sequence[Any], kwargs: dict[str, Any], position: int, name: str, default: Any = None) -> Any:
    return args[position] if position < len(args) else kwargs.get(name, default)


def is_move(name: str, kwargs: dict[str, Any]) -> bool:
    adds = kwargs.get("reduce") or kwargs.get("accumulate")
    return (name in MOVES or name.removesuffix("_") in MOVES) and not adds


def changed(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Sequence[Any] | None:
    """Lists the tensors whose values a call writes in place. There is no list for one that returns new tensors."""
    if name in ("requires_grad_", "detach_"):
        return []
    if kwargs.get("out") is not None:
        target = kwargs["out"]
    elif name in UPDATES or (name.endswith("_") and not name.endswith("__")) or kwargs.get("inplace"):
        target = args[0] if args else next(iter(kwargs.values()))
    else:
        return None
    return target if isinstance(target, (list, tuple)) else [target]


def longest_sum(
    name: str, args: Sequence[Any], kwargs: dict[str, Any], operands: list[torch.Tensor], result: torch.Tensor
) -> int:
    """Estimates how many terms one call adds up for an element of its result."""
    first = operands[0]
    if first.numel() == 0 or result.numel() == 0:
        return 1
    if name in PRODUCTS:
        return operands[1 if "add" in name else 0].shape[-1]
    if name.startswith("conv") and result.dim() > 2:
        return operands[1].numel() // result.shape[1]
    if name in ALONG_AN_AXIS and first.dim() > 0:
        return first.shape[argument(args, kwargs, 1, "dim") or 0]
    if name in ("layer_norm", "rms_norm"):
        length = argument(args, kwargs, 1, "normalized_shape")
        return length if isinstance(length, int) else math.prod(length)
    if name in ("batch_norm", "instance_norm", "group_norm"):
        groups = argument(args, kwargs, 1, "num_groups") if name == "group_norm" else first.shape[1]
        return first.numel() // groups // (1 if name == "batch_norm" else len(first))
    terms = max(operand.numel() for operand in operands) // result.numel()
    if name in ALONG_ANY_AXIS:
        return max(terms, *(length for operand in operands for length in operand.shape), 1)
    return terms
