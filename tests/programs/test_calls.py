import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest

import ptxsim
from tests.tools import program

SOURCE = "calls"
FUSED = ["fused-recursion", "function_pointers", "virtual_calls", "jump_table"]
PER_THREAD = [
    "recursion",
    "mutual_recursion",
    "recursive_arrays",
    "function_pointers",
    "virtual_calls",
    "switches",
    "jump_table",
    "dynamic_arrays",
    "structs_by_value",
    "address_initialisers",
]


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    library = tmp_path_factory.mktemp("host") / "calls.so"
    source = Path(__file__).with_name("calls.cu")
    subprocess.run([program("g++"), "-x", "c++", "-shared", "-fPIC", source, "-o", library], check=True)
    return ctypes.CDLL(library)


@pytest.mark.parametrize("name", PER_THREAD)
def test_agrees_with_the_host_build(run, host, name):
    out = np.zeros(150, np.uint64)
    run(name, 2, 75, [out])
    twin = host[name]
    twin.restype = ctypes.c_uint64
    assert out.tolist() == [twin(i) for i in range(len(out))]


@pytest.mark.parametrize("name", ["struct_parameter", "grid_constant"])
def test_a_kernel_takes_a_struct_with_pointers(run, name):
    values, out, order = np.arange(8, dtype=np.float32), np.zeros(64, np.float32), [7, 2, 5, 3]
    run(name, 1, 64, [(np.int8(3), values, np.int16(40), np.float64(1.5), out, *map(np.int32, order))])
    i = np.arange(64)
    assert out.tolist() == np.where(i < 40, values[order][i % 4] * 1.5 + 3 * i, 0).tolist()


def test_endless_recursion_overflows_the_stack(module):
    with pytest.raises(ptxsim.Fault) as raised:
        module.launch("endless_recursion", 1, 1, [np.zeros(1, np.uint64)])
    assert raised.value.kind == "stack-overflow"
