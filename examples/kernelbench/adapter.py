"""Presents a KernelBench problem as functions of plain tensors. `convert.py` puts a copy beside the specs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch


class Problem:
    """A model's arrays are the tensors among its inputs, and then all that its modules hold."""

    def __init__(self, make_model: Callable[[], torch.nn.Module], make_inputs: Callable[[], list[Any]]) -> None:
        self.make_model, self.make_inputs = make_model, make_inputs
        with torch.device("meta"):
            self.inputs = make_inputs()
        try:
            with torch.device("meta"):
                self.model = make_model()
        except RuntimeError:
            # It reads a tensor's values as it is made.
            self.model = make_model().to("meta")
        self.state = state_of(self.model)
        # No two runs of a dropout agree. All else stays in training mode, as it does in KernelBench.
        for module in self.model.modules():
            if isinstance(module, (torch.nn.modules.dropout._DropoutNd, torch.nn.MultiheadAttention)):
                module.eval()
            elif isinstance(module, torch.nn.RNNBase):
                module.dropout = 0.0

    def input(self, position: int) -> torch.Tensor:
        return self.make_inputs()[position]

    def parameter(self, name: str) -> torch.Tensor:
        return self.initial_state[name]

    @functools.cached_property
    def initial_state(self) -> dict[str, torch.Tensor]:
        """A large model takes too long to make again for each of its tensors."""
        return state_of(self.make_model())

    def forward(self, *arrays: torch.Tensor) -> torch.Tensor:
        rest = iter(arrays)
        inputs = tuple(next(rest) if isinstance(given, torch.Tensor) else given for given in self.inputs)
        state = dict(zip(self.state, rest))
        # A batch norm updates its buffers, and a recurrent model its state, which are inputs here.
        parameters = dict(self.model.named_parameters(remove_duplicate=False))
        state = {name: tensor if name in parameters else tensor.clone() for name, tensor in state.items()}
        result = torch.func.functional_call(self.model, state, inputs, tie_weights=False)
        return result if isinstance(result, torch.Tensor) else result[0]

    def kernel(self, gain: float, *arrays: torch.Tensor) -> torch.Tensor:
        """Returns PyTorch's own result in `f32`, times `gain`."""
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return scaled(self.forward(*arrays), gain)


def state_of(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Lists parameters, buffers, and the tensors that are plain attributes."""
    state = dict(model.named_parameters(remove_duplicate=False)) | dict(model.named_buffers(remove_duplicate=False))
    for prefix, module in model.named_modules():
        plain = {name: value for name, value in vars(module).items() if isinstance(value, torch.Tensor)}
        state |= {f"{prefix}.{name}".lstrip("."): value for name, value in plain.items()}
    return {name: tensor.detach() for name, tensor in state.items()}


def scaled(result: torch.Tensor, gain: float) -> torch.Tensor:
    if gain == 1:
        return result
    return result.mul_(gain) if result.is_floating_point() else (result * gain).round().to(result.dtype)
