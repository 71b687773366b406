"""A matrix product in Triton, with 24 configurations. Run as a program, it times Triton's own search of them."""

import time

import torch
import triton
import triton.language as tl

CONFIGS = [
    triton.Config({"ROWS": rows, "COLUMNS": columns, "DEPTH": depth}, num_warps=warps, num_stages=stages)
    for rows, columns, warps in [(64, 64, 4), (64, 128, 4), (128, 64, 4), (128, 128, 4), (128, 256, 8), (256, 128, 8)]
    for depth in (32, 64)
    for stages in (3, 4)
]


@triton.autotune(CONFIGS, key=["n"])
@triton.jit
def product(a, b, c, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):  # type: ignore[no-untyped-def]
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    terms = tl.arange(0, DEPTH)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for first in range(0, n, DEPTH):
        left = tl.load(a + rows * n + first + terms[None, :])
        right = tl.load(b + (first + terms[:, None]) * n + columns)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total.to(tl.float16))


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    n, c = len(a), torch.empty_like(a)
    product[lambda config: (n // config["ROWS"], n // config["COLUMNS"])](a, b, c, n)
    return c


if __name__ == "__main__":
    started = time.perf_counter()
    matmul(*torch.randn(2, 4096, 4096, dtype=torch.float16, device="cuda"))
    torch.cuda.synchronize()
    print(f"{product.best_config}, in {time.perf_counter() - started:.1f} s after the imports")
