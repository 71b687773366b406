"""Has `@triton.autotune` run one configuration, and not whichever is fastest at the moment.

So a verdict is the same on every run, and an array that is updated in place is updated once.
"""

from __future__ import annotations

from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources, PTXASError

from .protocol import Failure

Settings = dict[str, Any]
# Triton's own search passes over a configuration that raises one of these.
UNFIT = (OutOfResources, CompileTimeAssertionFailure, PTXASError)

# This is the configuration to run. A kernel that does not have it runs the first of its own that fits the device.
chosen: Settings = {}
# These are the configurations of the kernels that have been reached, where there is a choice.
offered: list[Settings] = []
# This says whether Triton's own search is to run, which calls a kernel many times.
searches = False
# With this, a kernel is launched as often as in a search, but with no other configuration to compile.
repeats = False
search = Autotuner.run


def settings_of(config: Any) -> Settings:
    plain = (bool, int, float, str)
    return {name: value if isinstance(value, plain) else str(value) for name, value in config.all_kwargs().items()}


def run_one(tuner: Autotuner, *args: Any, **kwargs: Any) -> Any:
    if searches:
        tuner.cache.clear()
        return search(tuner, *args, **kwargs)
    candidates = tuner.configs
    if len(candidates) > 1:
        tuner.nargs = dict(zip(tuner.arg_names, args))
        candidates = list(tuner.prune_configs(kwargs))
        offered.extend(settings for settings in map(settings_of, candidates) if settings not in offered)
    if chosen and chosen in map(settings_of, tuner.configs):
        return run_chosen(tuner, candidates, args, kwargs)
    for config in candidates[:-1]:
        try:
            return run_with(tuner, config, args, kwargs)
        except UNFIT:
            continue
    return run_with(tuner, candidates[-1], args, kwargs)


def run_chosen(tuner: Autotuner, candidates: list[Any], args: Any, kwargs: Any) -> Any:
    config = next((config for config in candidates if settings_of(config) == chosen), None)
    if config is None:
        raise Failure(None, "the kernel prunes this configuration")
    try:
        return run_with(tuner, config, args, kwargs)
    except UNFIT as error:
        raise Failure(None, f"this configuration does not fit: {error}") from error


def run_with(tuner: Autotuner, config: Any, args: Any, kwargs: Any) -> Any:
    configs, tuner.configs = tuner.configs, [config]
    if repeats and len(configs) > 1:
        tuner.configs = [config, config]
        tuner.cache.clear()
    try:
        return search(tuner, *args, **kwargs)
    finally:
        tuner.configs = configs


def install() -> None:
    Autotuner.run = run_one
