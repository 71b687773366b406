"""Fills Triton's cache on every core, in an interpreter that runs no test.

Triton compiles a kernel for the arguments that it meets, which only the user's function knows. So each coming call is
made once on empty tensors, with compiling put off and launching left out. Whatever goes wrong here is left for the
test to find.
"""

from __future__ import annotations

import os
from contextlib import suppress
from types import ModuleType
from typing import Any

import torch

from . import autotune, compiling, memory
from .calls import Call
from .sources import Source

# The tests need the GPU's memory more, and several of these interpreters run at once.
MEMORY_SHARE = 1 / 16


def empty_tensor(array: dict[str, Any]) -> torch.Tensor:
    """It is aligned as the real one will be, since Triton specialises on that."""
    skipped = array["start"] % 256
    storage = torch.UntypedStorage(skipped + array["end"] - array["start"], device="cuda")[skipped:]
    return memory.tensor_in(storage, array)


def compile_all(
    gpu: int, source: dict[str, Any], launches: list[dict[str, Any]], processes: int
) -> list[autotune.Settings]:
    """Returns the configurations that autotuners offer."""
    nothing = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nothing, 1)
    os.dup2(nothing, 2)
    torch.cuda.set_per_process_memory_fraction(MEMORY_SHARE, memory.open_gpu(gpu))
    try:
        # A module may run kernels as it is imported, and check their results.
        module = Source(**source).enter()
    except Exception:  # noqa: BLE001 - Its tests report it.
        return []
    compiling.put_all_off()
    for launch in launches:
        # A launch may name a configuration. An empty one stands for all that are offered.
        rehearse(module, launch, launch.get("configuration", {}))
        if launch.get("configuration") == {}:
            for configuration in list(autotune.offered):
                rehearse(module, launch, configuration)
    torch.cuda.empty_cache()
    compiling.compile_pending(processes)
    return autotune.offered


def rehearse(module: ModuleType, launch: dict[str, Any], configuration: autotune.Settings) -> None:
    autotune.chosen = configuration
    with suppress(Exception):
        Call(module, launch, empty_tensor).run()
