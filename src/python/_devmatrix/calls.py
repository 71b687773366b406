"""One call of the user's function, with its arguments and the arrays that are to take its results."""

from __future__ import annotations

import difflib
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import ModuleType
from typing import Any

import torch

from . import extensions
from .gradients import gradients, named_results, upstream
from .memory import DTYPES, tensor_over
from .protocol import Failure, blame

extensions.install()
HAS_TRITON = bool(sys.modules.get("triton"))
if HAS_TRITON:
    from . import jit


def value_of(argument: dict[str, Any], make_tensor: Any) -> Any:
    ((kind, value),) = argument.items()
    if kind == "array":
        return make_tensor(value)
    if kind == "list":
        return tuple(value_of(item, make_tensor) for item in value)
    if kind == "typed":
        numbers = torch.frombuffer(bytearray(value["bytes"]), dtype=DTYPES[value["type"]]).tolist()
        return numbers[0] if len(numbers) == 1 else tuple(numbers)
    if kind == "text":
        return DTYPES.get(value, value)
    return {"int": int, "float": float}[kind](value) if kind in ("int", "float") else value


def find(module: ModuleType, name: str) -> Any:
    """The name may have dots, as `Norm.apply` does."""
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            close = difflib.get_close_matches(part, dir(found), 1)
            hint = "".join(f"; did you mean `{word}`?" for word in close)
            raise Failure("launch", f"the source has no function `{name}`{hint}")
        found = getattr(found, part)
    return found


class Call:
    def __init__(self, module: ModuleType, launch: dict[str, Any], make_tensor: Any = tensor_over) -> None:
        self.name = launch["function"]
        self.function = find(module, self.name)
        self.operator = launch["operator"]
        leaves = self.operator["leaves"] if self.operator else []
        self.leaves = {array["buffer"]: as_leaf(make_tensor(array)) for array in leaves}

        def make_argument(array: dict[str, Any]) -> torch.Tensor:
            if (leaf := self.leaves.get(array["buffer"])) is None:
                return make_tensor(array)
            return leaf if array in leaves else leaf.as_strided(array["shape"], array["strides"], array["first"])

        self.args = [value_of(argument, make_argument) for argument in launch["arguments"]]
        self.kwargs = {name: value_of(argument, make_argument) for name, argument in launch["named"]}
        self.results = [make_tensor(array) for array in launch["results"]]
        self.returned: Any = None
        # A bare call's results have no names of their own, and each has an array.
        self.names = self.operator["results"] if self.operator else [("", True)] * len(self.results)
        self.runs_backward = bool(self.operator and self.operator["runs_backward"])
        self.upstreams: dict[int, torch.Tensor] = {}
        self.gradients: list[torch.Tensor] = []
        is_kernel = HAS_TRITON and jit.is_kernel(self.function)
        if is_kernel and not launch["groups"]:
            raise Failure("launch", f"`{self.name}` is a Triton kernel, so its launch needs `groups`")
        if launch["groups"] and not is_kernel:
            raise Failure("launch", f"`{self.name}` is not a Triton kernel, so its launch takes no `groups`")
        if is_kernel:
            self.function = self.function[tuple(launch["groups"])]
            self.args = list(map(jit.as_argument, self.args))
            self.kwargs = {name: jit.as_argument(value) for name, value in self.kwargs.items()}

    def run(self) -> None:
        self.run_forward()
        if self.runs_backward:
            self.run_backward()

    def run_forward(self) -> None:
        with running(f"`{self.name}`"):
            self.returned = self.function(*self.args, **self.kwargs)
        if not self.runs_backward:
            return
        for at, value in enumerate(self.values()):
            if value is not None and value.requires_grad:
                self.upstreams[at] = upstream(value.shape, value.dtype, value.device, self.operator["seed"], at)
                if self.operator["has_strided_upstream"]:
                    self.upstreams[at] = strided(self.upstreams[at])
        if not self.upstreams:
            raise Failure("launch", f"no result of `{self.name}` requires a gradient, so it has no backward pass")

    def run_backward(self) -> None:
        values = self.values()
        with running(f"the backward pass of `{self.name}`"):
            self.gradients = gradients(values, self.upstreams, list(self.leaves.values()))

    def values(self) -> list[Any]:
        """Returns a value for each name left of `=`. What a call returns is dropped where the spec names none."""
        if not self.names:
            return []
        try:
            values = named_results(self.returned, [name for name, _ in self.names])
        except ValueError as error:
            raise Failure("launch", f"`{self.name}` {error}") from None
        arrays = iter(self.results)
        for number, (value, (_, has_array)) in enumerate(zip(values, self.names), 1):
            # A subclass could put its work off until it is read.
            is_plain = type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout == torch.strided
            found = kind_of(value) if is_plain else f"a `{type(value).__name__}`, not a plain tensor"
            if has_array and found != (wanted := kind_of(next(arrays))):
                raise Failure("launch", f"result {number} of `{self.name}` is {found}, but its array is {wanted}")
            if value is not None and not (is_plain and value.dtype in DTYPES.values()):
                raise Failure("launch", f"result {number} of `{self.name}` is {found}, which no array can hold")
        return values

    def take_returned(self) -> list[torch.Tensor | None]:
        """Returns the results, and then the gradients."""
        values = [value if value is None else value.detach() for value in self.values()]
        values += [gradient.detach().to_dense() for gradient in self.gradients]
        self.returned, self.gradients = None, []
        return values

    def store(self, returned: list[Any]) -> None:
        values = [value for value, (_, has_array) in zip(returned, self.names) if has_array]
        # A result may be an argument, or a view of one, that another result is about to overwrite.
        owns = {result.untyped_storage().data_ptr() for result in self.results}
        values = [value.clone() if value.untyped_storage().data_ptr() in owns else value for value in values]
        for value, result in zip(values, self.results):
            copy_bits(value, result)


@contextmanager
def running(what: str) -> Iterator[None]:
    telling: AbstractContextManager[None] = jit.telling_errors() if HAS_TRITON else nullcontext()
    with blame("launch", f"{what} raised an exception"), telling:
        yield


def strided(tensor: torch.Tensor) -> torch.Tensor:
    """Returns its values as every other element of a larger tensor."""
    return torch.stack([tensor, torch.full_like(tensor, torch.nan)], -1)[..., 0]


def as_leaf(tensor: torch.Tensor) -> torch.Tensor:
    if not (tensor.is_floating_point() or tensor.is_complex()):
        raise Failure("spec", f"only floats have gradients, and one of `gradients` is {kind_of(tensor)}")
    return tensor.requires_grad_()


def copy_bits(value: torch.Tensor, result: torch.Tensor) -> None:
    # A copy of truth values could turn their poison into `True`.
    dtype = torch.uint8 if result.dtype == torch.bool else result.dtype
    result.view(dtype).copy_(value if value.dtype == dtype else value.view(dtype))


def kind_of(tensor: torch.Tensor) -> str:
    name = next((name for name, dtype in DTYPES.items() if dtype == tensor.dtype), tensor.dtype)
    return f"{name} {list(tensor.shape)} on {tensor.device}"
