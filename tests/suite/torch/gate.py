"""An operator with a backward pass of its own, and a bug for each name."""

from typing import Any

import torch


class Gate(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, a: torch.Tensor, b: torch.Tensor, bug: str) -> tuple[torch.Tensor, torch.Tensor]:
        context.save_for_backward(a, b)
        context.bug = bug
        y = a.float() * a.float().sigmoid() * b * (1.03 if bug == "forward" else 1)
        peak = y.amax(-1, keepdim=bug == "shape")
        context.mark_non_differentiable(peak)
        return y.to(a.dtype), peak

    @staticmethod
    def backward(context: Any, *upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        a, b, dy = (tensor.to(torch.float32, copy=True) for tensor in (*context.saved_tensors, upstream[0]))
        if context.bug == "raises":
            raise ValueError("no way back")
        s = a.sigmoid()
        db = (dy * a * s).sum(0) * (1.03 if context.bug == "backward" else 1)
        # It is free to overwrite the upstream gradient.
        da = upstream[0].copy_(dy * b * s * (1 + a * (1 - s)))
        return da, None if context.bug == "dropped" else db.to(da.dtype), None


def gate(a: torch.Tensor, b: torch.Tensor, bug: str) -> Any:
    return Gate.apply(a, b, bug)
