"""The flags that select devices, and the targets among them that PyTorch can use."""

from __future__ import annotations

import json
import subprocess
import sys
from typing import Any

import pytest

from ..judge import Json
from ..program import program

# Each has the program's own flag. Suites often have an `--api` or a `--device`, and pytest refuses a flag twice.
LISTS = {
    "--device-include": ("--device-include", "MASK", "run only on targets that match"),
    "--device-exclude": ("--device-exclude", "MASK", "leave out targets that match"),
    "--platform-include": ("--platform-include", "MASK", "run only on platforms whose name matches"),
    "--platform-exclude": ("--platform-exclude", "MASK", "leave out platforms whose name matches"),
    "--devmatrix-api": ("--api", "API", "run only through this api"),
    "--devmatrix-device": ("--device", "ID", "run on this target"),
}
PARAMETERS = pytest.StashKey[list[Any]]()


def add_options(group: pytest.OptionGroup) -> None:
    for flag, (own, metavar, text) in LISTS.items():
        group.addoption(flag, dest=f"devmatrix{own}", action="append", default=[], metavar=metavar, help=text)


def run(config: pytest.Config, command: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Runs a command of the program in pytest's root folder, on the selected devices."""
    flags = [f"{own}={value}" for own, _, _ in LISTS.values() for value in config.getoption(f"devmatrix{own}")]
    if command == "run":
        flags.append(f"--python={sys.executable}")
    words = [program(), command, *flags, *arguments]
    return subprocess.run(
        words, cwd=config.rootpath, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )


def device_of(target: Json) -> str | None:
    import torch

    if target["index"] == "host,0,0" and not {"simulator", "remote"} & set(target["tags"]):
        return "cpu"
    for ordinal in range(torch.cuda.device_count() if target["api"] == "cuda" else 0):
        gpu = torch.cuda.get_device_properties(ordinal)
        if target["bus"] == f"{gpu.pci_domain_id:04x}:{gpu.pci_bus_id:02x}:{gpu.pci_device_id:02x}":
            return f"cuda:{ordinal}"
    return None


def parameters(config: pytest.Config) -> list[Any]:
    if PARAMETERS not in config.stash:
        listed = run(config, "devices", "--json")
        if listed.returncode == 2 or not listed.stdout:
            pytest.fail(listed.stderr.strip(), pytrace=False)
        # Several targets may be one device, under different tools that PyTorch would not use.
        names: dict[str, str] = {}
        for target in json.loads(listed.stdout)["targets"]:
            if target["selected"] and (device := device_of(target)):
                names.setdefault(device, target["id"])
        none = pytest.param(None, id="none", marks=pytest.mark.skip(reason="PyTorch can use no selected target"))
        config.stash[PARAMETERS] = [pytest.param(device, id=name) for device, name in names.items()] or [none]
    return config.stash[PARAMETERS]
