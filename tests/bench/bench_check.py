"""The checker beside ptxas, on fresh compiler output: a cold check, a keystroke and memory, in CPU time."""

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

from ptxsim.checker.diagnostics import Range
from ptxsim.checker.document import Document
from tests.checker.programs import replace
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
# nvcc takes many minutes over a function this long, so LLVM makes it.
ONE_FUNCTION = """
@tile = addrspace(3) global [256 x float] undef, align 4
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
define ptx_kernel void @walk(ptr addrspace(1) %data, ptr addrspace(1) %next) {{
  %at0 = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %sum0 = sitofp i32 %at0 to float
  br label %step0
{steps}
step{count}:
  store float %sum{count}, ptr addrspace(1) %data
  ret void
}}
"""
STEP = """
step{n}:
  %index{n} = add i32 %at{n}, {n}
  %from{n} = getelementptr float, ptr addrspace(1) %data, i32 %index{n}
  %value{n} = load float, ptr addrspace(1) %from{n}
  %slot{n} = and i32 %index{n}, 255
  %in{n} = getelementptr float, ptr addrspace(3) @tile, i32 %slot{n}
  %kept{n} = load float, ptr addrspace(3) %in{n}
  %product{n} = fmul float %sum{n}, %value{n}
  %sum{m} = fadd float %product{n}, %kept{n}
  %large{n} = fcmp ogt float %sum{m}, {n}.5
  br i1 %large{n}, label %jump{n}, label %join{n}
jump{n}:
  store float %sum{m}, ptr addrspace(3) %in{n}
  %link{n} = getelementptr i32, ptr addrspace(1) %next, i32 %at{n}
  %moved{n} = load i32, ptr addrspace(1) %link{n}
  br label %join{n}
join{n}:
  %at{m} = phi i32 [%at{n}, %step{n}], [%moved{n}, %jump{n}]
  br label %step{m}
"""


def cub(pairs):
    return CUB + "".join(f"template void run({key}*, {value}*, int);\n" for key, value in pairs)


def nvcc(source, flag):
    command = [program("nvcc"), "-ptx", f"-arch=sm_{ARCH}", flag, "-x", "cu", "-o", "-"]
    with tempfile.NamedTemporaryFile("w", suffix=".cu") as file:
        file.write(source)
        file.flush()
        return subprocess.check_output([*command, file.name], text=True)


def llvm(source, level):
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(
        cpu=f"sm_{ARCH}", opt=level
    )
    return machine.emit_assembly(binding.parse_assembly(source))


def compiled(compiler, source, *flags):
    """Kept between runs, since compiling takes a minute or two."""
    folder = Path(tempfile.gettempdir(), "warplens-bench")
    folder.mkdir(exist_ok=True)
    path = folder / f"check-{zlib.crc32((source + str(flags)).encode()):08x}.ptx"
    if not path.exists():
        path.write_text(compiler(source, *flags))
    return path


def inputs():
    count = 3600
    steps = "".join(STEP.format(n=number, m=number + 1) for number in range(count))
    return {
        "CUB, nvcc `-O3`": compiled(nvcc, cub(itertools.product(KEYS, VALUES)), "-O3"),
        "CUB, nvcc `-G`": compiled(nvcc, cub([("float", "int"), ("float", "short")]), "-G"),
        "One function, LLVM": compiled(llvm, ONE_FUNCTION.format(steps=steps, count=count), 0),
    }


# A child starts with its parent's peak memory, so the parent is kept small.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def process(*command):
    """CPU seconds and peak bytes of a whole process, which must succeed."""
    return tuple(map(float, subprocess.check_output([sys.executable, "-c", MEASURE, *command]).split()))


def keystrokes(document, typed, places=12):
    """Types a line in several places, a character at a time. Returns the time from each key to its errors."""
    rng = random.Random(1)
    candidates = [number for number, line in enumerate(document.lines, 1) if line.startswith("\tld.")]
    times = []
    for line in rng.sample(candidates, places):
        replace(document, Range(line, 1, line, 1), "\n")
        for column, key in enumerate(typed, 1):
            start = time.process_time()
            replace(document, Range(line, column, line, column), key)
            errors = document.errors()
            times.append(time.process_time() - start)
            assert errors or column == len(typed)
        replace(document, Range(line, 1, line + 1, 1), "")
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
    slower, larger = large_seconds / seconds, large_memory / memory
    return f"Ten times the size: {slower:.1f}x the time, {larger:.1f}x the memory."


def main():
    paths = inputs()
    print(
        "| Input | Lines | ptxas, check only | ptxas `-O0` | `warplens check` | Keystroke, median "
        "| 95th percentile | In a declaration | Peak memory |"
    )
    print("| --- " * 9 + "|")
    for name, path in paths.items():
        print(row(name, path), flush=True)
    print(f"\n{growth(next(iter(paths.values())))}")


if __name__ == "__main__":
    main()
