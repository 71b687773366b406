"""Presents a KernelBench problem as functions of plain tensors. `convert.py` puts a copy beside the specs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch


class Problem:
    """A model's arrays are the tensors among its inputs, and then its parameters and buffers."""

    def __init__(self, make_model: Callable[[], torch.nn.Module], make_inputs: Callable[[], list[Any]]) -> None:
        self.make_model, self.make_inputs = make_model, make_inputs
        with torch.device("meta"):
            self.model, self.inputs = make_model(), make_inputs()
        self.state = self.model.state_dict()
        # No two runs of a dropout agree. All else stays in training mode, as it does in KernelBench.
        for module in self.model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.eval()

    def input(self, position: int) -> torch.Tensor:
        return self.make_inputs()[position]

    def parameter(self, name: str) -> torch.Tensor:
        return self.make_model().state_dict()[name]

    def forward(self, *arrays: torch.Tensor) -> torch.Tensor:
        rest = iter(arrays)
        inputs = tuple(next(rest) if isinstance(given, torch.Tensor) else given for given in self.inputs)
        state = dict(zip(self.state, rest))
        # A batch norm updates its buffers, which are inputs here.
        state.update({name: state[name].clone() for name, _ in self.model.named_buffers()})
        return torch.func.functional_call(self.model, state, inputs)

    def kernel(self, gain: float, *arrays: torch.Tensor) -> torch.Tensor:
        """Returns PyTorch's own result in `f32`, times `gain`."""
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return scaled(self.forward(*arrays), gain)


def scaled(result: torch.Tensor, gain: float) -> torch.Tensor:
    if gain == 1:
        return result
    return result.mul_(gain) if result.is_floating_point() else (result * gain).round().to(result.dtype)
