"""Finds the `devmatrix` program."""

from __future__ import annotations

import functools
import importlib.metadata
import os
import shutil
from contextlib import suppress


@functools.cache
def program() -> str:
    """Prefers the one that was installed with this package, whose environment need not be on the PATH."""
    with suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("devmatrix") or ():
            if file.parts[-2:] == ("bin", "devmatrix") and os.path.isfile(path := str(file.locate())):
                return os.path.abspath(path)
    if found := shutil.which("devmatrix"):
        return os.path.abspath(found)
    raise FileNotFoundError("the `devmatrix` program is neither beside its Python package nor on the PATH")
