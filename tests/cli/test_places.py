"""A finding leads with the user's own line, in text, in JSON and in Python."""

import json
import subprocess

import numpy as np
import pytest

import ptxsim
from ptxsim.report import SourceLine
from tests.tools import WARPLENS, program

FILES = {
    "src/k.cu": """#include "helpers.cuh"
#include <cutlass/put.h>
extern "C" __global__ void own(int* y) {
  bump(y);
}
extern "C" __global__ void installed(int* y) {
  put(y + 9);
}
extern "C" __global__ void twice(int* y, int at) {
  atomicAdd(y + at, 1);
  atomicAdd(y + 9 - at, 2);
}
extern "C" __global__ void racy(int* y) {
  put(y);
  put(y + 1 + blockIdx.x);
}
""",
    "include/helpers.cuh": "__device__ __forceinline__ void bump(int* y) {\n  atomicAdd(y + 9, 1);\n}\n",
    "third/include/cutlass/put.h": "__device__ inline void put(int* y) { *y = blockIdx.x; }\n",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    program("nvcc")
    folder = tmp_path_factory.mktemp("project").resolve()
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="module", params=[[], ["-G"]], ids=["optimised", "-G"])
def module(request, folder):
    return ptxsim.load(
        folder / "src/k.cu", [*request.param, f"-I{folder}/include", f"-I{folder}/third/include"]
    )


def fault_of(module, kernel, *args):
    with pytest.raises(ptxsim.Fault) as raised:
        module.launch(kernel, args=[np.zeros(4, np.int32), *args])
    return raised.value


def test_a_header_in_another_folder_is_the_users(module, folder, monkeypatch):
    fault = fault_of(module, "own")
    assert fault.source == SourceLine(str(folder / "include/helpers.cuh"), 2)
    assert fault.calls == (SourceLine(str(folder / "src/k.cu"), 4),)
    monkeypatch.chdir(folder)
    assert str(fault).startswith("include/helpers.cuh:2: out-of-bounds: ")
    assert "called from src/k.cu:4" in str(fault)


@pytest.mark.parametrize(("launch", "line"), [(["installed"], 7), (["twice", 9], 10), (["twice", 0], 11)])
def test_a_librarys_code_counts_as_its_call(module, folder, launch, line):
    fault = fault_of(module, *launch)
    assert (fault.source, fault.calls) == (SourceLine(str(folder / "src/k.cu"), line), ())


def test_a_race_in_a_library_names_the_calls_that_may_have_led_there(module):
    (race,) = module.launch("racy", grid=2, args=[np.zeros(4, np.int32)]).findings
    lines = race.source and race.source.line, {other.source.line for other in race.related}
    assert lines == ((None, {14, 15}) if "debug" in module.ptx.partition(".address_size")[0] else (14, {14}))


def test_the_command_line_gives_paths_that_work_from_the_current_folder(folder):
    args, flags = [{"name": "y", "type": "s32", "count": 4}], ["-I../include", "-I../third/include"]
    launch = {"program": "k.cu", "nvccFlags": flags, "kernel": "own", "grid": 1, "block": 1, "args": args}
    (folder / "src/k.json").write_text(json.dumps(launch))

    def run(*options):
        command = [*WARPLENS, "run", "src/k.json", *options]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout

    assert "\ninclude/helpers.cuh:2: out-of-bounds: " in run()
    fault = json.loads(run("--format", "json"))["fault"]
    assert fault["source"] == {"file": str(folder / "include/helpers.cuh"), "line": 2}
    assert fault["calls"] == [{"file": str(folder / "src/k.cu"), "line": 4}]
