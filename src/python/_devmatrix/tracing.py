"""Records the ATen operators that an expression applies to tensors of the meta device, which have no contents.

It only describes them. `expr/aten` gives them their meaning, and `expr/aten/trace.rs` has the format.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .elements import name_of

Json = dict[str, Any]
Place = tuple[Any, ...]
aten = torch.ops.aten

# A tensor that the expression brings along is written into the trace, up to this size.
LARGEST_CONSTANT = 1 << 16
CASTS = {"to", "type", "type_as", "half", "bfloat16", "float"}
RESHAPES = {"view", "_unsafe_view", "unsqueeze", "squeeze", "alias", "detach"}


class Untraceable(Exception):
    """The expression may be right, but no fixed graph describes it."""


@dataclass
class Value:
    """What a tensor holds now. A view also keeps the step that takes it from its `base`."""

    number: int
    meta: torch.Tensor
    base: Value | None = None
    view: Json | None = None
    position: int = 0


class Tracer(TorchDispatchMode):
    """Records the operators in `known`, and decomposes others. A write in place gives the tensor a new number."""

    def __init__(self, known: set[str], inputs: list[torch.Tensor]) -> None:
        super().__init__()
        self.known = known
        self.steps: list[Json] = []
        self.count = len(inputs)
        self.values = {place_of(tensor): Value(number, tensor.detach()) for number, tensor in enumerate(inputs)}
        # A constant is kept so that no other takes its place, and with it the number that it started with.
        self.constants: dict[Place, tuple[torch.Tensor, int]] = {}
        self.decomposing: list[OpOverload] = []
        self.is_casting = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled here, and to skip Dynamo PyTorch would first import it."""
        return False

    def __torch_dispatch__(self, func: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        name = func.__name__ if func.namespace == "aten" else str(func)
        if func is aten.lift_fresh.default:
            return args[0]
        if func is aten._local_scalar_dense.default and self.is_constant(args[0]):
            return func(*args)
        if torch.Tag.data_dependent_output in func.tags:
            raise Untraceable("it takes a Python value from the contents of an array")
        if func is aten._to_copy.default:
            return self.record("cast" if self.is_casting else "clone.default", func, args, kwargs)
        if name in self.known:
            return self.record(name, func, args, kwargs)
        if func.namespace == "aten" and ("out" in kwargs or name.partition(".")[0].endswith("_")):
            return self.in_place(func, args, kwargs)
        result = self.decomposed(func, args, kwargs)
        if result is NotImplemented and func._schema.is_mutable:
            raise Untraceable(f"`{func}` changes a tensor in place")
        return self.record(name, func, args, kwargs) if result is NotImplemented else result

    def decomposed(self, func: OpOverload, args: Any, kwargs: Json) -> Any:
        # A primitive is defined by ATen's operator, which may in turn be defined by it.
        if func in self.decomposing:
            return NotImplemented
        rule = decomposition_table.get(func) or getattr(func, "impl_aten", None) or func.decompose
        self.decomposing.append(func)
        try:
            with self:
                return rule(*args, **kwargs)
        finally:
            self.decomposing.pop()

    def record(self, name: str, func: OpOverload, args: Any, kwargs: Json) -> Any:
        arguments = {}
        for at, parameter in enumerate(func._schema.arguments):
            given = args[at] if at < len(args) else kwargs.get(parameter.name, parameter.default_value)
            arguments[parameter.name] = self.encode(given)
        if "device" in arguments:
            kwargs["device"] = "meta"
        meta_args, meta_kwargs = tree_map_only(torch.Tensor, self.on_meta, (args, kwargs))
        try:
            result = func(*meta_args, **meta_kwargs)
        except (NotImplementedError, RuntimeError) as error:
            if isinstance(error, NotImplementedError) or torch.Tag.dynamic_output_shape in func.tags:
                raise Untraceable(f"the shape that `{func}` gives is not known without the contents") from error
            raise
        tensors = [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
        step = self.add(name, arguments, tensors)
        base = self.value(args[0]) if func.is_view or name.startswith("_unsafe_view") else None
        for position, (tensor, traced) in enumerate(zip(tensors, step["results"])):
            # A view that changes nothing is the tensor itself.
            self.values.setdefault(place_of(tensor), Value(traced["number"], tensor.detach(), base, step, position))
        return result

    def add(self, operator: str, arguments: Json, tensors: list[torch.Tensor]) -> Json:
        results = [
            {"number": self.count + at, "element": name_of(tensor.dtype), "shape": list(tensor.shape)}
            for at, tensor in enumerate(tensors)
        ]
        self.count += len(results)
        self.steps.append({"operator": operator, "arguments": arguments, "results": results})
        return self.steps[-1]

    def derive(self, operator: str, arguments: Json, like: torch.Tensor) -> int:
        return self.add(operator, arguments, [like])["results"][0]["number"]

    def value(self, tensor: torch.Tensor) -> Value:
        place = place_of(tensor)
        if place not in self.values:
            if tensor.is_meta:
                raise Untraceable("it reads a tensor that has no contents")
            if tensor.numel() > LARGEST_CONSTANT:
                raise Untraceable(f"it brings along a tensor of over {LARGEST_CONSTANT} elements")
            meta = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
            number = self.derive("constant", {"values": self.encode(tensor.flatten().tolist())}, meta)
            self.constants[place] = (tensor, number)
            self.values[place] = self.values[place_of(meta)] = Value(number, meta)
        return self.values[place]

    def on_meta(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if tensor.is_meta else self.value(tensor).meta

    def is_constant(self, tensor: torch.Tensor) -> bool:
        return not tensor.is_meta and self.value(tensor).number == self.constants[place_of(tensor)][1]

    def read(self, value: Value) -> int:
        """Returns a tensor's number. A view is taken again if its base has been written since."""
        if value.base and value.view:
            base = {"tensor": self.read(value.base)}
            if value.view["arguments"].get("self", base) != base:
                results = [{**old, "number": self.count + at} for at, old in enumerate(value.view["results"])]
                self.count += len(results)
                value.view = {**value.view, "arguments": {**value.view["arguments"], "self": base}, "results": results}
                self.steps.append(value.view)
                value.number = results[value.position]["number"]
        return value.number

    def write(self, value: Value, number: int) -> None:
        """Gives a tensor new contents. A view passes them on to its base."""
        if not (value.base and value.view):
            value.number = number
            return
        kind, arguments = value.view["operator"].partition(".")[0], value.view["arguments"]
        source: Json = {"tensor": number}
        if kind in RESHAPES and "dtype" not in arguments:
            operator, arguments = "view.default", {"self": source}
        elif kind == "permute":
            order = [axis["int"] % value.meta.dim() for axis in arguments["dims"]["list"]]
            back = [order.index(axis) for axis in range(len(order))]
            operator, arguments = "permute.default", {"self": source, "dims": self.encode(back)}
        elif kind in ("slice", "select"):
            operator = f"{kind}_scatter.default"
            arguments = {**arguments, "self": {"tensor": self.read(value.base)}, "src": source}
        else:
            raise Untraceable(f"it writes through a view that `aten.{kind}` made")
        self.write(value.base, self.derive(operator, arguments, value.base.meta))

    def in_place(self, func: OpOverload, args: Any, kwargs: Json) -> torch.Tensor:
        packet, _, overload = func.__name__.partition(".")
        packet = packet.replace("__i", "__") if packet.endswith("__") else packet.removesuffix("_")
        target = kwargs.pop("out") if "out" in kwargs else args[0]
        value = self.value(target)
        if f"{packet}.{overload}" in self.known and args and target is args[0]:
            self.record(f"{packet}.{overload}", func, args, kwargs)
            self.write(value, self.steps[-1]["results"][0]["number"])
            return target
        with self:
            computed = getattr(aten, packet)(*args, **kwargs)
        if torch.Tag.inplace_view in func.tags and target.is_meta:
            # The tensor takes the place of the view that has just been recorded.
            return func(*args, **kwargs)
        if computed.shape != target.shape or torch.Tag.inplace_view in func.tags:
            raise Untraceable(f"`{func}` changes the shape of a tensor in place")
        self.write(value, self.derive("copy.default", {"src": self.encode(computed)}, value.meta))
        return target

    def encode(self, value: Any) -> Any:
        match value:
            case torch.Tensor():
                return {"tensor": self.read(self.value(value))}
            case bool():
                return {"bool": value}
            case int():
                return {"int": value}
            case float():
                return {"float": bits_of(value)}
            case complex():
                return {"complex": [bits_of(value.real), bits_of(value.imag)]}
            case str():
                return {"text": value}
            case torch.dtype():
                return {"type": name_of(value)}
            case list() | tuple():
                return {"list": [self.encode(item) for item in value]}
        # Layouts and devices change no value.
        return "none"

    def graph(self, result: torch.Tensor) -> Json:
        """Returns the steps that the result depends on."""
        number = self.encode(result)["tensor"]
        needed, steps = {number}, []
        for step in reversed(self.steps):
            if any(traced["number"] in needed for traced in step["results"]):
                needed.update(tensors_in(list(step["arguments"].values())))
                steps.append(step)
        return {"steps": steps[::-1], "result": number}


class Calls(TorchFunctionMode):
    """Sees the functions that the expression itself calls, and so tells its casts from those within PyTorch."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self.tracer = tracer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("tolist", "numpy", "__array__") and args[0].is_meta:
            raise Untraceable("it takes a Python value from the contents of an array")
        kwargs = dict(kwargs or {})
        # A list that is put on the meta device would lose its contents.
        if "device" in kwargs and name != "to":
            kwargs["device"] = "cpu"
        self.tracer.is_casting = name in CASTS
        return func(*args, **kwargs)


def place_of(tensor: torch.Tensor) -> Place:
    """Tensors with one place hold the same values, as a parameter and its data do."""
    layout = (tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype, tensor.is_conj())
    return (tensor.untyped_storage()._cdata, *layout)


def bits_of(value: float) -> int:
    return struct.unpack("<Q", struct.pack("<d", value))[0]


def tensors_in(arguments: list[Any]) -> Iterator[int]:
    for argument in arguments:
        match argument:
            case {"tensor": number}:
                yield number
            case {"list": items}:
                yield from tensors_in(items)
