"""Scores KernelBench's own check, `allclose` at 1e-4, on PyTorch's result and on that result times a gain."""

from __future__ import annotations

import argparse
import runpy
from pathlib import Path

import torch
from adapter import scaled

TOLERANCE = 1e-4
# Comparing a part at a time needs far less memory.
PART = 1 << 26


def passes(reference: torch.Tensor, gain: float) -> bool:
    parts = reference.flatten().split(PART)
    return all(torch.allclose(part, scaled(part.clone(), gain), atol=TOLERANCE, rtol=TOLERANCE) for part in parts)


def verdicts(path: Path, gains: list[float]) -> list[bool]:
    problem = runpy.run_path(str(path))
    torch.manual_seed(42)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"), torch.no_grad():
        reference = problem["Model"](*problem["get_init_inputs"]())(*problem["get_inputs"]())
    return [passes(reference, gain) for gain in gains]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path, nargs="+", help="files of problems, such as KernelBench/level1/*.py")
    parser.add_argument("--gains", type=float, nargs="+", default=[1.0, 1.001])
    options = parser.parse_args()
    rows = []
    for path in options.problems:
        rows.append(verdicts(path, options.gains))
        print(path.stem, *("passes" if verdict else "fails" for verdict in rows[-1]), flush=True)
        torch.cuda.empty_cache()
    for gain, column in zip(options.gains, zip(*rows)):
        print(f"with a gain of {gain}, {sum(column)} of {len(column)} pass")


if __name__ == "__main__":
    main()
