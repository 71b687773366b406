"""Runs a spec's PyTorch expressions, and holds their answers for the worker. `execute/pytorch/` is the other side."""

from __future__ import annotations

import functools
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from . import memory, second_look, tally
from .calls import HAS_TRITON, value_of
from .elements import dtype_of, name_of
from .expressions import HEADING, Disagreement, Expression, as_tensor, evaluate, evaluate_operator, upstream_name
from .gradients import upstream
from .measuring import CPU, Measurement, Output, Reference, Unusable, check_shape, exact_products
from .protocol import Failure, WithData, blame
from .tally import bits_of, block_of

if HAS_TRITON:
    # A kernel that is a reference runs its first configuration too.
    from . import autotune  # noqa: F401

Json = dict[str, Any]
# A benchmark goes back and forth between its own data and new data.
MOST_CASES = 2
# Between tests, answers are kept for the next configuration or mutant if they take no more than this.
MOST_BYTES_KEPT = 2 << 30


@dataclass
class Measured:
    """The outputs that one call gives."""

    reference: Reference
    labels: list[str]
    measurements: list[Measurement]
    is_amended: bool = False


@dataclass
class Case:
    # These are the arrays as they were before the launch.
    inputs: dict[str, torch.Tensor] = field(default_factory=dict)
    request: Json = field(default_factory=dict)
    measured: dict[str, Measured] = field(default_factory=dict)

    def hold(self, name: str, tensor: torch.Tensor) -> None:
        """The answers hold for as long as the inputs are the same."""
        known = self.inputs.get(name)
        is_alike = known is not None and (known.dtype, known.shape, known.device) == (
            tensor.dtype,
            tensor.shape,
            tensor.device,
        )
        if not (known is not None and is_alike and torch.equal(bits_of(known), bits_of(tensor))):
            self.measured.clear()
            self.inputs.pop(name, None)
            del known
            self.inputs[name] = tensor.clone(memory_format=torch.contiguous_format)


cases: dict[int, Case] = {}


def case_of(seed: int) -> Case:
    cases[seed] = cases.pop(seed, Case())
    while len(cases) > MOST_CASES:
        del cases[next(iter(cases))]
    return cases[seed]


def device_of(gpu: int | None) -> torch.device:
    return CPU if gpu is None or not torch.cuda.is_available() else memory.open_gpu(gpu)


def tensor_of(array: Json, data: list[bytearray] | None) -> torch.Tensor:
    """An array is in the worker's memory, or in one of the request's blocks."""
    if "memory" in array:
        return memory.tensor_over(array)
    block, dtype = (data or [])[array["block"]], dtype_of(array["type"])
    return (torch.frombuffer(block, dtype=dtype) if block else torch.empty(0, dtype=dtype)).view(array["shape"])


def plain_values(literals: Json) -> Json:
    values = {name: value_of(literal, None) for name, literal in literals.items()}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


@contextmanager
def blaming_the_spec() -> Iterator[None]:
    try:
        with blame("spec", HEADING):
            yield
            finish()
    except Failure as failure:
        if isinstance(error := failure.__cause__, Unusable):
            raise Failure("mismatch" if isinstance(error, Disagreement) else "spec", str(error)) from None
        raise


def finish() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def start(file: Json | None, gpu: int | None) -> None:
    """Any error shows again when the reference runs."""
    torch.ones(1, device=device_of(gpu))
    Expression("0", file)


def reaches(array: Json) -> bool:
    """Tells whether PyTorch can use the worker's GPU, and the memory that the worker has on it."""
    try:
        memory.tensor_over(array)
    except Failure:
        return False
    return True


def initial(
    text: str, file: Json | None, literals: Json, arrays: Json, seed: int, into: Json | None, data: Any = None
) -> WithData:
    """Runs an `init`, as plain PyTorch does. The result goes `into` an array on a GPU, or else back to the worker."""
    target = memory.tensor_over(into) if into else None
    device = CPU if target is None else target.device
    expression = Expression(text, file)
    values = plain_values(literals) | {name: tensor_of(array, data).to(device) for name, array in arrays.items()}
    with blaming_the_spec(), exact_products(), device:
        (torch.cuda if device.type == "cuda" else torch.default_generator).manual_seed(seed)
        result = as_tensor(expression.pick(expression.run_call(values))).detach()
        if target is not None:
            check_shape(result, target.shape)
            target.copy_(result)
    if target is not None:
        del result
        memory.release_cached()
        return WithData(None, [])
    return WithData({"type": name_of(result.dtype), "shape": list(result.shape)}, [block_of(result.cpu())])


def poison(array: Json, pattern: list[int]) -> None:
    """Repeats the bits in `pattern` over an array."""
    bits = bits_of(memory.tensor_over(array))
    period = bytearray(b"".join(one.to_bytes(bits.itemsize, sys.byteorder) for one in pattern))
    repeated, whole = torch.frombuffer(period, dtype=bits.dtype).to(bits.device), len(bits) - len(bits) % len(pattern)
    bits[:whole].view(-1, len(pattern)).copy_(repeated)
    bits[whole:].copy_(repeated[: len(bits) - whole])
    finish()


def hold(seed: int, arrays: Json, data: Any = None) -> None:
    """Copies inputs, since the launch may overwrite them."""
    case = case_of(seed)
    for name, array in arrays.items():
        case.hold(name, tensor_of(array, data))
    finish()


