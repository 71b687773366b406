"""Converts KernelBench's problems to specs, one for each. See `docs/library.md`."""

from __future__ import annotations

import argparse
import ast
import json
import re
import shutil
import warnings
from itertools import combinations
from pathlib import Path
from typing import Any

import torch
from adapter import Problem

TYPES = {torch.float32: "f32", torch.int64: "i64", torch.bool: "bool"}
ENDING = """

from adapter import Problem

problem = Problem(lambda: Model(*get_init_inputs()), get_inputs)
kernel = problem.kernel
"""
# Smaller numbers are mostly the sizes of windows and groups, which are left as they are.
SMALLEST_HALVED = 8
# Where a model's own tensors are too large, its inputs keep this share of the limit. A batch norm of a few numbers
# would make chaos of any rounding.
LEAST_INPUT_SHARE = 1 / 8


def load(source: str) -> Problem:
    names: dict[str, Any] = {}
    exec(source + ENDING, names)  # noqa: S102
    return names["problem"]


def arrays_of(problem: Problem) -> dict[str, tuple[torch.Tensor, str]]:
    """Gives each array that the model reads a name, its type and shape, and the expression that makes it."""
    arrays = {}
    for position, given in enumerate(problem.inputs):
        if isinstance(given, torch.Tensor):
            arrays[f"x{position}"] = (given, f"problem.input({position})")
    for name, tensor in problem.state.items():
        arrays[name.replace(".", "_")] = (tensor, f"problem.parameter({name!r})")
    return arrays


def result_of(problem: Problem) -> torch.Tensor:
    return problem.forward(*(tensor for tensor, _ in arrays_of(problem).values()))


def elements(problem: Problem) -> int:
    return result_of(problem).numel() + sum(tensor.numel() for tensor, _ in arrays_of(problem).values())


def shrunk(source: str, most_elements: int) -> tuple[str, int]:
    """Halves the largest of the problem's sizes while it has too many elements and still runs. Also counts those."""
    tree = ast.parse(source)
    assigned = [node for line in tree.body if isinstance(line, ast.Assign) for node in ast.walk(line)]
    sizes: list[Any] = [node for node in assigned if isinstance(node, ast.Constant) and type(node.value) is int]
    usable = None
    while (count := elements(problem := load(ast.unparse(tree)))) > most_elements:
        inputs = sum(given.numel() for given in problem.inputs if isinstance(given, torch.Tensor))
        if usable is None or inputs >= LEAST_INPUT_SHARE * most_elements:
            usable = ast.unparse(tree), count
        candidates = sorted({node.value for node in sizes if node.value >= SMALLEST_HALVED}, reverse=True)
        # Two sizes may have to change together, as where a norm's length must match a convolution's result.
        choices = [*combinations(candidates, 1), *combinations(candidates, 2)]
        if not any(halve(tree, [node for node in sizes if node.value in choice]) for choice in choices):
            return usable
    return ast.unparse(tree), count


def halve(tree: ast.Module, sizes: list[Any]) -> bool:
    """Leaves the sizes as they were, and returns false, if the problem does not run with them halved."""
    before = [node.value for node in sizes]
    for node in sizes:
        node.value //= 2
    try:
        if result_of(load(ast.unparse(tree))).numel() > 0:
            return True
    except (RuntimeError, ValueError, AssertionError, IndexError, ZeroDivisionError):
        pass
    for node, size in zip(sizes, before):
        node.value = size
    return False


def spec(problem: Problem, file: str, gains: list[float]) -> str:
    def array(name: str, like: torch.Tensor, key: str, expression: str) -> str:
        contents = f"{{ torch = {json.dumps(expression)}, file = {json.dumps(file)} }}"
        return f'{name} = {{ type = "{TYPES[like.dtype]}", shape = {list(like.shape)}, {key} = {contents} }}'

    arrays = arrays_of(problem)
    names = ", ".join(arrays)
    lines = ["[matrix]", f"gain = {gains}", "", "[arrays]"]
    lines += [array(name, like, "init", expression) for name, (like, expression) in arrays.items()]
    lines += [array("y", result_of(problem), "expect", f"problem.forward({names})"), ""]
    lines += ["[kernel]", f"file = {json.dumps(file)}", "", "[[launch]]", f'call = "y = kernel(gain, {names})"', ""]
    return "\n".join(lines)


def convert(path: Path, out: Path, gains: list[float], most_elements: int | None) -> None:
    source = path.read_text("utf-8-sig")
    if most_elements:
        source, count = shrunk(source, most_elements)
        if count > most_elements:
            print(f"cannot shrink {path} to {most_elements:,} elements; it has {count:,}")
    number, _, title = path.stem.partition("_")
    name = "-".join([number.zfill(3), *re.findall(r"[a-z0-9]+", title.lower())])
    file = f"problem_{number}.py"
    text = spec(load(source), file, gains)
    out.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).with_name("adapter.py"), out)
    (out / file).write_text(source + ENDING)
    (out / f"{name}.toml").write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder to write specs to")
    parser.add_argument("levels", type=Path, nargs="+", help="folders of problems, such as KernelBench/level1")
    parser.add_argument("--gains", type=float, nargs="+", default=[1.0], help="a case for each factor on the result")
    parser.add_argument("--shrink", type=int, metavar="ELEMENTS", help="halve sizes until the arrays are this small")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    count = 0
    for path in (path for level in options.levels for path in sorted(level.glob("*.py"))):
        try:
            convert(path, options.out / path.parent.name, options.gains, options.shrink)
            count += 1
        except Exception as error:  # noqa: BLE001 - A problem may raise anything.
            print(f"cannot convert {path}: {type(error).__name__}: {error}")
    print(f"wrote {count} specs to {options.out}")
    raise SystemExit(0 if count else 2)


if __name__ == "__main__":
    main()
