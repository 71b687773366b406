"""Scores devmatrix's default tolerance, and PyTorch's usual checks, on the same outputs of right and wrong kernels.

Usage: python score.py DEVMATRIX [--seeds N] [FLAG]...   The flags go to `devmatrix run`; the default is `--api host`.
"""

import argparse
import json
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

SPECS = Path(__file__).parent / "specs"
TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "i8": torch.int8}
# PyTorch cannot compare 8-bit floats, and this type holds each of them.
TYPES["f8e4m3"] = torch.bfloat16
OUTPUT = re.compile(r'^(\w+) = \{ type = "(\w+)".* expect = (".*") \}$', re.MULTILINE)
ADVICE = re.compile(r"with `tolerance = (\{.*?\})`")
# The bounds were developed on the seeds before this one.
FIRST_SEED = 4
Record = dict[str, Any]


@dataclass(frozen=True)
class Case:
    spec: str
    scalar: str
    style: int
    bug: int

    def describe(self) -> str:
        """The names come from the enums of the kernel's source."""
        text = (SPECS / "storage.h").read_text() + (SPECS / f"{self.spec}.toml").read_text()
        common, styles, own = (re.findall(r"(\w+)(?: = \w+)?,? ", names) for names in re.findall(r"enum \{(.*)\}", text))
        return f"{self.spec} {self.scalar} {styles[self.style]} {(common[:-1] + own)[self.bug]}".lower()


def assert_close(actual: torch.Tensor, expected: torch.Tensor) -> bool:
    try:
        torch.testing.assert_close(actual, expected)
    except AssertionError:
        return False
    return True


def allclose(actual: torch.Tensor, expected: torch.Tensor) -> bool:
    return torch.allclose(actual.float(), expected.float(), rtol=1e-2, atol=1e-2)


def run(command: list[str], folder: Path, edit: Callable[[Path], str]) -> dict[Case, Record]:
    """Runs a copy of the specs, each as `edit` rewrites it. Their names, and so their data, stay the same."""
    shutil.copytree(SPECS, folder / "specs", dirs_exist_ok=True)
    for path in SPECS.glob("[!_]*.toml"):
        (folder / "specs" / path.name).write_text(edit(path))
    done = subprocess.run([*command, "--results", "results.jsonl"], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 101):
        raise SystemExit(done.stdout + done.stderr)
    records = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    tests = (record for record in records if record["type"] == "test")
    return {Case(test["spec"], *(test["case"][axis] for axis in ("T", "style", "bug"))): test for test in tests}


def output_of(spec: str) -> re.Match[str]:
    [found] = OUTPUT.finditer((SPECS / f"{spec}.toml").read_text())
    return found


def failing(path: Path) -> str:
    """Only a test that fails saves its arrays."""
    return f'{path.read_text()}\n[[check]]\nactual = "len(after.{output_of(path.stem)[1]})"\nexpect = -1\n'


def against_files(path: Path) -> str:
    """The same spec with its answer from a file, and so with no formula."""
    files = f'if T == f32 {{ "{path.stem}.f32.npy" }} else if T == f16 {{ "{path.stem}.f16.npy" }}'
    return path.read_text().replace(output_of(path.stem)[3], f"""'npy({files} else {{ "{path.stem}.bf16.npy" }})'""")


def with_tolerance(path: Path, tolerance: str) -> str:
    expect = output_of(path.stem)[3]
    return path.read_text().replace(expect, f"{expect}, tolerance = {tolerance}")


def follow_advice(command: list[str], folder: Path, caught: dict[Case, Record]) -> None:
    """Follows each piece of advice that a wrong kernel got, and prints the bugs that then pass."""
    advised = {case: found[1] for case, test in caught.items() if (found := ADVICE.search(test["message"]))}
    for spec, scalar, tolerance in sorted({(case.spec, case.scalar, advice) for case, advice in advised.items()}):
        only = [*command, f"{spec}::", "--axis", f"T={scalar}"]
        tests = run(only, folder, partial(with_tolerance, tolerance=tolerance))
        own = [case for case in caught if (case.spec, case.scalar) == (spec, scalar)]
        asked = {case.bug for case in own if case in advised}
        passing = [case for case in own if tests[case]["status"] == "passed" and case.bug not in asked]
        to = ", ".join(sorted({case.describe().split()[-1] for case in own if advised.get(case) == tolerance}))
        others = ", ".join(sorted({case.describe().split()[-1] for case in passing})) or "none"
        print(f"advice {tolerance} to {spec} {scalar} {to}; other bugs that then pass: {others}")


def load(case: Case, test: Record, kind: str) -> torch.Tensor:
    name, scalar, _ = output_of(case.spec).groups()
    [folder] = re.findall(r"saved in (.*)", test["message"])
    return torch.from_numpy(np.load(Path(folder) / f"{name}.{kind}.npy")).to(TYPES.get(scalar, TYPES[case.scalar]))


def verdicts(command: list[str], folder: Path) -> Iterator[tuple[Case, dict[str, bool]]]:
    """Whether each check passes each case. A bug that changes no bit of the result is left out."""
    derived = run(command, folder, Path.read_text)
    measured = run(command, folder, partial(with_tolerance, tolerance='{ bound = "measured" }'))
    follow_advice(command, folder, {case: test for case, test in derived.items() if test["status"] == "failed"})
    saved = run([*command, "--dump", str(folder / "dump")], folder, failing)
    for case in (case for case in saved if case.style == case.bug == 0):
        np.save(folder / "specs" / f"{case.spec}.{case.scalar}.npy", load(case, saved[case], "expected").double())
    outside = run(command, folder, against_files)
    for case, test in saved.items():
        actual, expected = load(case, test, "actual"), load(case, test, "expected")
        right = Case(case.spec, case.scalar, case.style, 0)
        if case == right or not torch.equal(actual, load(right, saved[right], "actual")):
            passes = {
                "devmatrix": derived[case]["status"] == "passed",
                "devmatrix, with only the measured bound": measured[case]["status"] == "passed",
                "devmatrix, against a file": outside[case]["status"] == "passed",
                "assert_close": assert_close(actual, expected),
                "allclose(1e-2, 1e-2)": allclose(actual, expected),
            }
            yield case, passes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("devmatrix", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    arguments, flags = parser.parse_known_args()
    results: list[tuple[Case, dict[str, bool]]] = []
    for seed in range(FIRST_SEED, FIRST_SEED + arguments.seeds):
        with tempfile.TemporaryDirectory() as folder:
            command = [str(arguments.devmatrix.resolve()), "run", "--seed", str(seed), *(flags or ["--api", "host"])]
            results += verdicts(command, Path(folder))
    for check in results[0][1]:
        print(check)
        for scalars in ("f32", "f16", "bf16", "f32 f16 bf16"):
            own = [(case.bug, passes[check]) for case, passes in results if case.scalar in scalars.split()]
            right = [passed for bug, passed in own if not bug]
            caught = [not passed for bug, passed in own if bug]
            print(
                f"  {scalars:13} right kernels failed: {right.count(False):3} of {len(right)}"
                f"   bugs caught: {sum(caught):4} of {len(caught)} ({sum(caught) / len(caught):.1%})"
            )
        if check.startswith("devmatrix"):
            wrong = Counter(case.describe() for case, passes in results if passes[check] == bool(case.bug))
            for name, count in sorted(wrong.items()):
                print(f"    wrong verdict on {count} of {arguments.seeds} seeds: {name}")


if __name__ == "__main__":
    main()
