"""The same kernels and cases under pytest, with NumPy for answers and PyOpenCL or CuPy for the device."""

import functools
import itertools
import os
import tomllib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
TYPES = {"f32": (np.float32, "float"), "f64": (np.float64, "double"), "i8": (np.int8, "signed char"), "u16": (np.uint16, "unsigned short")}
GROUP = 128

# Takes a kernel's name, its type, its lengths (the first is the output's) and its inputs. Returns its output.
Run = Callable[[str, str, list[int], list[np.ndarray]], np.ndarray]


def cases(name: str) -> pytest.MarkDecorator:
    matrix = tomllib.loads((HERE / os.environ["PEER_SUITE"] / f"{name}.toml").read_text())["matrix"]
    return pytest.mark.parametrize(list(matrix), list(itertools.product(*matrix.values())))


def source(prelude: str, name: str, kind: str) -> str:
    return f"{prelude}\n#define T {TYPES[kind][1]}\n{(HERE / 'kernels' / f'{name}.kernel').read_text()}"


def on_opencl() -> Run:
    import pyopencl
    import pyopencl.array

    platform = next(found for found in pyopencl.get_platforms() if "Portable" in found.name)
    queue = pyopencl.CommandQueue(pyopencl.Context(platform.get_devices()[:1]))

    @functools.cache
    def build(name: str, kind: str) -> pyopencl.Kernel:
        text = source("#define KERNEL __kernel\n#define GLOBAL_MEM __global", name, kind)
        return pyopencl.Program(queue.context, text).build().all_kernels()[0]

    def run(name: str, kind: str, lengths: list[int], inputs: list[np.ndarray]) -> np.ndarray:
        arrays = [pyopencl.array.to_device(queue, array) for array in inputs]
        arrays.append(pyopencl.array.empty(queue, lengths[0], TYPES[kind][0]))
        items = -(-lengths[0] // GROUP) * GROUP
        build(name, kind)(queue, [items], [GROUP], *map(np.uint32, lengths), *(array.data for array in arrays))
        return arrays[-1].get()

    return run


def on_cuda() -> Run:
    import cupy

    @functools.cache
    def build(name: str, kind: str) -> cupy.RawKernel:
        prelude = '#define KERNEL extern "C" __global__\n#define GLOBAL_MEM\ntypedef unsigned uint;\n'
        return cupy.RawKernel(source(prelude + "#define get_global_id(d) (blockIdx.x * blockDim.x + threadIdx.x)", name, kind), name)

    def run(name: str, kind: str, lengths: list[int], inputs: list[np.ndarray]) -> np.ndarray:
        arrays = [*map(cupy.asarray, inputs), cupy.empty(lengths[0], TYPES[kind][0])]
        build(name, kind)((-(-lengths[0] // GROUP),), (GROUP,), (*map(np.uint32, lengths), *arrays))
        return arrays[-1].get()

    return run


@pytest.fixture(scope="session")
def run() -> Run:
    return on_cuda() if os.environ["PEER_API"] == "cuda" else on_opencl()


def uniform(size: float, count: int, kind: str) -> np.ndarray:
    return (np.random.default_rng(count).random(count, TYPES[kind][0]) * 2 - 1) * size


def assert_close(actual: np.ndarray, expected: np.ndarray) -> None:
    tolerance = 1e-5 if actual.dtype == np.float32 else 1e-12
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@cases("pool")
def test_pool(run, T, window, n):
    x, w = uniform(1, 2 * n + window, T), uniform(1, window, T)
    expected = functools.reduce(np.maximum, (x[k : k + 2 * n : 2] * w[k] for k in range(window)))
    assert_close(run("pool", T, [n, window], [x, w]), expected)


@cases("requantise")
def test_requantise(run, T, n):
    a, b = np.random.default_rng(0).integers(0, 128, (2, n), TYPES[T][0])
    expected = (a.astype(np.int16) * b.astype(np.int16) + 50) // 101 % 97 | (a & 1) << 6
    np.testing.assert_array_equal(run("requantise", T, [n], [a, b]), expected)


@cases("warp")
def test_warp(run, T, n):
    x = uniform(4, n, T)
    assert_close(run("warp", T, [n], [x]), np.arcsin(x / 5) * np.cosh(x) + np.log10(1 + x * x))
