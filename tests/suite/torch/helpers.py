"""What the references and the kernels of the tests share."""

from collections.abc import Callable

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def padded(result: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Gives any result the same type and shape."""
    assert 0 < result.numel() <= 1024, result.shape
    return F.pad(result.flatten().to(dtype), (0, 1024 - result.numel()))


def gradient(function: Callable[[torch.Tensor], torch.Tensor], at: torch.Tensor) -> torch.Tensor:
    with torch.enable_grad():
        leaf = at.detach().requires_grad_()
        return torch.autograd.grad(function(leaf).sum(), leaf)[0]
