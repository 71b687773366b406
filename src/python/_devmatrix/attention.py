"""Gives `F.scaled_dot_product_attention` the formula that kernels use, for tensors that are being traced.

PyTorch's own multiplies both the queries and the keys by the root of the scale. The bound would then let a kernel round
each of them to 16 bits, which leaves too little of the check.
"""

from __future__ import annotations

import math

import torch


def attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    if enable_gqa:
        key, value = (one.repeat_interleave(query.size(-3) // one.size(-3), -3) for one in (key, value))
    scores = query @ key.mT * (1 / math.sqrt(query.size(-1)) if scale is None else scale)
    if is_causal:
        scores = scores.where(scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril(), -math.inf)
    if attn_mask is not None:
        scores = scores.where(attn_mask, -math.inf) if attn_mask.dtype == torch.bool else scores + attn_mask
    weights = torch.ops.aten._safe_softmax(scores, -1, value.dtype)
    return torch.dropout(weights, dropout_p, True) @ value


# The formula is in force for as long as this lives.
library = torch.library.Library("aten", "IMPL")


def install() -> None:
    library.impl("scaled_dot_product_attention", attention, "AutogradMeta")
