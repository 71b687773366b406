"""The cases of the specs in the folder `$SUITE`, checked as a PyTorch user would check them."""

import itertools
import os
import tomllib
from pathlib import Path
from typing import Any

import operators
import pytest
import torch
from torch.nn import functional

TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def cases(name: str) -> Any:
    matrix = tomllib.loads((Path(os.environ["SUITE"]) / f"{name}.toml").read_text())["matrix"]
    axes = [[value if isinstance(value, list) else [value] for value in values] for values in matrix.values()]
    return pytest.mark.parametrize(",".join(matrix), [[*itertools.chain(*case)] for case in itertools.product(*axes)])


def normal(name: str, *shape: int, deviation: float = 1.0) -> torch.Tensor:
    return torch.empty(shape, dtype=TYPES[name], device="cuda").normal_(0, deviation)


def check(actual: torch.Tensor, expected: torch.Tensor) -> None:
    torch.testing.assert_close(actual.float(), expected, rtol=1e-2, atol=1e-2)


@cases("softmax")
def test_softmax(T: str, rows: int, cols: int) -> None:
    x = normal(T, rows, cols, deviation=2)
    check(operators.softmax(x), functional.softmax(x.float(), -1))


@cases("rms-norm")
def test_rms_norm(T: str, rows: int, cols: int) -> None:
    x, weight = normal(T, rows, cols), normal(T, cols)
    check(operators.rms_norm(x, weight, 1e-5), functional.rms_norm(x.float(), [cols], weight.float(), 1e-5))


@cases("swiglu")
def test_swiglu(T: str, rows: int, cols: int) -> None:
    gate, up = normal(T, rows, cols), normal(T, rows, cols)
    check(operators.swiglu(gate, up), functional.silu(gate.float()) * up.float())


@cases("matmul")
def test_matmul(T: str, m: int, n: int, k: int) -> None:
    a, b = normal(T, m, k), normal(T, k, n)
    check(operators.matmul(a, b), a.float() @ b.float())
