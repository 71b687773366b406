"""Scores KernelBench's own check, `allclose` at 1e-4, on PyTorch's result and on that result times a gain."""

from __future__ import annotations

import argparse
import runpy
from collections import Counter
from pathlib import Path

import torch
from adapter import scaled

TOLERANCE = 1e-4
# Comparing a part at a time needs far less memory.
PART = 1 << 26


def passes(reference: torch.Tensor, result: torch.Tensor, gain: float) -> bool:
    parts = zip(reference.flatten().split(PART), result.flatten().split(PART))
    return all(torch.allclose(one, scaled(other.clone(), gain), TOLERANCE, TOLERANCE) for one, other in parts)


def verdicts(path: Path, gains: list[float]) -> dict[str, bool]:
    """KernelBench leaves cuDNN free to use TF32 in its reference, so that is tried both ways."""
    problem = runpy.run_path(str(path))
    found: dict[str, bool] = {}
    torch.manual_seed(42)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"), torch.no_grad():
        model, inputs = problem["Model"](*problem["get_init_inputs"]()), problem["get_inputs"]()

        def run(allow_tf32: bool) -> torch.Tensor:
            torch.manual_seed(42)
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=allow_tf32):
                return model(*inputs)

        result = run(allow_tf32=False)
        for name, allow_tf32 in [("tf32", True), ("f32", False)]:
            reference = run(allow_tf32)
            found |= {f"reference={name},gain={gain}": passes(reference, result, gain) for gain in gains}
            del reference
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path, nargs="+", help="files of problems, such as KernelBench/level1/*.py")
    parser.add_argument("--gains", type=float, nargs="+", default=[1.0, 1.001])
    options = parser.parse_args()
    passed: Counter[str] = Counter()
    for path in options.problems:
        found = verdicts(path, options.gains)
        passed.update({case: int(verdict) for case, verdict in found.items()})
        print(path.stem, "passes", *(case for case in found if found[case]), flush=True)
        torch.cuda.empty_cache()
    for case, count in passed.items():
        print(f"{case}: {count} of {len(options.problems)} pass")


if __name__ == "__main__":
    main()
