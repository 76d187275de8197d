"""What a small launch costs: as a whole process, and repeated from Python."""

import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path
from statistics import median

import numpy as np

import ptxsim
from tests.tools import EXAMPLES, WARPLENS

SAXPY = EXAMPLES / "saxpy" / "saxpy.ptx"


def process_seconds(command, cache):
    """CPU time, its children's included."""
    # An installed package has its bytecode, which a checkout may lack.
    bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache.parent / "bytecode")}
    environment = {**os.environ, **bytecode, "WARPLENS_CACHE_DIR": str(cache)}
    before = os.times()
    subprocess.run(command, env=environment, check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main():
    run = [*WARPLENS, "run", SAXPY.with_suffix(".launch.json")]
    imports = [sys.executable, "-c", "import numpy, llvmlite.binding, click, msgspec"]
    print("| saxpy, 1,000 elements | Time |\n| --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        process_seconds(run, Path(folder, "warm-up"))
        cache = Path(folder, "cache")
        print(f"| `warplens run`, empty cache | {process_seconds(run, cache):.2f} s |")
        for title, command in ("`warplens run`, warm cache", run), ("Importing its libraries alone", imports):
            print(f"| {title} | {median(process_seconds(command, cache) for _ in range(5)):.2f} s |")
    module, arguments = ptxsim.load(SAXPY), [1000, 2.5, np.ones(1000, np.float32), np.ones(1000, np.float32)]
    for checks in False, True:
        timer = timeit.Timer(lambda checks=checks: module.launch("saxpy", 4, 256, arguments, checks=checks))
        best = min(timer.repeat(500, 1))
        print(f"| A repeated `launch`, checks {'on' if checks else 'off'} | {best * 1e6:.0f} µs |")


if __name__ == "__main__":
    main()
