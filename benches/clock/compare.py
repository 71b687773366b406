"""Holds `devmatrix bench` against PyTorch's profiler, which reads CUPTI, and against Triton's `do_bench`.

python3 benches/clock/compare.py BINARY, on a machine with an NVIDIA GPU, CuPy, PyTorch and Triton.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cupy
import torch
from triton.testing import do_bench

HERE = Path(__file__).parent


def launcher(kernel: str, n: int) -> Callable[[], None]:
    function = cupy.RawKernel((HERE / "kernels.cu").read_text(), kernel)
    arguments = (cupy.uint32(n), *(cupy.random.random(n, cupy.float32) for _ in "xy"))
    return lambda: function((-(-n // 256),), (256,), arguments)


def profiled_us(kernel: str, launch: Callable[[], None]) -> float:
    filler = torch.empty(256 << 20, dtype=torch.uint8, device="cuda")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(200):
            filler.zero_()
            launch()
        torch.cuda.synchronize()
    return statistics.median(event.device_time for event in profile.events() if event.name == kernel)


def main() -> None:
    with tempfile.NamedTemporaryFile("r") as results:
        command = [sys.argv[1], "bench", "--api", "cuda", "--specs", str(HERE), "--results", results.name]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        tests = sorted((row for row in map(json.loads, results) if row["type"] == "test"), key=lambda row: row["case"]["n"])
    launches = [launcher(**test["case"]) for test in tests]
    triton = []
    for launch in launches:
        do_bench(launch)
        started = time.perf_counter()
        triton.append((1e3 * do_bench(launch, return_mode="median"), 1e3 * (time.perf_counter() - started)))
    for test, launch, (triton_us, triton_ms) in zip(tests, launches, triton):
        ours, kernel = test["time"], test["case"]["kernel"]
        print(
            f"{kernel} {test['case']['n']}: CUPTI {profiled_us(kernel, launch):.2f} us;",
            f"devmatrix {ours['median_ns'] / 1e3:.2f} us +-{50 * (ours['high_ns'] - ours['low_ns']) / ours['median_ns']:.1f}%",
            f"in {1e3 * ours['seconds']:.1f} ms; do_bench {triton_us:.2f} us in {triton_ms:.0f} ms",
        )


if __name__ == "__main__":
    main()
