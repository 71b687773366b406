"""Imports PyTorch and Triton for the server, and finds out whether they can be used."""

from __future__ import annotations

import importlib
import importlib.util
import os
import re
import sys
from concurrent.futures import Executor, ThreadPoolExecutor

from .protocol import Failure, describe

OLDEST_TORCH = "2.9"
OLDEST_TRITON = "3.5"

# This is why a source that imports Triton is ignored. Other sources, and references, do without it.
triton_obstacle: str | None = None


def import_all() -> Failure | None:
    """Returns the reason why PyTorch cannot be used, if there is one."""
    global triton_obstacle
    if importlib.util.find_spec("torch") is None:
        return Failure(None, lacks("PyTorch"))
    try:
        with ThreadPoolExecutor(2) as beside:
            triton_obstacle = import_triton(beside)
            if triton_obstacle:
                hide("triton")
            version = importlib.import_module("torch").__version__
    except Exception as error:  # noqa: BLE001 - A broken installation may raise anything.
        return Failure("launch", f"{sys.executable} cannot import its libraries:\n{describe(error)}")
    obstacle = too_old("PyTorch", version, OLDEST_TORCH)
    return Failure(None, obstacle) if obstacle else None


def import_triton(beside: Executor) -> str | None:
    if importlib.util.find_spec("triton") is None:
        return lacks("Triton")
    is_interpreted = bool(os.environ.get("TRITON_INTERPRET"))
    if is_interpreted and importlib.util.find_spec("numpy") is None:
        return lacks("NumPy for Triton's interpreter")
    if obstacle := too_old("Triton", importlib.import_module("triton").__version__, OLDEST_TRITON):
        return obstacle
    if not is_interpreted:
        # Before its first launch Triton hashes its own library, which is hundreds of megabytes.
        beside.submit(lambda: importlib.import_module("triton.runtime.cache").triton_key())
        # It also builds and loads a module in C, which opens no GPU.
        beside.submit(lambda: importlib.import_module("triton.backends.nvidia.driver").CudaUtils())
    return None


def hide(package: str) -> None:
    """Has each import of the package fail as if it were not installed."""
    for name in [name for name in sys.modules if name.startswith(f"{package}.")]:
        del sys.modules[name]
    sys.modules[package] = None  # type: ignore[assignment]


def lacks(library: str) -> str:
    return f"it needs {library}, which {sys.executable} lacks; see --python"


def too_old(library: str, version: str, oldest: str) -> str | None:
    if release(version) >= release(oldest):
        return None
    return f"it needs {library} {oldest} or later, and {sys.executable} has {version}"


def release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]
