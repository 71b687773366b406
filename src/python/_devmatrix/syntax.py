"""Gives Python's own syntax the meaning in Triton's interpreter that it has in Triton's compiler.

The interpreter leaves it to Python, for which a loop's counter is an `int` and a block of truth values is true.
"""

from __future__ import annotations

import ast
import builtins
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import ASTTransformer, FunctionRewriter, TensorHandle

# The interpreter copies its own globals into each kernel's module, so that is how a kernel finds this one.
OWN_NAME = "_devmatrix_syntax"


def call_of(function: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(OWN_NAME, ast.Load()), function, ast.Load()), list(args), [])


def name_of(function: ast.expr) -> str | None:
    return getattr(function, "id", None) or getattr(function, "attr", None)


class Transformer(ASTTransformer):  # type: ignore[misc]
    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.iter, ast.Call) and name_of(node.iter.func) == "range":
            node.iter.func = call_of("counters").func
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        # Some versions of Triton do not visit the value.
        node.value = self.visit(node.value)
        if isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple):
            node.value = call_of("tensors", node.value)
        return super().visit_Assign(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        no_parameters = ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])
        operands = [ast.Lambda(no_parameters, self.visit(value)) for value in node.values]
        return ast.copy_location(call_of("logical", ast.Constant(isinstance(node.op, ast.Or)), *operands), node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return ast.copy_location(call_of("negation", node.operand), node) if isinstance(node.op, ast.Not) else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id in ("min", "max"):
            node.func, node.args = call_of("extreme").func, [node.func, *node.args]
        return node


def counters(arg1: Any, arg2: Any = None, step: Any = None, *hints: Any, **named_hints: Any) -> Iterator[Any]:
    """Takes the arguments of `range` or of `tl.range`."""
    bounds = [*((0, arg1) if arg2 is None else (arg1, arg2)), 1 if step is None else step]
    semantic = interpreter.interpreter_semantic
    dtype = functools.reduce(semantic.integer_promote_impl, [semantic.to_tensor(bound).dtype for bound in bounds])
    stored = interpreter._get_np_dtype(dtype)
    for counter in range(*bounds):
        yield tl.tensor(TensorHandle(np.array([counter], dtype=stored), dtype), dtype)


def tensors(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(interpreter.interpreter_semantic.to_tensor(value, False) for value in values)


def logical(is_or: bool, *operands: Callable[[], Any]) -> Any:
    """Only a constant ends the evaluation early."""
    found = []
    for operand in operands:
        value = operand()
        if isinstance(value, tl.tensor):
            found.append(value)
        elif bool(value) == is_or:
            return value
    semantic = interpreter.interpreter_semantic
    return functools.reduce(semantic.logical_or if is_or else semantic.logical_and, found) if found else value


def negation(value: Any) -> Any:
    return value == 0 if isinstance(value, tl.tensor) else not value


def extreme(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if function in (builtins.min, builtins.max) and any(isinstance(arg, tl.tensor) for arg in args):
        return functools.reduce(functools.partial(tl.minimum if function is min else tl.maximum, **kwargs), args)
    return function(*args, **kwargs)


def install() -> None:
    setattr(interpreter, OWN_NAME, sys.modules[__name__])
    FunctionRewriter.ast_transformer = Transformer()
