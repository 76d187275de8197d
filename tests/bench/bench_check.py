"""The checker beside ptxas, on fresh nvcc output: a cold check, a keystroke, and memory. Times are CPU time."""

import gc
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

from ptxsim.analysis.diagnostics import Range
from ptxsim.analysis.document import Document
from tests.tools import WARPLENS, program

ARCH = "80"
KEYS = ["float", "double", "int", "unsigned", "long long", "short", "unsigned char", "unsigned long long"]
VALUES = ["int", "double", "short"]
CUB = """
#include <cub/cub.cuh>
template <class K, class V> void run(K* keys, V* values, int n) {
  size_t bytes = 0;
  cub::DeviceRadixSort::SortPairs(nullptr, bytes, keys, keys, values, values, n);
  cub::DeviceScan::InclusiveSum(nullptr, bytes, keys, values, n);
  cub::DeviceReduce::Sum(nullptr, bytes, keys, values, n);
}
"""
ONE_FUNCTION = """
__global__ void walk(float* data, int* next, int n) {
  __shared__ float tile[256];
  int at = threadIdx.x;
  float sum = 0;
  STEPS
  data[threadIdx.x] = sum;
}
"""
STEP = """
  sum = sum * data[at + NUMBER] + tile[(at + NUMBER) & 255];
  if (sum > NUMBER.5f) { tile[at & 255] = sum; at = next[at] ^ NUMBER; data[at] = __sinf(sum); }
"""


def cub(pairs):
    return CUB + "".join(f"template void run({key}*, {value}*, int);\n" for key, value in pairs)


def compiled(source, *flags):
    """Kept between runs, since nvcc takes a minute or two over these."""
    folder = Path(tempfile.gettempdir(), "warplens-bench")
    folder.mkdir(exist_ok=True)
    path = folder / f"check-{zlib.crc32((source + str(flags)).encode()):08x}.ptx"
    if not path.exists():
        path.with_suffix(".cu").write_text(source)
        command = [program("nvcc"), "-ptx", f"-arch=sm_{ARCH}", *flags, path.with_suffix(".cu"), "-o", path]
        subprocess.run(command, check=True)
    return path


def inputs():
    steps = "".join(STEP.replace("NUMBER", str(number)) for number in range(4000))
    return {
        "CUB, `-O3`": compiled(cub(itertools.product(KEYS, VALUES)), "-O3"),
        "CUB, `-G`": compiled(cub([("float", "int"), ("float", "short")]), "-G"),
        "One function": compiled(ONE_FUNCTION.replace("STEPS", steps), "-O3"),
    }


def process(*command):
    """CPU seconds and peak bytes of a whole process, which must succeed."""
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def keystrokes(document, typed, places=12):
    """Types a line in several places, a character at a time. Returns the time from each key to its errors."""
    rng = random.Random(1)
    candidates = [number for number, line in enumerate(document.lines, 1) if line.startswith("\tld.")]
    times = []
    for line in rng.sample(candidates, places):
        document.edit(Range(line, 1, line, 1), "\n")
        for column, key in enumerate(typed, 1):
            start = time.process_time()
            document.edit(Range(line, column, line, column), key)
            errors = document.errors()
            times.append(time.process_time() - start)
            assert errors or column == len(typed)
        document.edit(Range(line, 1, line + 1, 1), "")
    return times


def row(name, path):
    ptxas = program("ptxas")
    rounds = [
        (process(ptxas, f"-arch=compute_{ARCH}", path)[0], *process(*WARPLENS, "check", path))
        for _ in range(3)
    ]
    check_only, cold, memory = map(min, zip(*rounds, strict=True))
    unoptimised, _ = process(ptxas, f"-arch=sm_{ARCH}", "-O0", "-o", os.devnull, path)
    document = Document(path.read_text())
    document.diagnostics()
    gc.collect()
    gc.freeze()
    times = keystrokes(document, "add.s32 %r1, %r1, 1;")
    key, slow_key = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    declaration = statistics.median(keystrokes(document, ".reg .b32 t;", places=2))
    cells = [
        name,
        f"{len(document.lines):,}",
        f"{check_only:.2f} s",
        f"{unoptimised:.2f} s",
        f"{cold:.2f} s ({cold / check_only:.1f}x check, {cold / unoptimised:.2f}x `-O0`)",
        f"{key * 1000:.1f} ms ({check_only / key:.0f}x sooner)",
        f"{slow_key * 1000:.1f} ms",
        f"{declaration * 1000:.1f} ms",
        f"{memory / 1e6:.0f} MB ({memory / path.stat().st_size:.0f}x the file)",
    ]
    return f"| {' | '.join(cells)} |"


def growth(path):
    """Ten copies of the functions, with their names made distinct."""
    text = path.read_text()
    header, _, rest = text.partition(".address_size 64")
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder, "large.ptx")
        large.write_text(
            header + ".address_size 64" + "".join(rest.replace("_Z", f"_Z{copy}_") for copy in range(10))
        )
        (seconds, memory), (large_seconds, large_memory) = (
            process(*WARPLENS, "check", one) for one in (path, large)
        )
    return f"Ten times the size: {large_seconds / seconds:.1f}x the time, {large_memory / memory:.1f}x the memory."


def main():
    paths = inputs()
    print(
        "| Input | Lines | ptxas, check only | ptxas `-O0` | `warplens check` | Keystroke, median "
        "| 95th percentile | In a declaration | Peak memory |"
    )
    print("| --- " * 9 + "|")
    for name, path in paths.items():
        print(row(name, path), flush=True)
    print(f"\n{growth(paths['CUB, `-O3`'])}")


if __name__ == "__main__":
    main()
