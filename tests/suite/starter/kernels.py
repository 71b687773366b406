"""Triton kernels for `init` and `mutate` to read."""

from __future__ import annotations

import torch
import triton
import triton.language as tl


@triton.jit
def put(to: tl.tensor, at: tl.tensor, values: tl.tensor, n: int) -> None:
    tl.store(to + at, values, mask=at < n)


@triton.jit
def scale(x: tl.tensor, y: tl.tensor, n: int, gain: float, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    put(y, at, gain * tl.load(x + at, mask=n > at), n)


@triton.autotune([triton.Config({"WIDTH": 32})], key=["n"])
@triton.jit
def shift(values: tl.tensor, n: int, WIDTH: tl.constexpr, STEP: tl.constexpr = 1) -> None:
    at = tl.program_id(axis=0) * WIDTH + tl.arange(0, WIDTH)
    own = values + at
    tl.store(own, tl.load(own, mask=at < n) + STEP, mask=at < n)


@triton.jit
def sum_row(x: tl.tensor, sums: tl.tensor, cols: int, BLOCK: tl.constexpr) -> None:
    row, at = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(sums + row, tl.sum(tl.load(x + row * cols + at, mask=at < cols, other=0.0)))


def row_sums(x: torch.Tensor, warps: int = 4) -> torch.Tensor:
    rows, cols = x.shape
    sums = torch.empty((rows,), dtype=torch.float32, device=x.device)
    sum_row[(rows,)](x, sums, cols, BLOCK=triton.next_power_of_2(cols), num_warps=warps)
    return sums
