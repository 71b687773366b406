"""Turns the names of element types into the types that a reference works in, and back."""

from __future__ import annotations

import torch

from .memory import DTYPES

NAMES = {dtype: name for name, dtype in DTYPES.items()}
# PyTorch computes in none of these, so a reference sees their values in a wider type.
WIDER = {"i4": torch.int8, "u4": torch.uint8, "f4e2m1": torch.float32, "tf32": torch.float32}


def dtype_of(element: str) -> torch.dtype:
    return DTYPES.get(element) or WIDER[element]


def name_of(dtype: torch.dtype) -> str:
    return NAMES.get(dtype, str(dtype))
