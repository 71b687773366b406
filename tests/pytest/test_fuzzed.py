"""All of these pass under plain pytest. Each name starts with its verdict under `--devmatrix-fuzz`."""

import ctypes
import itertools
import os
import unittest

os.environ["TRITON_INTERPRET"] = "1"
import devmatrix
import pytest
import torch
import triton
import triton.language as tl
from fused import fused_gate, gate, inputs, written
from torch.testing import assert_close

SHAPES = pytest.mark.parametrize(("rows", "cols"), [(8, 64), (4, 128)])


def in_memory(x, extra=0):
    """Reads a tensor as a kernel does that ignores its strides. It may read past the end."""
    read = torch.zeros(x.numel() + extra)
    ctypes.memmove(read.data_ptr(), x.data_ptr(), read.nbytes)
    return read


@SHAPES
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_passed_with_a_tolerance_for_its_own_scale(rows, cols, dtype):
    x, y = (torch.randn(rows, cols).to(dtype) for _ in range(2))
    assert_close(fused_gate(x, y).sum(-1), gate(x, y).flip(-1).sum(-1), atol=0.3 if x.itemsize == 2 else 1e-4, rtol=0)
    assert not torch.allclose(x, x + 1e6)


@pytest.mark.parametrize(("cols", "mode"), [(64, 1)])
def test_passed_with_preconditions(cols, mode):
    x = torch.randn(cols)
    if cols % 2:
        raise ValueError("the length must be even")
    assert_close(written(x.reshape(-1, 2).sum(1) * mode), x[::2] + x[1::2])


@pytest.mark.parametrize("starts", [[0, 5, 40]])
def test_passed_with_offsets(starts):
    x = torch.randn(starts[-1])
    assert_close(written(torch.cat([x[start:end] for start, end in itertools.pairwise(starts)])), x)


def test_passed_with_data_that_is_drawn_twice():
    torch.manual_seed(1)
    first = torch.randn(30, 20)
    torch.manual_seed(1)
    second = torch.randn(30, 20)
    assert_close(written(first.tanh()), second.tanh())


def test_ignored_with_nothing_to_vary():
    pass


@SHAPES
def test_mismatch_in_a_tail(rows, cols):
    x = torch.randn(rows, cols)
    assert torch.allclose(written(x[:, : cols // 4 * 4].sum(1)), x.sum(1), atol=1e-4)


@pytest.mark.parametrize("shape", [(4, 16)])
def test_out_of_bounds(shape):
    x = torch.randn(shape)
    assert_close(written(x, -x.numel() % 8), x)


def test_mismatch_of_large_values():
    x = torch.randn(8, 64)
    assert_close(written(x.exp() / x.exp().sum(1, keepdim=True)), x.softmax(1))


def test_mismatch_of_strides():
    x = torch.randn(2, 64, requires_grad=True)
    assert_close(written(in_memory(x.clone()).view(x.shape)), x)


def test_mismatch_of_a_read_past_the_end(pytestconfig):
    x = torch.randn(2, 64).contiguous()
    read = in_memory(x, 1 if pytestconfig.option.devmatrix_fuzz_cases else 0)
    assert_close(written(read[:128] + 0 * read[-1]), x.flatten())


@pytest.mark.parametrize("count", [64])
def test_mismatch_by_check(count):
    devmatrix.check(lambda x: x[:64].sum(), torch.sum, torch.randn(count))


@pytest.mark.parametrize("count", [64])
def test_crash_at_one_size(count):
    torch.randn(count)
    if count == 65_536:
        ctypes.string_at(0)


@triton.autotune([triton.Config({"N": n}) for n in (8, 4)], key=[], do_bench=lambda *args, **options: [0.0])
@triton.jit
def eight(x, y, N: tl.constexpr):
    tl.store(y + tl.arange(0, N), tl.load(x + tl.arange(0, N)))


@triton.autotune([triton.Config({"N": 8}, num_warps=n) for n in (1, 2)], key=[], do_bench=eight._do_bench)
@triton.jit
def doubling(x, N: tl.constexpr):
    tl.store(x + tl.arange(0, N), 2 * tl.load(x + tl.arange(0, N)))


@triton.jit
def nothing(x):
    pass


def test_unwritten_in_one_configuration():
    x, y = torch.randn(8).contiguous(), torch.empty(8)
    eight[(1,)](x, y)
    assert_close(y, x)


def test_mismatch_in_a_search():
    x = torch.randn(8).contiguous()
    expected = 2 * x
    doubling[(1,)](x)
    assert_close(x, expected)


@pytest.mark.parametrize("rows", [1])
def test_launch_past_the_limit(rows):
    nothing[(1, rows)](torch.zeros(rows))


class TestCase(unittest.TestCase):
    def test_passed(self):
        x, y = inputs()
        assert_close(fused_gate(x, y), gate(x, y), atol=0.1, rtol=0.1)
