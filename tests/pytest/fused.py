"""Kernels for the suites beside this file, which `tests/suite/pytest.rs` runs. Each test's name starts with its verdict."""

from typing import Any

import torch


def assert_near(name: str, expected: torch.Tensor, actual: torch.Tensor, share: float) -> None:
    assert (expected.float() - actual.float()).norm() <= share * expected.float().norm(), name


def written(values: torch.Tensor, extra: int = 0) -> torch.Tensor:
    """Stores values into new memory behind PyTorch's back, as a kernel does. It may store too many or too few."""
    import ctypes

    result = torch.empty_like(values, memory_format=torch.contiguous_format)
    padded = torch.cat([values.detach().flatten(), values.new_ones(8)])
    ctypes.memmove(result.data_ptr(), padded.data_ptr(), (values.numel() + extra) * values.itemsize)
    return result


def gate(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.silu(x) * y


def fused_gate(x: torch.Tensor, y: torch.Tensor, gain: float = 1.0) -> torch.Tensor:
    return written((gate(x.float(), y.float()) * gain).to(x.dtype))


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, slope: float) -> torch.Tensor:
        context.save_for_backward(x)
        context.slope = slope
        return written((x.float() ** 3).to(x.dtype))

    @staticmethod
    def backward(context: Any, dy: torch.Tensor) -> tuple[torch.Tensor, None]:
        """It overwrites the gradient that it is given."""
        return dy.copy_(context.slope * context.saved_tensors[0].float() ** 2 * dy.float()), None


def inputs(dtype: torch.dtype = torch.bfloat16, rows: int = 40) -> list[torch.Tensor]:
    return [torch.randn(rows, 100).to(dtype) for _ in range(2)]
