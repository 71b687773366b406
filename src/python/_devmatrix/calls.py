"""One call of the user's function, with its arguments and the arrays that are to take its results."""

from __future__ import annotations

import difflib
import sys
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any

import torch

from . import extensions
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
    if not hasattr(module, name):
        close = difflib.get_close_matches(name, [own for own, value in vars(module).items() if callable(value)], 1)
        raise Failure(
            "launch", f"the source has no function `{name}`" + "".join(f"; did you mean `{c}`?" for c in close)
        )
    return getattr(module, name)


class Call:
    def __init__(self, module: ModuleType, launch: dict[str, Any], make_tensor: Any = tensor_over) -> None:
        self.name = launch["function"]
        self.function = find(module, self.name)
        self.args = [value_of(argument, make_tensor) for argument in launch["arguments"]]
        self.kwargs = {name: value_of(argument, make_tensor) for name, argument in launch["named"]}
        self.results = [make_tensor(array) for array in launch["results"]]
        self.returned: Any = None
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
        telling: AbstractContextManager[None] = jit.telling_errors() if HAS_TRITON else nullcontext()
        with blame("launch", f"`{self.name}` raised an exception"), telling:
            self.returned = self.function(*self.args, **self.kwargs)

    def take_returned(self) -> list[torch.Tensor]:
        """Returns a tensor for each of the results. What a call returns is dropped where the spec names none."""
        returned, self.returned = self.returned, None
        if not self.results:
            return []
        values = list(returned) if isinstance(returned, (tuple, list)) else [returned]
        if len(values) != len(self.results):
            raise Failure(
                "launch", f"`{self.name}` returned {len(values)} values, and the call names {len(self.results)}"
            )
        for number, (value, result) in enumerate(zip(values, self.results), 1):
            # A subclass could put its work off until it is read.
            is_plain = type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout == torch.strided
            if not is_plain or kind_of(value) != kind_of(result):
                found = kind_of(value) if is_plain else f"a `{type(value).__name__}`, not a plain tensor"
                raise Failure(
                    "launch", f"result {number} of `{self.name}` is {found}, but its array is {kind_of(result)}"
                )
        return [value.detach() for value in values]

    def store(self, values: list[torch.Tensor]) -> None:
        # A result may be an argument, or a view of one, that another result is about to overwrite.
        owns = {result.untyped_storage().data_ptr() for result in self.results}
        values = [value.clone() if value.untyped_storage().data_ptr() in owns else value for value in values]
        for value, result in zip(values, self.results):
            # A copy of truth values could turn their poison into `True`.
            dtype = torch.uint8 if result.dtype == torch.bool else result.dtype
            result.view(dtype).copy_(value if value.dtype == dtype else value.view(dtype))


def kind_of(tensor: torch.Tensor) -> str:
    name = next((name for name, dtype in DTYPES.items() if dtype == tensor.dtype), tensor.dtype)
    return f"{name} {list(tensor.shape)} on {tensor.device}"
