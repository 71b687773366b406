"""Triton compiles for a real GPU, but its driver is a mock, which launches nothing."""

import os
import time
from pathlib import Path
from unittest import mock

import pytest
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

driver = mock.Mock()
driver.get_current_target.return_value = GPUTarget("cuda", 80, 32)
driver.get_current_device.return_value = 0
driver.utils.get_device_properties.return_value = {"max_shared_mem": 1 << 16}
driver.utils.load_binary.return_value = (None, 1, 0, 0, 1024)
triton.runtime.driver.set_active(driver)
triton.runtime.driver._default = driver


def note_compile(src, cache_hit, **more):
    if not cache_hit:
        with open("compiled", "a") as notes:
            print(src.name, os.environ["FIRST_PROCESS"] == str(os.getpid()), file=notes)


os.environ.setdefault("FIRST_PROCESS", str(os.getpid()))
triton.knobs.compilation.listener = note_compile


@triton.jit
def first(y):
    tl.store(y, 1)


@triton.autotune([triton.Config({"N": n}) for n in (1, 2, 4)], key=[], cache_results=True)
@triton.jit
def tuned(y, N: tl.constexpr):
    tl.store(y + tl.arange(0, N), 1)


def test_passed_first():
    first[(1,)](torch.empty(4))


def test_passed_once_the_others_have_compiled():
    deadline = time.monotonic() + 200
    while os.environ["FIRST_PROCESS"] == str(os.getpid()) and Path("compiled").read_text().count("tuned") < 3:
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("again", [False, True])
def test_passed_tuned(again):
    tuned[(1,)](torch.empty(4))
    assert tuned.best_config.kwargs == {"N": 1}
