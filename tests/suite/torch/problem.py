"""A problem in the form of KernelBench's, with a parameter, buffers, a plain tensor, a dropout and an input that is a number."""

import torch
from torch import nn

batch, channels, side = 64, 4, 128


class Model(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(width, 6, 3), nn.BatchNorm2d(6), nn.Dropout(), nn.MaxPool2d(2))
        self.shift = torch.randn(6, 1, 1)

    def forward(self, image: torch.Tensor, gain: float) -> torch.Tensor:
        return gain * self.layers(image) + self.shift


def get_inputs() -> list[object]:
    return [torch.rand(batch, channels, side, side), 1.5]


def get_init_inputs() -> list[int]:
    return [channels]
