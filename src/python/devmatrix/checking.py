"""`devmatrix.check`: one call of a kernel, held to a reference that is measured as a spec's is."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch
from _devmatrix import second_look
from _devmatrix.allocations import GuardedAllocations
from _devmatrix.elements import NAMES, name_of
from _devmatrix.gradients import gradients, upstream
from _devmatrix.measuring import CPU, Measurement, Output, Reference, Unusable
from _devmatrix.tally import bits_of

from . import judge
from .judge import Fault, Report
from .verdicts import changed_input, verdict

Tensors = dict[str, torch.Tensor]
# A copy of an argument lies as far past a multiple of this many bytes as the argument does.
ALIGNMENT = 256


class Disagreement(Unusable):
    """The kernel's results and the reference's differ in their shapes or their structure."""


class Updates(Unusable):
    """The reference writes to other arguments than was thought. Its `args` are their names."""


def leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Yields what lies within tuples, lists and mappings, each with the expression that reaches it."""
    if isinstance(value, (tuple, list, Mapping)):
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(inner, f"{path}[{key!r}]")
    else:
        yield path, value


def replaced(value: Any, tensors: dict[int, torch.Tensor]) -> Any:
    """`tensors` has the replacement for each tensor, by its `id`."""
    if isinstance(value, torch.Tensor):
        return tensors[id(value)]
    if not any(isinstance(leaf, torch.Tensor) for _, leaf in leaves(value, "")):
        return value
    if isinstance(value, Mapping):
        return {key: replaced(inner, tensors) for key, inner in value.items()}
    items = [replaced(inner, tensors) for inner in value]
    return value._make(items) if hasattr(value, "_make") else type(value)(items)


def parameter_names(function: Callable[..., Any]) -> list[str]:
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
        return [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    return []


def as_real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def results_of(returned: Any, whose: str) -> Tensors:
    results = {}
    for label, value in leaves(returned, "result"):
        if isinstance(value, (bool, int, float)):
            value = torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
        if isinstance(value, torch.Tensor):
            results[label] = as_real(value)
        elif value is not None:
            raise TypeError(f"the {whose}'s `{label}` is a {type(value).__name__}; only tensors and numbers are judged")
    return results


def memory_of(tensor: torch.Tensor) -> tuple[torch.Tensor, int]:
    """Returns the memory that a tensor spans, gaps and all, and where in that it starts."""
    skipped = tensor.storage_offset() % (ALIGNMENT // tensor.itemsize)
    span = 1 + sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.stride()))
    return tensor.as_strided([skipped + span if tensor.numel() else 0], [1], tensor.storage_offset() - skipped), skipped


def is_same(one: torch.Tensor, other: torch.Tensor) -> bool:
    return torch.equal(bits_of(one), bits_of(other))


def version_of(tensor: torch.Tensor) -> int:
    with torch._C.DisableTorchFunction():
        return tensor._version


def failure(faults: list[Fault]) -> AssertionError:
    error = AssertionError("\n".join(map(str, faults)))
    error.devmatrix_cause = faults[0].cause  # type: ignore[attr-defined]
    return error


