"""Counts the evaluations that a search needs to come within 5% of the best time in a recorded space.

    replay.py SEARCH FILE…

Each file is a cache of Kernel Tuner's, as `.json.gz`. The search is the name of one of Kernel Tuner's strategies, or
the path of the program that `cargo build --example replay` makes, which has the search of `tune --budget`.
"""

import argparse
import gzip
import json
import random
import statistics
import subprocess
import warnings
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from kernel_tuner import util
from kernel_tuner.interface import Options, strategy_map
from kernel_tuner.runners.runner import Runner
from kernel_tuner.searchspace import Searchspace

NEAR = 1.05
MOST_EVALUATIONS = 500
# A strategy that stops by itself is started again, at most so many times.
MOST_STARTS = 200
ANY_GROUP_SIZE = 1 << 30


class Space:
    """A configuration that failed has no time. One that the restrictions leave out was not recorded."""

    def __init__(self, path: Path) -> None:
        recorded = json.loads(gzip.decompress(path.read_bytes()))
        self.axes: dict[str, list[Any]] = {name: recorded["tune_params"][name] for name in recorded["tune_params_keys"]}
        self.times: dict[tuple[Any, ...], float | None] = {}
        for row in recorded["cache"].values():
            has_time = isinstance(row["time"], float) and row["time"] < 1e19
            self.times[tuple(row[name] for name in self.axes)] = row["time"] if has_time else None
        self.goal = NEAR * min(time for time in self.times.values() if time is not None)


class Ended(BaseException):
    """No strategy catches it."""


class Replay(Runner):  # type: ignore[misc]
    """Answers a strategy from the record. A configuration counts only the first time that it is asked for."""

    def __init__(self, space: Space) -> None:
        super().__init__()
        self.space, self.dev = space, SimpleNamespace(max_threads=ANY_GROUP_SIZE)
        self.seen: set[tuple[Any, ...]] = set()

    def get_device_info(self) -> object:
        return self.dev

    def get_environment(self, options: Any) -> dict[str, str]:
        return {}

    def run(self, configurations: list[Any], options: Any) -> list[dict[str, Any]]:
        return [self.evaluate(tuple(configuration), options) for configuration in configurations]

    def evaluate(self, configuration: tuple[Any, ...], options: Any) -> dict[str, Any]:
        result = dict(zip(self.space.axes, configuration))
        if configuration not in self.space.times:
            return result | {"__error__": util.InvalidConfig()}
        options.budget.add_evaluations(configuration not in self.seen)
        self.seen.add(configuration)
        time = self.space.times[configuration]
        if len(self.seen) == MOST_EVALUATIONS or (time is not None and time <= self.space.goal):
            raise Ended
        return result | ({"__error__": util.RuntimeFailedConfig()} if time is None else {"time": time})


def by_kernel_tuner(strategy: str, space: Space, seeds: int) -> list[int]:
    def is_recorded(**configuration: Any) -> bool:
        return tuple(configuration[name] for name in space.axes) in space.times

    allowed = Searchspace(space.axes, is_recorded, ANY_GROUP_SIZE, framework="bruteforce")
    counts = []
    for seed in range(seeds):
        random.seed(seed)
        np.random.seed(seed)
        replay, count = Replay(space), MOST_EVALUATIONS
        try:
            for _ in range(MOST_STARTS):
                with suppress(util.StopCriterionReached):
                    strategy_map[strategy].tune(allowed, replay, default_options(space))
        except Ended:
            count = len(replay.seen)
        counts.append(count)
    return counts


def default_options(space: Space) -> Any:
    return Options(
        tune_params=space.axes,
        objective=["time"],
        objective_higher_is_better=[False],
        strategy_options=Options(max_fevals=MOST_EVALUATIONS),
        max_fevals=MOST_EVALUATIONS,
        budget=util.TuningBudget(None, MOST_EVALUATIONS),
        verbose=False,
    )


def by_devmatrix(program: str, space: Space, seeds: int, builders: int) -> list[int]:
    request = {"axes": list(space.axes.values()), "times": list(space.times.items()), "goal": space.goal}
    request |= {"seeds": seeds, "builders": builders, "most": MOST_EVALUATIONS}
    return list(json.loads(subprocess.check_output([program], input=json.dumps(request).encode())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("search")
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=21)
    parser.add_argument("--builders", type=int, default=1, help="how many configurations devmatrix builds at once")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    medians = []
    for path in args.files:
        if args.search in strategy_map:
            counts = by_kernel_tuner(args.search, Space(path), args.seeds)
        else:
            counts = by_devmatrix(args.search, Space(path), args.seeds, args.builders)
        medians.append(statistics.median(counts))
        print(f"{path.name}: median {medians[-1]} of {sorted(counts)}", flush=True)
    print(f"geometric mean of the medians: {statistics.geometric_mean(medians):.0f}")


if __name__ == "__main__":
    main()
