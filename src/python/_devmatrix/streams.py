"""Calls a function on a stream of its own, so that work which it starts on any other shows."""

from __future__ import annotations

import functools
from collections import deque

import torch

from .allocations import tensors_in
from .calls import Call
from .protocol import blame

# This is about 30 ms of a GPU's clock. Work on another stream has long finished by then.
DELAY_CYCLES = 50_000_000

# These wait to be replayed, in the order of their launches.
captured: deque[tuple[torch.cuda.CUDAGraph, Call]] = deque()


@functools.cache
def side_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def run_delayed(call: Call) -> None:
    """The arguments hold zeros until the stream, after a delay, puts their contents back."""
    # A view may be strided or broadcast, so whole storages are what is hidden.
    storages = [tensor.untyped_storage() for tensor in tensors_in([*call.args, *call.kwargs.values()])]
    views = [torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage) for storage in storages]
    saved = [view.clone() for view in views]
    for view in views:
        view.zero_()
    torch.cuda.synchronize()
    with torch.cuda.stream(side_stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        for view, contents in zip(views, saved):
            view.copy_(contents)
        try:
            call.run()
        finally:
            # The saved contents must outlast the copies.
            side_stream().synchronize()


def capture(call: Call) -> None:
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with blame("launch", f"`{call.name}` cannot be captured in a graph"), torch.cuda.stream(side_stream()):
        graph.capture_begin()
        try:
            call.run()
        finally:
            graph.capture_end()
    captured.append((graph, call))