def change(seed: int, name: str, array: Json) -> WithData:
    """If an input has changed, sends it as it was and as it is."""
    before, after = cases[seed].inputs[name], memory.tensor_over(array)
    return WithData(None, [] if torch.equal(bits_of(before), bits_of(after)) else [block_of(before), block_of(after)])


def prepare(seed: int, arrays: Json, request: Json, data: Any = None) -> None:
    """`request` says what is wanted of the case. `arrays` are those of its inputs that are not held yet."""
    hold(seed, arrays, data)
    case = cases[seed]
    if case.request != request or any(measured.is_amended for measured in case.measured.values()):
        case.measured.clear()
    case.request = request


def measure(seed: int, label: str) -> Json:
    """Measures an output, and with it all others that the same call gives."""
    case = cases[seed]
    if label not in case.measured:
        reference, labels = reference_for(case, label, seed)
        with blaming_the_spec():
            measured = Measured(reference, labels, reference.measure())
        case.measured |= dict.fromkeys(labels, measured)
    return summary(seed, label)


def reference_for(case: Case, label: str, seed: int) -> tuple[Reference, list[str]]:
    request, device = case.request, device_of(case.request["gpu"])
    values = plain_values(request["literals"]) | {name: case.inputs[name] for name in request["tensors"]}
    outputs = {output["label"]: output for output in request["outputs"]}
    expressions = {name: Expression(output["text"], request["file"]) for name, output in outputs.items()}
    own, is_operator = expressions[label], outputs[label]["position"] is not None
    labels = [
        name
        for name, output in outputs.items()
        if expressions[name].call == own.call and (output["position"] is not None) == is_operator
    ]
    values = {name: value for name, value in values.items() if name in own.names}
    if is_operator:
        operator = request["operator"]
        returned = operator["returned"][: len(operator["results"])]
        for at, result in enumerate(returned):
            if result and result["is_differentiable"]:
                where = device_of(operator["gpu"])
                values[upstream_name(at)] = upstream(
                    result["shape"], dtype_of(result["type"]), where, operator["seed"], at
                )
        shapes = [(name, result and result["shape"]) for name, result in zip(operator["results"], returned)]

        def function(given: Json) -> Any:
            everything = evaluate_operator(own, shapes, operator["gradients"], given)
            return [everything[outputs[name]["position"]] for name in labels]
    else:
        function = functools.partial(evaluate, [expressions[name] for name in labels])
    wanted = [outputs[name] for name in labels]
    described = [
        Output(one["shape"], dtype_of(one["type"]), one["step_unit"], one["sampled"], one["label"].endswith(".grad"))
        for one in wanted
    ]
    units = {dtype_of(name): unit for name, unit in request["units"].items()}
    return Reference(function, values, described, units, device, seed), labels


def measurement_of(seed: int, label: str) -> Measurement:
    measured = cases[seed].measured[label]
    return measured.measurements[measured.labels.index(label)]


def summary(seed: int, label: str) -> Json:
    measurement = measurement_of(seed, label)
    return {
        "type": name_of(measurement.expected.dtype),
        "is_measured": measurement.deviation is not None,
        "coarsest": measurement.coarsest and name_of(measurement.coarsest),
        "terms": measurement.terms,
    }


def fetch(seed: int, label: str) -> WithData:
    """Sends all of an answer. If it is measured, its spread follows, and then each rerun's sampled changes."""
    measurement = measurement_of(seed, label)
    spread = [] if measurement.deviation is None else [measurement.deviation.double().square(), *measurement.changes]
    return WithData(None, [block_of(tensor) for tensor in (measurement.expected, *spread)])


def resident(seed: int, label: str, array: Json) -> tuple[Measurement, torch.Tensor]:
    measurement = measurement_of(seed, label)
    return measurement, memory.tensor_over(array).to(measurement.expected.device)


def tally_errors(variance: Json | None, limit: float, **which: Any) -> Json:
    return vars(tally.tally(*resident(**which), tally.Variance(**variance) if variance else None, limit))


def excerpt(runs: list[int], **which: Any) -> WithData:
    before = cases[which["seed"]].inputs.get(which["label"])
    return WithData(None, tally.excerpt(*resident(**which), before, runs))


def reconsider(seed: int, arrays: Json, data: Any = None) -> list[str]:
    """Takes a second look at the answers that these results have failed. Returns those that it has amended."""
    case, amended = cases[seed], []
    for measured in {id(case.measured[label]): case.measured[label] for label in arrays}.values():
        actuals = {at: tensor_of(arrays[label], data) for at, label in enumerate(measured.labels) if label in arrays}
        measured.is_amended = True
        try:
            changed = second_look.reconsider(measured.reference, measured.measurements, actuals)
        except torch.OutOfMemoryError:
            continue
        amended += [measured.labels[at] for at in changed]
    return amended


def end_test() -> None:
    def tensors(case: Case) -> Iterator[torch.Tensor]:
        yield from case.inputs.values()
        for label, measured in case.measured.items():
            yield measured.measurements[measured.labels.index(label)].expected

    try:
        finish()
    except RuntimeError:
        # An error on the device, such as an index out of range, spoils the context. The next test gets a new one.
        os._exit(1)
    if sum(tensor.nbytes for case in cases.values() for tensor in tensors(case)) > MOST_BYTES_KEPT:
        cases.clear()
        # The user's code may have left tensors in cycles.
        gc.collect()
    memory.release_cached()
