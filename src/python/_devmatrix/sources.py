"""Runs an interpreter's one source as a module, and never from bytecode that may be out of date."""

from __future__ import annotations

import importlib
import linecache
import os
import site
import sys
import sysconfig
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from .protocol import OWN_FOLDER

PYTEST_PACKAGE = os.path.join(os.path.dirname(OWN_FOLDER), "devmatrix")
OWN_FOLDERS = (OWN_FOLDER, PYTEST_PACKAGE)
INSTALLED = tuple(
    os.path.join(folder, "")
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), *OWN_FOLDERS)
)


def users_frame(frame: FrameType | None) -> FrameType | None:
    """Returns the innermost call in a stack that is in the user's own code."""
    while frame and frame.f_code.co_filename.startswith((*INSTALLED, "<")):
        frame = frame.f_back
    return frame


def users_place(frame: FrameType | None) -> str | None:
    frame = users_frame(frame)
    return f"at {os.path.relpath(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else None


def is_idle() -> bool:
    """Tells whether no other thread is running the user's code."""
    return not any(
        users_place(frame) for thread, frame in sys._current_frames().items() if thread != threading.get_ident()
    )


@dataclass(frozen=True)
class Piece:
    """Source text, and where it was written: in a file of its own, or within a spec."""

    path: str
    first_line: int
    text: str

    def placed(self) -> str:
        """Returns the text with each line at its number in the file."""
        return "\n" * (self.first_line - 1) + self.text


class FreshLoader(SourceFileLoader):
    """Python takes bytecode as current if its source has the same size and was changed within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class FreshFinder:
    """Finds modules as usual, and has the user's own compiled from their source."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and not spec.origin.startswith(INSTALLED):
            spec.loader = FreshLoader(name, spec.origin)
        return spec


# This is the source's module, once it has run to its end.
imported: ModuleType | None = None


class Source:
    """Pieces that run in order as one module. It imports from beside the last of them, and from `include`."""

    def __init__(self, pieces: list[dict[str, Any]], include: list[str]) -> None:
        self.pieces = tuple(Piece(os.path.abspath(one["path"]), one["first_line"], one["text"]) for one in pieces)
        self.path = Path(self.pieces[-1].path)
        root = self.path.parent
        while (root / "__init__.py").is_file() and root != root.parent:
            root = root.parent
        self.package = ".".join(self.path.parent.relative_to(root).parts)
        self.folders = (str(root), *map(os.path.abspath, include))

    def enter(self) -> ModuleType:
        """Returns the module. An interpreter is given no second source, so this runs only the first time."""
        global imported
        if imported is None:
            sys.meta_path.insert(0, FreshFinder())
            sys.path[:0] = self.folders
            for piece in self.pieces:
                # Tracebacks and Triton read source through this cache. An entry with no time is never read again.
                linecache.cache[piece.path] = (0, None, piece.placed().splitlines(keepends=True), piece.path)
            imported = self.run()
        return imported

    def run(self) -> ModuleType:
        name = ".".join(filter(None, [self.package, self.path.stem])).removesuffix(".__init__")
        is_whole_file = self.path.suffix == ".py" and len(self.pieces) == 1 and self.is_as_saved()
        if is_whole_file and self.package:
            return importlib.import_module(name)
        if name in sys.modules or not is_whole_file:
            name = f"{name}_source"
        module = sys.modules[name] = ModuleType(name)
        module.__file__, module.__package__ = str(self.path), self.package
        try:
            for piece in self.pieces:
                exec(compile(piece.placed(), piece.path, "exec", dont_inherit=True), vars(module))  # noqa: S102
        except BaseException:
            del sys.modules[name]
            raise
        return module

    def is_as_saved(self) -> bool:
        """`mutate` changes a piece and not its file, and the file may have been edited since the spec was read."""
        return self.path.is_file() and self.path.read_text("utf-8-sig", "replace") == self.pieces[0].text
