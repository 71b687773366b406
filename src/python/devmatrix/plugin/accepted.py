"""The file of accepted excesses. For each test it has a scale for some comparisons, by their numbers from 1."""

from __future__ import annotations

import json
import math
from pathlib import Path

import pytest

Accepted = dict[str, dict[str, float]]


def path_of(config: pytest.Config) -> Path:
    return config.rootpath / config.getini("devmatrix_accepted")


def read(config: pytest.Config) -> Accepted:
    path = path_of(config)
    try:
        accepted = json.loads(path.read_text()) if path.exists() else {}
    except (OSError, ValueError) as error:
        raise pytest.UsageError(f"{path}: {error}") from None

    def is_scale(value: object) -> bool:
        return isinstance(value, (int, float)) and 0 < value < math.inf

    tests = accepted.values() if isinstance(accepted, dict) else [None]
    if not all(isinstance(scales, dict) and all(map(is_scale, scales.values())) for scales in tests):
        raise pytest.UsageError(f'{path}: this must give each test its scales, as in {{"test.py::test": {{"1": 2.5}}}}')
    return accepted


def write(config: pytest.Config, accepted: Accepted) -> None:
    """Each test has a line, so that a change is easy to review."""
    lines = [f"  {json.dumps(test)}: {json.dumps(scales)}" for test, scales in sorted(accepted.items()) if scales]
    path_of(config).parent.mkdir(parents=True, exist_ok=True)
    path_of(config).write_text("{\n" + ",\n".join(lines) + "\n}\n")
