"""Four Triton kernels with the functions that launch them, written as a library of operators would have them."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_rows(x, y, cols, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    start = tl.program_id(0).to(tl.int64) * cols
    values = tl.load(x + start + at, at < cols, other=-float("inf")).to(tl.float32)
    weights = tl.exp(values - tl.max(values, 0))
    tl.store(y + start + at, weights / tl.sum(weights, 0), at < cols)


def softmax(x: torch.Tensor) -> torch.Tensor:
    y = torch.empty_like(x)
    rows, cols = x.shape
    softmax_rows[(rows,)](x, y, cols, BLOCK=triton.next_power_of_2(cols))
    return y


@triton.jit
def rms_norm_rows(x, weight, y, cols, epsilon, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    start = tl.program_id(0).to(tl.int64) * cols
    values = tl.load(x + start + at, at < cols, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values, 0) / cols + epsilon)
    tl.store(y + start + at, values * scale * tl.load(weight + at, at < cols).to(tl.float32), at < cols)


def rms_norm(x: torch.Tensor, weight: torch.Tensor, epsilon: float) -> torch.Tensor:
    y = torch.empty_like(x)
    rows, cols = x.shape
    rms_norm_rows[(rows,)](x, weight, y, cols, epsilon, BLOCK=triton.next_power_of_2(cols))
    return y


@triton.jit
def swiglu_blocks(gate, up, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    gates = tl.load(gate + at, at < n).to(tl.float32)
    tl.store(y + at, gates * tl.sigmoid(gates) * tl.load(up + at, at < n).to(tl.float32), at < n)


def swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    y = torch.empty_like(gate)
    swiglu_blocks[(triton.cdiv(y.numel(), 1024),)](gate, up, y, y.numel(), BLOCK=1024)
    return y


@triton.jit
def matmul_tiles(a, b, c, m, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    cols = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k), other=0.0)
        right = tl.load(b + inner[:, None] * n + cols, (inner[:, None] < k) & (cols < n), other=0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + cols, total, (rows < m) & (cols < n))


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    matmul_tiles[(triton.cdiv(m, 64), triton.cdiv(n, 64))](a, b, c, m, n, k, TILE=64, DEPTH=64)
    return c
