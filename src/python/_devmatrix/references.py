"""Traces or runs the expression of `{ torch = "…" }`. `execute/pytorch.rs` is the other side."""

from __future__ import annotations

import json
import linecache
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from . import attention
from .elements import dtype_of, name_of
from .protocol import Failure, WithData, blame
from .sources import Source
from .tracing import Calls, Json, Tracer, Untraceable, aten

HEADING = "the PyTorch expression raised an exception"
FILE_NAME = "<expression>"
# An expression with one of these words may read something other than its arguments.
READS_OUTSIDE = re.compile(r"load|open|file|import|environ|eval|exec|hub|__")

attention.install()


class Expression:
    """Its file runs when this is made, with no tracer at work."""

    def __init__(self, text: str, file: Json | None, names: Json, inputs: list[Json]) -> None:
        self.names, self.inputs = names, inputs
        self.globals = {"torch": torch, "F": torch.nn.functional}
        text = text.strip()
        source = f"(\n{text}\n)" if "\n" in text else text
        linecache.cache[FILE_NAME] = (0, None, f"{source}\n".splitlines(keepends=True), FILE_NAME)
        with blame("spec", HEADING):
            self.code = compile(source, FILE_NAME, "eval", dont_inherit=True)
            if file:
                self.globals.update(vars(Source([{**file, "first_line": 1}], []).enter()))

    def evaluate(self, tensors: list[torch.Tensor]) -> torch.Tensor:
        names = {name: decode(value, tensors) for name, value in self.names.items()}
        result = eval(self.code, {**self.globals, **names})
        if isinstance(result, bool | int | float | complex):
            return torch.tensor(result, dtype=torch.float64 if isinstance(result, float) else None)
        if not isinstance(result, torch.Tensor):
            advice = "; pick one part, as in `…[0]`" if isinstance(result, tuple | list) else ""
            raise Failure("spec", f"the PyTorch expression must give a tensor, not {type(result).__name__}{advice}")
        return result


@contextmanager
def usual_settings(dtype: torch.dtype) -> Iterator[None]:
    """A kernel's module shares this interpreter, and may have changed PyTorch's defaults."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        with torch.device("cpu"), torch.enable_grad():
            yield
    finally:
        torch.set_default_dtype(before)


def decode(argument: Json, tensors: list[torch.Tensor]) -> Any:
    ((kind, value),) = argument.items()
    match kind:
        case "tensor":
            return tensors[value]
        case "float":
            return struct.unpack("<d", struct.pack("<Q", value))[0]
        case "type":
            return dtype_of(value)
        case "list":
            return [decode(item, tensors) for item in value]
    return value


def trace(call: Json, operators: list[str]) -> Json:
    """Returns the trace as text. With it go the files that it depends on, unless those cannot all be known."""
    expression = Expression(**call)
    inputs = [torch.empty(one["shape"], dtype=dtype_of(one["element"]), device="meta") for one in expression.inputs]
    tracer = Tracer(set(operators), inputs)
    found: Json
    with blame("spec", HEADING):
        try:
            with usual_settings(torch.float32), Calls(tracer), tracer:
                result = expression.evaluate(inputs)
            found = {"graph": tracer.graph(result)}
        except (Failure, NameError, AttributeError):
            raise
        except Untraceable as error:
            found = {"untraceable": str(error)}
        except Exception as error:  # noqa: BLE001 - If the expression is at fault, running it will show that.
            found = {"untraceable": f"tracing it raised {type(error).__name__}: {error}".splitlines()[0]}
    is_closed = not call["file"] and not READS_OUTSIDE.search(call["text"])
    return {"trace": json.dumps(found), "files": [torch.__file__, torch.version.__file__] if is_closed else None}


class InDouble(TorchDispatchMode):
    """Keeps every float in `f64`. A cast to a narrower type still rounds."""

    def __init__(self, may_draw: bool) -> None:
        super().__init__()
        self.may_draw = may_draw

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is aten.view.dtype and args[0].is_floating_point():
            raise Failure("spec", "this cannot be traced, and in f64 the bits of a float are not those that it reads")
        if func is aten._to_copy.default or func is aten.view.dtype:
            return widened(func(*args, **kwargs))
        args, kwargs = tree_map_only((torch.Tensor, torch.dtype), widened, (args, kwargs))
        state = torch.get_rng_state() if torch.Tag.nondeterministic_seeded in func.tags else None
        result = func(*args, **kwargs)
        if state is not None and not self.may_draw and not torch.equal(state, torch.get_rng_state()):
            raise Failure("spec", f"`{func}` draws random numbers, so no kernel can match this")
        return tree_map_only(torch.Tensor, widened, result)


def widened(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(widened(value.dtype))
    return torch.complex128 if value.is_complex else torch.float64 if value.is_floating_point else value


def run(call: Json, seed: int | None, data: list[bytearray] | None = None) -> WithData:
    """Each block of data holds an input, as `f64`, `c128` or `i64`. The result goes back in the same way."""
    expression = Expression(**call)
    inputs = []
    for one, block in zip(expression.inputs, data or []):
        dtype = widened(dtype_of(one["element"]))
        flat = torch.frombuffer(block, dtype=as_sent(dtype)) if block else torch.empty(0, device="cpu")
        inputs.append(flat.to(dtype).reshape(one["shape"]))
    with blame("spec", HEADING), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed or 0)
        with usual_settings(torch.float64), InDouble(may_draw=seed is not None):
            result = expression.evaluate(inputs)
    dtype = as_sent(widened(result.dtype))
    block = bytearray(result.numel() * dtype.itemsize)
    if block:
        torch.frombuffer(block, dtype=dtype).copy_(result.detach().reshape(-1))
    return WithData({"number": 0, "element": name_of(dtype), "shape": list(result.shape)}, [block])


def as_sent(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype.is_floating_point or dtype.is_complex else torch.int64
