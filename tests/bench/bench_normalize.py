"""Normalising an ATP trace, beside one `sed -i` for each kernel. Both run as whole processes."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from tests.tools import WARPLENS

ROWS, KERNELS = 200_000, 200
TAIL = "gfx803 {42} 0 0 HSA_PACKET_TYPE_KERNEL_DISPATCH 0 {5122,1,64,1,1,0,1024,1,1,0,0,4096,0x1000,0,{0}}"


def hip_name(kernel):
    functor = f"_Z{len(kernel)}{kernel}16grid_launch_parmPfS0__functor"
    return f"ZN12_GLOBAL__N_1{len(functor)}{functor}19__cxxamp_trampolineEiiiiiiPKfPf"


def write_trace(path, names, rows):
    with path.open("w") as file:
        file.write(f"TraceFileVersion=3.2\n=====hsa Kernel Timestamp Output=====\n{rows}\n")
        for row in range(rows):
            file.write(f"{names[row % len(names)]} 0x1000 {row * 1000} {row * 1000 + 700} {TAIL}\n")


def timed(commands):
    """Wall and CPU seconds."""
    wall, cpu = time.perf_counter(), sum(os.times()[2:4])
    for command in commands:
        subprocess.run(command, check=True)
    return time.perf_counter() - wall, sum(os.times()[2:4]) - cpu


def ours(path, names, rows):
    times = []
    for _ in range(3):
        write_trace(path, names, rows)
        times.append(timed([[*WARPLENS, "normalize", "--in-place", path]]))
    return min(times)


def main():
    names = {hip_name(f"kernel_{n}"): f"kernel_{n}" for n in range(KERNELS)}
    with tempfile.TemporaryDirectory() as folder:
        path, peer_path = Path(folder, "ours.atp"), Path(folder, "peer.atp")
        results = {f"warplens, {ROWS * 5:,} rows": ours(path, list(names), ROWS * 5)}
        base = results[f"warplens, {ROWS:,} rows"] = ours(path, list(names), ROWS)
        if shutil.which("sed"):
            write_trace(peer_path, list(names), ROWS)
            # sed is handed the short names, so it pays for no demangling.
            commands = (["sed", "-i.old", f"s/{old}/{new}/g", peer_path] for old, new in names.items())
            results[f"`sed -i` for each kernel, {ROWS:,} rows"] = timed(commands)
            assert path.read_bytes() == peer_path.read_bytes()
    print(f"| ATP of {KERNELS} kernels | Wall (s) | CPU (s) | Wall, relative | CPU, relative |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for label, (wall, cpu) in results.items():
        print(f"| {label} | {wall:.2f} | {cpu:.2f} | {wall / base[0]:.1f} | {cpu / base[1]:.1f} |")


if __name__ == "__main__":
    main()
