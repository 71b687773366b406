"""Watches Triton's launches, and shortens its search among configurations. It is imported only if the suite uses Triton."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any

import triton
from torch.utils._python_dispatch import _disable_current_modes
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from .origins import Origins

MULTIPLIES_IN_TF32 = re.compile(r"inputPrecision = tf32 : tensor<[\dx]+xf32>")
DRAWS_NUMBERS = re.compile(r"\btl\.(rand|philox)")

# This is told of each launch.
origins: Origins | None = None
run, check_disk_cache = JITFunction.run, Autotuner.check_disk_cache
# The interpreter needs NumPy, which a GPU's kernels do not.
if is_interpreted := triton.knobs.runtime.interpret:
    from triton.runtime.interpreter import InterpretedFunction

    interpret = InterpretedFunction.run


def run_watched(function: Any, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    kernel = run(function, *args, **kwargs)
    if origins and hasattr(kernel, "asm") and not kwargs.get("warmup"):
        if not hasattr(kernel, "devmatrix_uses_tf32"):
            kernel.devmatrix_uses_tf32 = bool(MULTIPLIES_IN_TF32.search(kernel.asm.get("ttir", "")))
        origins.uses_tf32 |= kernel.devmatrix_uses_tf32
        origins.launch([*args, *kwargs.values()], bool(DRAWS_NUMBERS.search(function.src)))
    return kernel


def interpret_watched(function: Any, *args: Any, **kwargs: Any) -> None:
    __tracebackhide__ = True
    # The interpreter's own copies are none of the test's work.
    with _disable_current_modes():
        interpret(function, *args, **kwargs)
    if origins and not kwargs.get("warmup"):
        origins.launch([*args, *kwargs.values()], bool(DRAWS_NUMBERS.search(inspect.getsource(function.fn))))


def launch_once(launch: Callable[[], None], quantiles: Any) -> list[float]:
    """All configurations tie, so the first that fits is kept, and a verdict is the same on every run."""
    launch()
    return [0.0] * len(quantiles)


def check_own_disk_cache(tuner: Any, key: Any, *args: Any) -> Any:
    """Those ties must not be taken for times by other programs."""
    own = (*key, "devmatrix")

    def search() -> None:
        args[-1]()
        tuner.cache[own] = tuner.cache[key]

    was_stored = check_disk_cache(tuner, own, *args[:-1], search)
    tuner.cache[key] = tuner.cache.pop(own)
    return was_stored


def install(stores_choices: bool = True) -> None:
    JITFunction.run = run_watched
    if is_interpreted:
        InterpretedFunction.run = interpret_watched
    Autotuner.do_bench = property(lambda tuner: launch_once, lambda tuner, ignored: None)
    Autotuner.check_disk_cache = (
        check_own_disk_cache if stores_choices else lambda tuner, key, configs, search: search()
    )
