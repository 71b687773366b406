"""What an operator's kernel and its reference do alike: name their results, and run the backward pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import handle_torch_function, has_torch_function

IGNORED = "_"


def named_results(returned: Any, names: Sequence[str]) -> list[Any]:
    """Returns a value for each name, and `None` for those that are ignored. A function may leave all of those out."""
    values = list(returned) if isinstance(returned, (tuple, list)) else [returned]
    if len(values) == len(names):
        return [None if name == IGNORED else value for name, value in zip(names, values)]
    if len(values) != sum(name != IGNORED for name in names):
        raise ValueError(f"returned {len(values)} values, and the call names {len(names)}")
    return [None if name == IGNORED else values.pop(0) for name in names]


def upstream(shape: Sequence[int], dtype: torch.dtype, device: torch.device, seed: int, position: int) -> torch.Tensor:
    """Returns the random gradient of one result. It is the same in any process."""
    generator = torch.Generator(device).manual_seed((seed + position) % (1 << 63))
    drawn = torch.randn(shape, generator=generator, device=device, dtype=dtype if dtype.itemsize > 2 else torch.float32)
    return drawn.to(dtype)


def gradients(
    results: Sequence[Any], upstreams: dict[int, torch.Tensor], leaves: Sequence[torch.Tensor]
) -> list[torch.Tensor]:
    """`upstreams` go by the positions of their results. A leaf that no result depends on has a gradient of zeros."""
    used = [at for at in upstreams if results[at].requires_grad]
    found = grad(tuple(results[at] for at in used), tuple(leaves), tuple(upstreams[at] for at in used)) if used else ()
    return [found[at] if found and found[at] is not None else torch.zeros_like(leaf) for at, leaf in enumerate(leaves)]


def grad(outputs: tuple[torch.Tensor, ...], inputs: tuple[torch.Tensor, ...], given: tuple[torch.Tensor, ...]) -> Any:
    """`torch.autograd.grad` would first import SymPy, which takes longer than most tests."""
    if has_torch_function(outputs):
        return handle_torch_function(grad, outputs, outputs, inputs, given)
    return torch.autograd._engine_run_backward(outputs, given, False, False, inputs, True, accumulate_grad=False)
