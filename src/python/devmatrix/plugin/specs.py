"""Collects specs as tests, one for each case and target. The program lists them and runs them."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from ..judge import Json
from . import devices

# Other tools keep TOML in a folder called `specs` too.
LOOKS_LIKE_A_SPEC = re.compile(rb"^\s*(\[+\s*)?(arrays|launch|kernel|extends)\s*[\].=]", re.MULTILINE)
# So many names fit any command line.
MOST_NAMES = 500
LISTINGS = pytest.StashKey[dict[Path, list[str]]]()


def collector(path: Path, parent: pytest.Collector) -> SpecFile | None:
    if path.suffix != ".toml":
        return None
    config = parent.config
    folder = config.rootpath / config.getini("devmatrix_specs")
    # With no configuration file, `pytest specs/` from elsewhere makes that folder the root.
    folders = [folder, *(above for above in path.parents if above.name == folder.name and above == config.rootpath)]
    root = next((folder for folder in folders if folder in path.parents), None)
    if root is None or not LOOKS_LIKE_A_SPEC.search(path.read_bytes()):
        return None
    return SpecFile.from_parent(parent, path=path, root=root)


class SpecFile(pytest.File):
    def __init__(self, *, root: Path, **options: Any) -> None:
        super().__init__(**options)
        self.root, self.spec = root, self.path.relative_to(root).with_suffix("").as_posix()
        # These are the lines of the results that no test has taken yet, and the targets that they ran on.
        self.records: dict[str, Json] = {}
        self.targets: list[Json] = []

    def collect(self) -> Iterator[SpecTest]:
        listings = self.config.stash.setdefault(LISTINGS, {})
        if self.root not in listings:
            listed = devices.run(self.config, "run", f"--specs={self.root}", "--list", "--format=terse")
            if listed.returncode:
                raise self.CollectError(listed.stderr.strip())
            listings[self.root] = re.findall(r"^(.*): test$", listed.stdout, re.MULTILINE)
        for name in listings[self.root]:
            spec, _, rest = name.partition("::")
            if spec == self.spec:
                # pytest would take a name with `::` for a path through several collectors.
                target, _, case = rest.partition("::")
                yield SpecTest.from_parent(self, name=f"{target}[{case}]" if case else target or "spec", whole=name)

    def record_of(self, test: SpecTest) -> Json:
        """One command runs all the tests of the file that are to come, unless pytest-xdist deals them out."""
        if test.whole not in self.records:
            items = [] if hasattr(self.config, "workerinput") else self.session.items
            later = items[items.index(test) + 1 :] if test in items else []
            names = [item.whole for item in later if isinstance(item, SpecTest) and item.parent is self]
            self.run([test.whole, *names][:MOST_NAMES])
        return self.records.pop(test.whole)

    def run(self, names: list[str]) -> None:
        with tempfile.NamedTemporaryFile("r", suffix=".jsonl") as results:
            flags = [f"--specs={self.root}", f"--results={results.name}", "--allow-empty", "--exact"]
            ran = devices.run(self.config, "run", *flags, "--", *names)
            lines = [json.loads(line) for line in Path(results.name).read_text().splitlines()]
        self.targets = [target for line in lines if line["type"] == "run" for target in line["targets"]]
        self.records |= {line["name"]: line for line in lines if line["type"] == "test"}
        if names[0] not in self.records:
            pytest.fail(ran.stderr.strip() or "devmatrix no longer has this test", pytrace=False)


class SpecTest(pytest.Item):
    parent: SpecFile

    def __init__(self, *, whole: str, **options: Any) -> None:
        super().__init__(**options)
        # This is the name that the program knows it by.
        self.whole = whole
        self.record: Json | None = None

    def runtest(self) -> None:
        record = self.record = self.parent.record_of(self)
        message = record.get("message", "")
        print(record.get("output", ""), end="")
        if record["status"] == "ignored":
            pytest.skip(message)
        if record["status"] == "known":
            pytest.xfail(message)
        if record["status"] == "failed":
            pytest.fail(message if message.startswith("error: ") else f"{record['cause']}: {message}", pytrace=False)
        if "corruption" in record:
            pytest.fail(record["corruption"], pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.whole
