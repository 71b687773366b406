"""The same shaders and cases under pytest, with NumPy for answers and wgpu-py for the device."""

import functools
import itertools
import os
import tomllib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
import wgpu

HERE = Path(__file__).parent

# Takes a shader's name, its counts of groups, the words of its uniform block, its input, and an array like its output.
Run = Callable[[str, list[int], list[int], np.ndarray, np.ndarray], np.ndarray]


def cases(name: str) -> pytest.MarkDecorator:
    matrix = tomllib.loads((HERE / os.environ["PEER_SUITE"] / f"{name}.toml").read_text())["matrix"]
    return pytest.mark.parametrize(list(matrix), list(itertools.product(*matrix.values())))


@pytest.fixture(scope="session")
def run() -> Run:
    adapters = wgpu.gpu.enumerate_adapters_sync()
    device = next(found for found in adapters if found.info["backend_type"] == "Vulkan").request_device_sync()

    @functools.cache
    def build(name: str) -> wgpu.GPUComputePipeline:
        module = device.create_shader_module(code=(HERE / "kernels" / f"{name}.wgsl").read_text())
        return device.create_compute_pipeline(layout="auto", compute={"module": module, "entry_point": "main"})

    def launch(name: str, groups: list[int], words: list[int], x: np.ndarray, like: np.ndarray) -> np.ndarray:
        uniform = device.create_buffer_with_data(data=np.array(words, np.uint32), usage="UNIFORM")
        source = device.create_buffer_with_data(data=x, usage="STORAGE")
        output = device.create_buffer(size=like.nbytes, usage="STORAGE|COPY_SRC")
        entries = [{"binding": at, "resource": {"buffer": one}} for at, one in enumerate([uniform, source, output])]
        encoder = device.create_command_encoder()
        work = encoder.begin_compute_pass()
        work.set_pipeline(build(name))
        work.set_bind_group(0, device.create_bind_group(layout=build(name).get_bind_group_layout(0), entries=entries))
        work.dispatch_workgroups(*groups)
        work.end()
        device.queue.submit([encoder.finish()])
        return np.frombuffer(device.queue.read_buffer(output), like.dtype).reshape(like.shape)

    return launch


def uniform(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).random(shape, np.float32) * 2 - 1


@cases("blur")
def test_blur(run: Run, rows: int, cols: int) -> None:
    x = uniform(rows + 2, cols + 2)
    expected = 0.5 * x[1:-1, 1:-1] + 0.125 * (x[1:-1, :-2] + x[1:-1, 2:] + x[:-2, 1:-1] + x[2:, 1:-1])
    actual = run("blur", [-(-cols // 16), -(-rows // 8)], [rows, cols], x, expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


@cases("normalise")
def test_normalise(run: Run, rows: int, cols: int) -> None:
    x = uniform(rows, cols)
    expected = x / np.sqrt(1e-6 + (x * x).sum(-1, keepdims=True))
    np.testing.assert_allclose(run("normalise", [rows], [cols], x, expected), expected, rtol=1e-5, atol=1e-5)


@cases("scramble")
def test_scramble(run: Run, shift: int, n: int) -> None:
    x = np.random.default_rng(0).integers(0, 65536, n, np.uint32)
    expected = (x ^ (x >> shift)) * np.uint32(40503) % 65521
    np.testing.assert_array_equal(run("scramble", [-(-n // 256)], [n, shift], x, expected), expected)
