"""Times devmatrix beside pytest on the same Triton kernels and cases, with empty caches and then with full ones."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHES = ["TRITON_CACHE_DIR", "CUDA_CACHE_PATH", "DEVMATRIX_CACHE_DIR"]
# It prints how long the import itself took, and skips Python's slow exit.
IMPORT = "import os, time; t = time.time(); import torch, triton; print(time.time() - t, flush=True); os._exit(0)"


def timed(command: list[str], env: dict[str, str]) -> tuple[float, int]:
    """Returns the seconds that a command takes, and how many tests it passes."""
    start = time.perf_counter()
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{done.stdout[-3000:]}{done.stderr[-3000:]}\n{command[0]} exited {done.returncode}")
    return seconds, int(re.findall(r"(\d+) passed", done.stdout)[-1])


def main(binary: str, *suites: str) -> None:
    imports = min(float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(2))
    print(f"importing PyTorch and Triton takes {imports:.2f} s", flush=True)
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(HERE / "test_operators.py")]
    for suite in suites or [str(HERE / "small"), str(HERE / "large")]:
        commands = {
            "devmatrix": [binary, "--api", "cuda", "--python", sys.executable, "--specs", suite],
            "pytest": pytest,
        }
        for name, command in commands.items():
            with tempfile.TemporaryDirectory() as folder:
                env = {key: tempfile.mkdtemp(dir=folder) for key in CACHES}
                env |= {"SUITE": suite, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
                (cold, tests), (warm, _) = timed(command, env), timed(command, env)
            times = f"cold {cold:.2f} s, warm {warm:.2f} s, warm less the import {warm - imports:.2f} s"
            print(f"{Path(suite).name}, {tests} tests, {name}: {times}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
