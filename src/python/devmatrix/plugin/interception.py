"""Stands in for functions for a while, under every name that they have been imported by."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from torch.jit._builtins import _find_builtin, _register_builtin

Function = Callable[..., Any]
# It takes the function that was called, and the call's positional and keyword arguments.
Handler = Callable[[Function, tuple[Any, ...], dict[str, Any]], Any]
MISSING = object()


class Interception:
    def __init__(self, places: Iterable[tuple[Any, str]]) -> None:
        """Each place is a module or a class, and the name of a function in it."""
        self.handler: Handler | None = None
        self.places = [(owner, name, getattr(owner, name)) for owner, name in places]
        self.stand_ins = {id(function): self.stand_in(function) for _, _, function in self.places}
        for module_name, module in list(sys.modules.items()):
            # PyTorch knows its own functions by their identity.
            if issubclass(type(module), ModuleType) and module_name.partition(".")[0] != "torch":
                names = object.__getattribute__(module, "__dict__").items()
                self.places += [(module, name, value) for name, value in names if id(value) in self.stand_ins]

    def stand_in(self, function: Function) -> Function:
        @functools.wraps(function)
        def intercepted(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            return self.handler(function, args, kwargs) if self.handler else function(*args, **kwargs)

        # TorchScript would look for its source.
        if operator := _find_builtin(function):
            _register_builtin(intercepted, operator)
        return intercepted

    @contextmanager
    def handled_by(self, handler: Handler) -> Iterator[None]:
        replaced = []
        for owner, name, function in self.places:
            if getattr(owner, name, None) is function:
                before, stand_in = vars(owner).get(name, MISSING), self.stand_ins[id(function)]
                setattr(owner, name, staticmethod(stand_in) if isinstance(before, staticmethod) else stand_in)
                replaced.append((owner, name, before))
        self.handler = handler
        try:
            yield
        finally:
            self.handler = None
            for owner, name, before in replaced:
                if before is MISSING:
                    delattr(owner, name)
                else:
                    setattr(owner, name, before)
