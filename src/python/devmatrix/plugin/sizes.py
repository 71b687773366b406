"""Finds the integers among a test's parameters, by name, and sets them."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any

import pytest


def parameters_of(item: pytest.Item) -> dict[str, Any]:
    """Returns the dictionary from which the test's next run takes its parameters."""
    return getattr(getattr(item, "callspec", None), "params", {})


def is_size(value: object) -> bool:
    return type(value) is int and 0 <= value < 1 << 40


def are_offsets(values: list[int]) -> bool:
    """Such a list has the starts of sequences, and must keep its order."""
    return len(values) > 1 and values[0] == 0 < values[-1] and values == sorted(values)


def sizes_in(name: str, value: Any) -> dict[str, int]:
    if is_size(value):
        return {name: value}
    if type(value) not in (list, tuple) or not all(map(is_size, value)):
        return {}
    if are_offsets(list(value)):
        return {f"{name}[{at + 1}] - {name}[{at}]": end - start for at, (start, end) in enumerate(pairwise(value))}
    return {f"{name}[{at}]": size for at, size in enumerate(value)}


def sizes_of(item: pytest.Item) -> dict[str, int]:
    return {own: size for parameter in parameters_of(item).items() for own, size in sizes_in(*parameter).items()}


def resized(name: str, value: Any, sizes: Mapping[str, int]) -> Any:
    new = [sizes.get(*own) for own in sizes_in(name, value).items()]
    if not new:
        return value
    if is_size(value):
        return new[0]
    return type(value)(accumulate(new, initial=0) if are_offsets(list(value)) else new)
