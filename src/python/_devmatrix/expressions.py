"""Turns the text of `{ torch = "…" }` into a function of the spec's values."""

from __future__ import annotations

import ast
import linecache
from collections.abc import Sequence
from typing import Any

import torch

from .gradients import IGNORED, gradients, named_results
from .measuring import Unusable
from .protocol import blame
from .sources import Source

HEADING = "the PyTorch expression raised an exception"
FILE_NAME = "<expression>"


class Disagreement(Unusable):
    """The kernel has returned something of another shape than the reference."""


class Expression:
    """One such as `f(x)[0]` has two parts: a `call`, which other outputs may share, and what it picks from that."""

    def __init__(self, text: str, file: dict[str, Any] | None) -> None:
        text = text.strip()
        self.source = f"(\n{text}\n)" if "\n" in text else text
        self.globals = {"torch": torch, "F": torch.nn.functional}
        self.show_in_tracebacks()
        with blame("spec", HEADING):
            tree = compile(self.source, FILE_NAME, "eval", ast.PyCF_ONLY_AST, dont_inherit=True)
            if file:
                self.globals.update(vars(Source([{**file, "first_line": 1}], []).enter()))
        assert isinstance(tree, ast.Expression)
        self.names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        parent: Any = None
        inner = tree.body
        while isinstance(inner, ast.Attribute) or (isinstance(inner, ast.Subscript) and is_constant(inner.slice)):
            parent, inner = inner, inner.value
        self.call = ast.dump(inner)
        self.call_code = compile(ast.Expression(inner), FILE_NAME, "eval")
        result = ast.copy_location(ast.Name("result", ast.Load()), inner)
        if parent:
            parent.value = result
        self.pick_code = compile(tree if parent else ast.Expression(result), FILE_NAME, "eval")

    def show_in_tracebacks(self) -> None:
        linecache.cache[FILE_NAME] = (0, None, f"{self.source}\n".splitlines(keepends=True), FILE_NAME)

    def run_call(self, values: dict[str, Any]) -> Any:
        self.show_in_tracebacks()
        return eval(self.call_code, {**self.globals, **values})

    def pick(self, result: Any) -> Any:
        self.show_in_tracebacks()
        return eval(self.pick_code, {"result": result})


def is_constant(node: ast.expr) -> bool:
    return not any(isinstance(inner, ast.Name) for inner in ast.walk(node))


def as_tensor(result: Any) -> torch.Tensor:
    if isinstance(result, bool | int | float | complex):
        return torch.tensor(result, dtype=torch.float64 if isinstance(result, float) else None)
    if not isinstance(result, torch.Tensor):
        advice = "; pick one part, as in `…[0]`" if isinstance(result, tuple | list) else ""
        raise Unusable(f"the PyTorch expression must give a tensor, not {type(result).__name__}{advice}")
    return result


def evaluate(expressions: Sequence[Expression], values: dict[str, Any]) -> list[torch.Tensor]:
    """They all have the same call, which runs once."""
    result = expressions[0].run_call(values)
    return [as_tensor(expression.pick(result)) for expression in expressions]


def upstream_name(position: int) -> str:
    return f"upstream {position}"


def evaluate_operator(
    expression: Expression,
    shapes: list[tuple[str, list[int] | None]],
    leaves: list[str],
    values: dict[str, Any],
) -> list[torch.Tensor | None]:
    """Returns each result and then each gradient. `shapes` has each result's name, and its shape from the kernel."""
    inputs = [values[name].requires_grad_() for name in leaves]
    # A leaf itself could not be written in place.
    returned = expression.pick(expression.run_call(values | {name: values[name].clone() for name in leaves}))
    try:
        given = named_results(returned, [name for name, _ in shapes])
    except ValueError as error:
        raise Unusable(f"the reference {error}") from None
    results = [result if result is None else as_tensor(result) for result in given]
    for (name, shape), result in zip(shapes, results):
        if name != IGNORED and shape != (own := result if result is None else list(result.shape)):
            kernels, references = ("is `None`" if one is None else f"has the shape {one}" for one in (shape, own))
            raise Disagreement(f"the kernel's `{name}` {kernels}, but the reference's {references}")
    upstreams = {at: values[upstream_name(at)] for at in range(len(results)) if upstream_name(at) in values}
    return [*results, *gradients(results, upstreams, inputs)]
