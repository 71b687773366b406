"""All of these pass under plain pytest."""

import unittest
import weakref

import pytest
import torch
from fused import Cube, assert_near, fused_gate, gate, inputs, written
from torch import randn
from torch.testing import assert_close

LOOSE = {"atol": 0.1, "rtol": 0.1}
SHARED = inputs()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_passed_in_either_order(dtype):
    x, y = inputs(dtype)
    assert_close(fused_gate(x, y), gate(x, y), **LOOSE)
    assert torch.allclose(gate(x, y).float(), fused_gate(x, y).float(), **LOOSE)


def test_mismatch_by_assert_close():
    x, y = inputs()
    torch.testing.assert_close(fused_gate(x, y, 1.015), gate(x, y), **LOOSE)


def test_mismatch_by_allclose():
    x, y = randn(4000), randn(4000)
    assert torch.allclose(gate(x, y), fused_gate(x, y, 1.0001), **LOOSE)


def test_mismatch_by_a_named_function():
    x, y = inputs()
    assert_near("gated", gate(x, y), fused_gate(x, y, 1.015), 0.05)


def test_mismatch_within_a_collection():
    x, y = inputs()
    assert_close({"x": x, "z": fused_gate(x, y, 1.015)}, {"x": x, "z": gate(x, y)}, **LOOSE)


def test_mismatch_of_zeros():
    x, y = inputs()
    assert_close(fused_gate(x, y, 0.0), gate(x, y), atol=100, rtol=0)


def test_mismatch_of_a_noisy_kernel():
    x, y = inputs(torch.float32)
    assert_close(written(gate(x, y) + 1e3 - 1e3), gate(x, y), **LOOSE)


def test_passed_with_a_noisy_reference():
    x, y = inputs()
    assert_close(fused_gate(x, y), (gate(x + 4 - 4, y)), atol=0.5, rtol=0.1)


def compare_gradients(slope):
    x, dy = inputs()
    x.requires_grad_()
    assert_close(*(torch.autograd.grad(y, x, dy.clone()) for y in (Cube.apply(x, slope), x**3)), **LOOSE)


def test_passed_gradient():
    compare_gradients(3)


def test_mismatch_of_gradient():
    compare_gradients(3.05)


def test_out_of_bounds(pytestconfig):
    """With no bands, the write would corrupt the heap."""
    written(torch.ones(10), 2 if pytestconfig.option.devmatrix else 0)


def test_passed_poison(pytestconfig):
    assert torch.empty(5).isnan().all() or not pytestconfig.option.devmatrix


@pytest.fixture
def fresh():
    pair = inputs()
    yield pair
    pair.clear()


@pytest.fixture(scope="module")
def lasting():
    return torch.randn(40, 100).bfloat16()


def test_mismatch_with_fixtures_that_are_used_up(lasting, fresh, tmp_path, capsys):
    (tmp_path / "once").mkdir()
    x, y = fresh.pop(), fresh.pop()
    assert_close(fused_gate(x, y, 1.015), gate(x, y), **LOOSE)


@pytest.mark.parametrize(("x", "y"), [SHARED])
def test_mismatch_with_tensors_as_parameters(x, y):
    assert_close(fused_gate(x, y, 1.015), gate(x, y), **LOOSE)


def test_mismatch_with_data_that_is_drawn_twice():
    results = []
    for function in (gate, lambda x, y: gate(x, y) * 1.0001):
        torch.manual_seed(1)
        results.append(function(*inputs(torch.float32)).square().sum())
    assert_close(*results, **LOOSE)


def test_passed_comparisons_that_are_to_fail():
    x, y = inputs()
    assert not torch.allclose(x, y)
    with pytest.raises(AssertionError):
        assert_close(x, y)
    assert_close(fused_gate(x, y), gate(x, y), **LOOSE)


def test_passed_constants_and_statistics():
    x, y = torch.rand(10000), torch.rand(10000)
    assert_close(x.mean(), torch.tensor(0.5), **LOOSE)
    assert_close(x.mean(), y.mean(), **LOOSE)
    assert_close(torch.dropout(x, 0.1, True).mean(), x.mean(), **LOOSE)


def test_passed_gradcheck():
    torch.autograd.gradcheck(torch.sin, torch.randn(5, dtype=torch.float64, requires_grad=True))


def shaken(x: torch.Tensor) -> torch.Tensor:
    return x + torch.randn(3)


def test_passed_torchscript():
    assert torch.jit.script(shaken)(torch.ones(3)).shape == (3,)


runs: list[int] = []


def test_passed_once_only():
    runs.append(1)
    assert len(runs) == 1
    x, y = inputs()
    assert_close(fused_gate(x, y, 1.015), gate(x, y), **LOOSE)


held: list = []


def test_passed_when_memory_is_short():
    """This stands in for a GPU that has room for the test's own tensors, once, and no more."""
    assert all(tensor() is None for tensor in held)
    x, y = inputs()
    held.append(weakref.ref(x))
    if torch._C._len_torch_dispatch_stack():
        raise torch.OutOfMemoryError
    assert_close(fused_gate(x, y), gate(x, y), **LOOSE)


@pytest.mark.devmatrix(scale=4)
def test_passed_with_a_scale():
    x, y = inputs()
    assert_close(fused_gate(x, y, 1.015), gate(x, y), **LOOSE)


@pytest.mark.devmatrix(precision="bf16")
def test_passed_with_a_precision():
    x, y = inputs(torch.float32)
    assert_close(written((gate(x, y).view(torch.int32) + 0x8000 & -0x10000).view(torch.float32)), gate(x, y), **LOOSE)


@pytest.mark.xfail(strict=True)
def test_known():
    assert_close(*inputs())


class TestCase(unittest.TestCase):
    def setUp(self):
        self.x, self.y = inputs()

    def test_passed(self):
        assert_close(fused_gate(self.x, self.y), gate(self.x, self.y), **LOOSE)

    def test_mismatch(self):
        assert_close(fused_gate(self.x, self.y, 1.015), gate(self.x, self.y), **LOOSE)
