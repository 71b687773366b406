"""What the references and the kernels of the tests share."""

import torch
import torch.nn.functional as F


def sinkhorn(x: torch.Tensor, steps: int) -> torch.Tensor:
    x = x.exp()
    for _ in range(steps):
        x = F.normalize(F.normalize(x, 1, 1), 1, 0)
    return x


def recurrence(x: torch.Tensor) -> torch.Tensor:
    states, state = torch.empty_like(x), x.new_zeros(len(x))
    for step in range(x.shape[1]):
        state = state * x[:, step].sigmoid() + x[:, step]
        states[:, step] = state
    return states


def rotations(x: torch.Tensor, by_exp: bool = False) -> torch.Tensor:
    powers = torch.arange(x.shape[1]).float() / x.shape[1]
    rates = (powers * -9.210340372).exp() if by_exp else 1 / 10000**powers
    return torch.outer(64.0 * torch.arange(len(x)), rates)


def stored(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    cache = torch.empty(x.shape, dtype=dtype)
    for row in range(len(x)):
        cache[row] = x[row]
    return cache.float()


def normalised(x: torch.Tensor) -> torch.Tensor:
    return x.float() * (x.float().square().mean(-1, keepdim=True) + 1e-6).rsqrt()


def routed(x: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    """Each row goes to one of several experts, by its best score."""
    return torch.stack([row * x[best.item()].sigmoid() for row, best in zip(x, scores.argmax(1))])  # type: ignore[index]


def descended(x: torch.Tensor) -> torch.Tensor:
    x.requires_grad_().sin().sum().backward()
    assert x.grad is not None
    x.grad.neg_()
    x.grad.mul_(3)
    return x.detach() + x.grad
