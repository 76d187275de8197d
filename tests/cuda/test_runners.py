"""Test runners as the command: a finding in any of their children fails the run."""

import sys

import pytest

from tests.cuda.conftest import PROGRAMS
from tests.tools import program, warplens

CLIENT = f"""import sys
sys.path.insert(0, {str(PROGRAMS)!r})
from ctypes import c_int, c_uint64
from driver import call, get, pointers, start

def test_that_hides_a_fault():
    kernel = get("cuModuleGetFunction", start(), b"count")
    first, out = c_int(1), c_uint64(get("cuMemAlloc_v2", 4))
    call("cuLaunchKernel", kernel, 1, 1, 1, 2, 1, 1, 0, 0, pointers(first, out), 0)
    try:
        call("cuCtxSynchronize")
    except AssertionError:
        call("cuDevicePrimaryCtxReset_v2", 0)

if __name__ == "__main__":
    test_that_hides_a_fault()
"""


@pytest.mark.parametrize("runner", ["pytest", "ctest"])
def test_a_fault_that_a_passing_test_hides_fails_the_run(tmp_path, runner):
    (test := tmp_path / "test_kernel.py").write_text(CLIENT)
    if runner == "pytest":
        command = ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", test]
    else:
        tests = (f'add_test({name} "{sys.executable}" -S "{test}")\n' for name in ("one", "two"))
        (tmp_path / "CTestTestfile.cmake").write_text("".join(tests))
        command = [program("ctest"), "-j2", "--test-dir", tmp_path]
    done = warplens("exec", "--", *command)
    assert done.returncode == 1
    assert {"pytest": "1 passed", "ctest": "100% tests passed"}[runner] in done.stdout
    assert "out-of-bounds: write of 4 bytes" in done.stderr
