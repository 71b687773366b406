"""PyTorch's own samples of its operators. Each is both a reference and a kernel. As a script, this writes their specs.

`SHARE` of the operators are drawn, by `SEED`, and each has at most `MOST` samples in each type.
"""

from __future__ import annotations

import itertools
import os
import random
import sys
import unittest
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

TYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "i32": torch.int32}
RESULTS = ["a", "b", "c", "d"]
# These are random or give uninitialized memory, or what they give is not a dense array.
LEFT_OUT = ("empty", "resize", "sparse", "chalf", "lowrank", "jiterator")


def is_array(value: Any, dtype: torch.dtype) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype == dtype


class Sample:
    """Its tensors of one type lie end to end in one of the spec's arrays."""

    def __init__(self, operator: Any, given: Any, element: str) -> None:
        self.operator, self.element = operator, element
        self.leaves, self.structure = tree_flatten((given.input, given.args, given.kwargs))
        self.arrays = [leaf for leaf in self.leaves if is_array(leaf, TYPES[element])]

    def packed(self) -> torch.Tensor:
        return torch.cat([torch.empty(0, dtype=TYPES[self.element]), *(array.flatten() for array in self.arrays)])

    def run(self, packed: torch.Tensor) -> list[torch.Tensor | None]:
        parts = iter(packed.split([array.numel() for array in self.arrays]) if self.arrays else [])
        own = [any(leaf is array for array in self.arrays) for leaf in self.leaves]
        leaves = [next(parts).reshape(leaf.shape) if is_own else leaf for leaf, is_own in zip(self.leaves, own)]
        copies = [leaf.clone() if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        first, args, kwargs = tree_unflatten(copies, self.structure)
        results = [torch.as_tensor(leaf) for leaf in tree_leaves(self.operator.op(first, *args, **kwargs))]
        return [*results, *[None] * len(RESULTS)][: len(RESULTS)]

    def is_deterministic(self) -> bool:
        """A sample is left out too if PyTorch refuses it, or gives only NaN for it."""
        if "wrapper_set_seed" in getattr(getattr(self.operator.op, "__code__", None), "co_names", ()):
            return False
        before = torch.get_rng_state()
        try:
            results = [result for result in self.run(self.packed()) if result is not None]
        except Exception:  # noqa: BLE001 - An operator may raise anything.
            return False
        is_dense = all(result.layout == torch.strided and result.dtype != torch.complex32 for result in results)
        is_vacuous = is_dense and any(result.numel() and result.isnan().all() for result in results)
        return bool(results) and is_dense and not is_vacuous and torch.equal(before, torch.get_rng_state())


def draw() -> list[Sample]:
    # PyTorch's tests import this only for a base class.
    sys.modules.setdefault("expecttest", SimpleNamespace(TestCase=unittest.TestCase))  # type: ignore[arg-type]
    from torch.testing._internal.common_methods_invocations import op_db

    chance, samples = random.Random(os.environ["SEED"]), []
    for operator in op_db:
        if chance.random() >= float(os.environ["SHARE"]) or any(word in operator.name for word in LEFT_OUT):
            continue
        for element, dtype in TYPES.items():
            if dtype in operator.supported_dtypes("cpu"):
                given = list(itertools.islice(operator.sample_inputs("cpu", dtype), 64))
                chosen = chance.sample(given, min(len(given), int(os.environ["MOST"])))
                samples += [Sample(operator, one, element) for one in chosen]
    return samples


warnings.simplefilter("ignore")
SAMPLES = draw()


def largest(results: list[torch.Tensor | None]) -> tuple[torch.Tensor, int] | None:
    """Finds the first result with a float that is not zero, and the place of its largest."""
    for result in results:
        if result is not None and result.dtype == torch.float32:
            sizes = result.flatten().abs().nan_to_num(0, 0, 0)
            if sizes.any():
                return result, int(sizes.argmax())
    return None


def kernel(number: int, packed: torch.Tensor, gain: float) -> list[torch.Tensor | None]:
    results = [
        one if one is None else one.clone(memory_format=torch.contiguous_format) for one in SAMPLES[number].run(packed)
    ]
    if found := largest(results):
        found[0].view(-1)[found[1]] *= gain
    return results


def spec(rows: list[list[Any]], gain: float) -> str:
    return f"""[matrix]
"name,number,T,n" = {rows}

[arrays]
x = {{ type = "T", shape = ["n"], init = {{ torch = "SAMPLES[number].packed()", file = "samples.py" }} }}

[kernel]
file = "samples.py"

[[launch]]
call = "{", ".join(RESULTS)} = kernel(number, x, {gain})"
reference = {{ torch = "SAMPLES[number].run(x)", file = "samples.py" }}
"""


def main() -> None:
    right, wrong = [], []
    for number, sample in enumerate(SAMPLES):
        if sample.is_deterministic():
            right.append([sample.operator.full_name, number, sample.element, len(sample.packed())])
            if sample.element == "f32" and largest(sample.run(sample.packed())):
                wrong.append(right[-1])
    Path(__file__).with_name("right.toml").write_text(spec(right, 1.0))
    Path(__file__).with_name("wrong.toml").write_text(spec(wrong, 1.01))


if __name__ == "__main__":
    main()
