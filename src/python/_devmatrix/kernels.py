"""Loads, launches and times the user's functions, for `backend/python`."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import torch

from . import gpu_clock, libraries, memory, protocol, sources, streams
from .allocations import GuardedAllocations, write_poison
from .calls import HAS_TRITON, Call, copy_bits
from .elements import name_of
from .protocol import Failure, PastLimit, blame

if HAS_TRITON:
    from . import autotune

# These are the results and gradients of the last call, if it was of an operator.
held: list[torch.Tensor | None] = []
# These are the positions of the results that got an upstream gradient.
differentiable: set[int] = set()


def wait_for_gpu() -> None:
    """An error on the device spoils the context, so it counts as a crash."""
    if torch.cuda.is_initialized():
        try:
            torch.cuda.synchronize()
        except RuntimeError as error:
            raise Failure("crash", f"the kernel failed on the device: {str(error).splitlines()[0]}") from error


def raise_unchecked_error() -> None:
    """CUDA keeps the error of a launch until someone asks, and PyTorch asks after each launch of its own."""
    if torch.cuda.is_initialized():
        try:
            torch.ones(1, device="cuda")
        except RuntimeError as error:
            reason = str(error).splitlines()[0]
            raise Failure("launch", f"the function did not check a call to CUDA that failed: {reason}") from error


@contextmanager
def finishing() -> Iterator[None]:
    try:
        yield
    finally:
        wait_for_gpu()


def enter(source: dict[str, Any], gpu: int | None) -> ModuleType:
    if sources.imported:
        return sources.imported
    if gpu is not None:
        memory.open_gpu(gpu)
    with blame("build", "the source raised an exception as it was imported"):
        try:
            return sources.Source(**source).enter()
        except ModuleNotFoundError as error:
            if libraries.triton_obstacle and str(error.name).partition(".")[0] == "triton":
                raise Failure(None, libraries.triton_obstacle) from error
            raise


def load(source: dict[str, Any], gpu: int | None) -> None:
    with finishing():
        enter(source, gpu)
    memory.release_cached()


def make_call(source: dict[str, Any], gpu: int | None, launch: dict[str, Any], configuration: dict[str, Any]) -> Call:
    if HAS_TRITON:
        autotune.chosen, autotune.offered, autotune.searches = configuration, [], False
    held.clear()
    return Call(enter(source, gpu), launch)


def store(call: Call, values: list[torch.Tensor | None], must_copy: bool) -> None:
    if call.operator:
        held[:] = [value.clone() if must_copy and value is not None else value for value in values]
        differentiable.clear()
        differentiable.update(call.upstreams)
    call.store(values)


def returned() -> list[dict[str, Any] | None]:
    return [
        None
        if value is None
        else {"type": name_of(value.dtype), "shape": list(value.shape), "is_differentiable": at in differentiable}
        for at, value in enumerate(held)
    ]


def deliver(arrays: list[tuple[int, dict[str, Any]]]) -> None:
    with finishing():
        for position, array in arrays:
            value = held[position]
            assert value is not None
            copy_bits(value, memory.tensor_over(array))


def end_test() -> None:
    held.clear()
    memory.release_cached()


def submit(call: Call, submission: str, allocations: GuardedAllocations) -> Call:
    """Returns the call that has the results. `submission` is a `backend::Submission`."""
    if submission == "replay":
        graph, call = streams.captured.popleft()
        graph.replay()
        wait_for_gpu()
    elif submission == "capture":
        streams.capture(call)
    elif submission == "delayed":
        streams.run_delayed(call)
    else:
        streams.captured.clear()
        with allocations:
            call.run()
    return call


def launch(poison: dict[str, int], submission: str, searches: bool, **request: Any) -> dict[str, Any]:
    call, allocations = make_call(**request), GuardedAllocations(poison)
    if HAS_TRITON:
        autotune.searches = searches
    try:
        with finishing():
            if request["gpu"] is not None:
                call = submit(call, submission, allocations)
            elif submission != "capture":
                submit(call, "plain", allocations)
    except PastLimit as error:
        return {"past_limit": [error.groups, error.most]}
    if submission == "capture":
        return {}
    with finishing():
        raise_unchecked_error()
        store(call, call.take_returned(), must_copy=bool(call.results))
    stray_write = allocations.stray_write()
    memory.release_cached()
    return {"stray_write": stray_write, "offered": autotune.offered if HAS_TRITON else []}


class Sample:
    """A timed call takes three requests, so that the worker's clock can go around the second alone."""

    def __init__(self, call: Call, poison: dict[str, int], is_on_gpu: bool) -> None:
        self.call, self.poison = call, poison
        self.cupti = gpu_clock.start() if is_on_gpu else None
        self.is_on_gpu = is_on_gpu
        self.is_stored = False
        self.last_request = 0

    def take_spans(self) -> list[list[int]] | None:
        wait_for_gpu()
        return self.cupti.take() if self.cupti else None

    def store(self) -> None:
        """Poisons what was returned too, since PyTorch will give that memory to the next sample."""
        values = self.call.take_returned()
        store(self.call, values, must_copy=True)
        owned = [(value.untyped_storage(), value.dtype) for value in values if value is not None]
        del values
        for storage, dtype in owned:
            if storage.resizable() and torch._C._storage_Use_Count(storage._cdata) == 1:
                write_poison(storage, dtype, self.poison)
        self.is_stored = True


sample: Sample | None = None


def prepare_sample(poison: dict[str, int], **request: Any) -> bool:
    """Returns whether the device has been at work since the last sample ended."""
    global sample
    follows_another = sample is not None and sample.last_request + 1 == protocol.requests
    sample = Sample(make_call(**request), poison, is_on_gpu=request["gpu"] is not None)
    is_late = bool(sample.take_spans()) and follows_another
    # Where there is a backward pass, it alone is timed.
    if sample.call.runs_backward:
        with finishing():
            sample.call.run_forward()
        sample.take_spans()
    return is_late


def run_sample() -> list[list[int]] | None:
    """Returns the device's own stamps of its work, where there are any."""
    assert sample
    with finishing():
        (sample.call.run_backward if sample.call.runs_backward else sample.call.run_forward)()
    # Another thread could go on with the results after the worker has read its clock.
    if threading.active_count() > 1 and not sample.cupti:
        sample.store()
    return sample.take_spans()


def finish_sample() -> bool:
    """Returns whether the device has been at work since the function returned."""
    assert sample
    is_late = bool(sample.take_spans())
    if not sample.is_stored and sample.call.names:
        sample.store()
        sample.take_spans()
    if sample.is_on_gpu:
        # Lines that were pinned in the cache would outlast the worker's flush.
        memory.driver().cuCtxResetPersistingL2Cache()
    sample.last_request = protocol.requests
    return is_late
