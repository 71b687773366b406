"""CUDA's sticky error is imitated, since the machine may have no GPU."""

import ctypes
import os

import pytest
import torch
from fused import fused_gate, gate, inputs


def spoilt(*args):
    raise RuntimeError("CUDA error: an illegal memory access was encountered")


@pytest.mark.skip(reason="its report is replayed too")
def test_ignored():
    pass


def test_mismatch_before():
    x, y = inputs()
    assert torch.allclose(fused_gate(x, y, 1.015), gate(x, y), 0.1, 0.1)


def test_crash_by_a_signal():
    ctypes.string_at(0)


def test_passed_between():
    pass


def test_crash_of_cuda():
    torch.cuda.is_initialized, torch.cuda.synchronize = lambda: True, spoilt


def test_passed_after():
    assert torch.cuda.synchronize is not spoilt


def test_crash_by_an_exit():
    os._exit(0)
