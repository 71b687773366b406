"""Declares the flags, the mark and the fixture. Nothing else happens until a run uses one, or has a spec."""

from __future__ import annotations

import json
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from .. import judge
from . import REHEARSAL, RUNNER, devices, specs, supervisor

if TYPE_CHECKING:
    import torch


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("devmatrix")
    group.addoption("--devmatrix", action="store_true", help="guard each test's tensors, and measure its tolerances")
    group.addoption("--devmatrix-accept", action="store_true", help="as --devmatrix, and accept today's excesses")
    group.addoption("--devmatrix-fuzz", metavar="TIME", help="vary the tests' sizes, values and layouts, for this long")
    group.addoption(
        "--devmatrix-fuzz-cases", metavar="N", type=int, help="as --devmatrix-fuzz, for N cases of each test"
    )
    group.addoption("--devmatrix-results", metavar="FILE", help="write results for `devmatrix report` and `compare`")
    devices.add_options(group)
    parser.addini("devmatrix_comparisons", "more functions that compare two tensors, as module.name", type="args")
    parser.addini("devmatrix_accepted", "the file of accepted excesses", default="devmatrix-accepted.json")
    parser.addini("devmatrix_fuzz_skip", "variations or families to leave out, one on each line", type="linelist")
    parser.addini("devmatrix_specs", "the folder of specs", default="specs")
    parser.addini("devmatrix_compile_ahead", "compile Triton's kernels in other processes", type="bool", default=True)


def sharpens(options: object) -> bool:
    return any(getattr(options, name, False) for name in ("devmatrix", "devmatrix_accept"))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    # A `conftest.py` may start CUDA, which no fork survives.
    if sharpens(early_config.known_args_namespace) and not {REHEARSAL, RUNNER} & os.environ.keys():
        supervisor.start(early_config)
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "devmatrix(precision=None, scale=1): loosens the bounds that devmatrix measures")
    register = config.pluginmanager.register
    if REHEARSAL in os.environ:
        from .rehearsal import Rehearser

        register(Rehearser(Path(os.environ.pop(REHEARSAL))))
        return
    if RUNNER in os.environ:
        from .cases import Cases

        register(Cases(config, *json.loads(os.environ.pop(RUNNER))))
        return
    if config.option.devmatrix_fuzz is not None or config.option.devmatrix_fuzz_cases is not None:
        from .fuzzing import Fuzzing

        register(Fuzzing(config, keeps_tests=sharpens(config.option)))
    if sharpens(config.option):
        from .sharpening import Sharpening
        from .summary import Summary

        register(Sharpening(config))
        register(supervisor.Recovery(config))
        if not hasattr(config, "workerinput"):
            register(Summary(config))
    if config.option.devmatrix_results:
        from .results import Recording, Results

        register(Recording())
        if not hasattr(config, "workerinput"):
            register(Results(config))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    return specs.collector(file_path, parent)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    mark = item.get_closest_marker("devmatrix")
    if mark is None:
        return (yield)
    if mark.args or not mark.kwargs.keys() <= {"precision", "scale"}:
        pytest.fail("the mark `devmatrix` takes only `precision=` and `scale=`", pytrace=False)
    with judge.tolerance(**mark.kwargs):
        return (yield)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "devmatrix_device" in metafunc.fixturenames:
        metafunc.parametrize("devmatrix_device", devices.parameters(metafunc.config), indirect=True)


@pytest.fixture
def devmatrix_device(request: pytest.FixtureRequest) -> Iterator[torch.device]:
    """Each selected target that PyTorch can use, as a `torch.device`. A GPU is made the current one."""
    import torch

    if not hasattr(request, "param"):
        pytest.fail("`devmatrix_device` must be an argument of a test function or of a fixture", pytrace=False)
    device = torch.device(request.param)
    with torch.cuda.device(device.index if device.type == "cuda" else -1):
        yield device
