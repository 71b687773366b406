"""The kernels and cases of `real/`, checked as a PyTorch user would check them."""

import functools
import shutil
import tomllib
from pathlib import Path

import cupy
import numpy as np
import pytest
import torch
from torch.nn import functional

HERE = Path(__file__).parent


def cases(name, axis):
    return pytest.mark.parametrize(axis, tomllib.loads((HERE / f"real/{name}.toml").read_text())["matrix"][axis])


@functools.cache
def kernel(name):
    headers = Path(shutil.which("nvcc") or "nvcc").resolve().parents[1] / "include"
    return cupy.RawKernel((HERE / f"kernels/{name}.cu").read_text(), name, options=(f"-I{headers}",))


def launch(name, groups, threads, sizes, *tensors):
    kernel(name)(groups, (threads,), (*map(np.int32, sizes), *(np.uint64(tensor.data_ptr()) for tensor in tensors)))


def normal(*shape, deviation=1.0, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="cuda").normal_(0, deviation)


def check(actual, expected):
    torch.testing.assert_close(actual.float(), expected, rtol=1e-2, atol=1e-2)


@cases("convolution", "batch,channels,size")
def test_convolution(batch, channels, size):
    x = normal(batch, channels, size, size, dtype=torch.float16)
    w = normal(channels, channels, 3, 3, deviation=0.05, dtype=torch.float16)
    y = torch.empty_like(x)
    launch("convolution", ((size * size + 63) // 64, channels, batch), 64, (channels, size), x, w, y)
    check(y, functional.conv2d(x.float(), w.float(), padding=1))


@cases("batched", "batch,n,k")
def test_batched(batch, n, k):
    a, b = normal(batch, n, k), normal(batch, k, n)
    c = a.new_empty(batch, n, n)
    launch("batched", (n // 256, n, batch), 256, (n, k), a, b, c)
    check(c, a.float() @ b.float())


@cases("linear", "tokens,width,wide")
def test_linear(tokens, width, wide):
    x, w, bias = normal(tokens, width), normal(width, wide, deviation=0.02), normal(wide, deviation=0.1)
    y = x.new_empty(tokens, wide)
    launch("linear", (wide // 256, tokens), 256, (width, wide), x, w, bias, y)
    check(y, functional.gelu(x.float() @ w.float() + bias.float()))


@cases("loss", "tokens")
@cases("loss", "classes")
def test_loss(tokens, classes):
    logits = normal(tokens, classes, deviation=2)
    label = torch.randint(classes, (tokens,), dtype=torch.int32, device="cuda")
    loss = torch.empty(tokens, device="cuda")
    launch("loss", (tokens,), 32, (classes,), logits, label, loss)
    check(loss, functional.cross_entropy(logits.float(), label.long(), reduction="none"))