class Check:
    def __init__(self, kernel: Callable[..., Any], reference: Callable[..., Any], args: Any, kwargs: Any) -> None:
        for role, function in (("kernel", kernel), ("reference", reference)):
            if not callable(function):
                raise TypeError(f"the {role} must be a function, not a {type(function).__name__}")
        self.kernel, self.reference, self.args, self.kwargs = kernel, reference, args, kwargs
        names = parameter_names(kernel) or parameter_names(reference)
        named = [(names[at] if at < len(names) else f"args[{at}]", value) for at, value in enumerate(args)]
        # A tensor that is passed twice is one input.
        self.given: Tensors = {}
        for name, value in (leaf for path, whole in [*named, *kwargs.items()] for leaf in leaves(whole, path)):
            if isinstance(value, torch.Tensor) and all(value is not known for known in self.given.values()):
                if value.dtype not in NAMES or value.layout != torch.strided:
                    raise TypeError(f"`{name}` is {value.dtype} and {value.layout}, which cannot be checked")
                self.given[name] = value
        self.inputs = {name: tensor.detach().resolve_conj().resolve_neg() for name, tensor in self.given.items()}
        self.differentiated = [name for name, tensor in self.given.items() if tensor.requires_grad]
        self.seed = torch.initial_seed()
        # The kernel's call fills these: its results and gradients, the gradients from upstream, and its arguments.
        self.results: Tensors = {}
        self.gradients: Tensors = {}
        self.upstreams: Tensors = {}
        self.after: Tensors = {}
        # These are the arguments that the reference writes to.
        self.updated: list[str] = []

    def run(self) -> list[Report]:
        __tracebackhide__ = True
        with torch.inference_mode(False):
            changed = self.run_kernel()
            with torch.no_grad():
                reference, actuals, measurements = self.measure()
                if faults := [changed_input(name, *changed[name]) for name in changed if name not in self.updated]:
                    raise failure(faults)
                if not actuals:
                    raise ValueError("the reference returns no tensor and changes none, so there is nothing to check")
                return self.judge(reference, actuals, measurements)

    def call(self, function: Callable[..., Any], tensors: Tensors) -> Any:
        __tracebackhide__ = True
        by_id = {id(tensor): tensors[name] for name, tensor in self.given.items()}
        return function(*replaced(self.args, by_id), **replaced(self.kwargs, by_id))

    def backward(self, results: Tensors, upstreams: Tensors, inputs: Tensors) -> Tensors:
        __tracebackhide__ = True
        if not self.differentiated:
            return {}
        by_position = {at: upstreams[label] for at, label in enumerate(results) if label in upstreams}
        found = gradients(list(results.values()), by_position, [inputs[name] for name in self.differentiated])
        return {f"{name}.grad": as_real(gradient) for name, gradient in zip(self.differentiated, found)}

    def run_kernel(self) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
        """Returns each argument that has changed, as it was and as it is."""
        __tracebackhide__ = True
        originals = {name: memory_of(tensor) for name, tensor in self.inputs.items()}
        with GuardedAllocations(judge.poison()) as guards, torch.enable_grad():
            memories = {name: memory.detach().clone() for name, (memory, _) in originals.items()}
            for name, tensor in self.inputs.items():
                view = memories[name].as_strided(tensor.shape, tensor.stride(), originals[name][1]).detach()
                self.after[name] = view.requires_grad_(name in self.differentiated)
            self.results = results_of(self.call(self.kernel, self.after), "kernel")
            for at, (label, result) in enumerate(self.results.items() if self.differentiated else ()):
                if result.is_floating_point():
                    self.upstreams[label] = upstream(result.shape, result.dtype, result.device, self.seed, at)
            # A backward pass may overwrite the results that it has saved, and the gradients that it is given.
            kept = {label: one.detach().clone() if self.differentiated else one for label, one in self.results.items()}
            upstreams = {label: gradient.clone() for label, gradient in self.upstreams.items()}
            self.gradients = self.backward(self.results, upstreams, self.after)
            self.results = kept
        if damage := guards.stray_write():
            raise failure([judge.stray_write(damage)])
        changed = {}
        for name, (memory, _) in originals.items():
            if not is_same(memory, memories[name]):
                before, after = self.inputs[name], self.after[name].detach()
                if is_same(before, after):
                    changed[f"the memory of {name}"] = (memory, memories[name])
                else:
                    changed[name] = (before, after)
        return changed

    def run_reference(self, values: dict[str, Any]) -> list[torch.Tensor]:
        inputs = {name: values[name].requires_grad_(name in self.differentiated) for name in self.inputs}
        # A leaf itself could not be written in place.
        passed = inputs | {name: inputs[name].clone() for name in self.differentiated}
        versions = {name: version_of(tensor) for name, tensor in passed.items()}
        results = results_of(self.call(self.reference, passed), "reference")
        updated = [name for name, tensor in passed.items() if version_of(tensor) != versions[name]]
        if not set(updated) <= set(self.updated):
            raise Updates(*updated)
        if results.keys() != self.results.keys():
            kernels, references = (", ".join(f"`{name}`" for name in own) for own in (self.results, results))
            raise Disagreement(f"the kernel gives {kernels or 'nothing'}, but the reference {references or 'nothing'}")
        for label, result in results.items():
            if (own := list(result.shape)) != (shape := list(self.results[label].shape)):
                raise Disagreement(f"the kernel's `{label}` has the shape {shape}, but the reference's has {own}")
        results = {label: results[label] for label in self.results}
        upstreams = {label: values[f"upstream {label}"] for label in self.upstreams}
        found = self.backward(results, upstreams, inputs)
        return [*results.values(), *(as_real(passed[name]) for name in self.updated), *found.values()]

    def measure(self) -> tuple[Reference, Tensors, list[Measurement]]:
        """The reference runs on the kernel's device if that is CUDA's, and otherwise on the CPU."""
        __tracebackhide__ = True
        device = next((one.device for one in [*self.results.values(), *self.inputs.values()] if one.is_cuda), CPU)
        units, precision = judge.units(device != CPU), judge.current_tolerance.get().precision
        by_type = {dtype: units[name] for dtype, name in NAMES.items() if name in units}
        values = self.inputs | {f"upstream {label}": gradient for label, gradient in self.upstreams.items()}
        while True:
            actuals = self.results | {name: as_real(self.after[name]) for name in self.updated} | self.gradients
            actuals = {label: actual.detach().to(device) for label, actual in actuals.items()}
            step_unit = units[precision] if precision else 0.0
            outputs = [
                Output(one.shape, one.dtype, step_unit, judge.sampled_runs(one.numel()), label in self.gradients)
                for label, one in actuals.items()
            ]
            reference = Reference(self.run_reference, values, outputs, by_type, device, self.seed)
            try:
                return reference, actuals, reference.measure()
            except Updates as updates:
                self.updated = list(dict.fromkeys([*self.updated, *updates.args]))
            except Disagreement as error:
                raise failure([Fault("mismatch", str(error))]) from None
            except Unusable as error:
                raise ValueError(f"the reference cannot be used: {error}") from None

    def judge(self, reference: Reference, actuals: Tensors, measurements: list[Measurement]) -> list[Report]:
        __tracebackhide__ = True
        labels, tolerance = list(actuals), judge.current_tolerance.get()

        def judged(at: int) -> Report | Fault:
            label, coarsest = labels[at], measurements[at].coarsest
            before = as_real(self.inputs[label]) if label in self.updated else None
            return verdict(label, measurements[at], actuals[label], tolerance, coarsest and name_of(coarsest), before)

        verdicts = [judged(at) for at in range(len(labels))]
        # The reference may have more than one right answer.
        failed = {at: actuals[labels[at]] for at, one in enumerate(verdicts) if isinstance(one, Fault)}
        with suppress(torch.OutOfMemoryError):
            for at in second_look.reconsider(reference, measurements, failed) if failed else ():
                verdicts[at] = judged(at)
        if faults := [one for one in verdicts if isinstance(one, Fault)]:
            raise failure(faults)
        reports = [one for one in verdicts if isinstance(one, Report)]
        for listener in judge.listeners:
            listener(reports)
        return reports
