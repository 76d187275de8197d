"""Modules that were compiled apart run as one."""

import subprocess

import numpy as np
import pytest

import ptxsim
from ptxsim.program.resolve import resolve
from ptxsim.sources.binaries.linking import join, link
from ptxsim.sources.dwarf import Dwarf
from tests.tools import program, warplens

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
READS_X = """.visible .entry k(.param .u64 out) { .reg .b64 a; .reg .b32 v;
  ld.param.u64 a, [out]; ld.global.u32 v, [x]; st.u32 [a], v; }"""


def printed(*arguments):
    finished = warplens("ptx", *arguments)
    assert (finished.returncode, finished.stderr) == (0, "")
    command = [program("ptxas", (13, 0)), "-arch=sm_90", "-o", "/dev/null", "-"]
    subprocess.run(command, input=finished.stdout, text=True, check=True)
    return finished.stdout


def stored(text, kernel):
    out = np.zeros(1, "i4")
    ptxsim.loads(text).launch(kernel, args=[out])
    return out[0]


@pytest.mark.parametrize("flag", ["-lineinfo", "-G"])
def test_a_program_of_two_files(separate, flag):
    module, out = ptxsim.loads(printed(separate(flag))), np.array([0, 5], "i4")
    report = module.launch("first", args=[out, 1], shared_bytes=4)
    assert (out[0], report.output) == (102 + 3 * (2015 + 7), "first\nsecond\n")

    with pytest.raises(ptxsim.Fault) as fault:
        module.launch("first", args=[out, 2], shared_bytes=4)
    assert str(fault.value.source).endswith("second.cu:5")


def test_dwarf_names_the_right_files(separate):
    text = printed(separate("-G"))
    files, functions = resolve(text).files, Dwarf(text).functions.values()
    assert {(one.get("name"), files[one.get("file")].rpartition("/")[2]) for one in functions} == {
        ("first", "first.cu"),
        ("second", "second.cu"),
        ("other", "second.cu"),
        ("own", "common.h"),
        ("triple<int>", "common.h"),
    }


def test_one_kernel_with_what_it_uses(separate):
    text = printed(separate("-G"), "--kernel", "other")
    assert (stored(text, None), [*resolve(text).variables]) == (4, ["table"])


@pytest.mark.parametrize("order", [1, -1])
def test_a_strong_definition_beats_a_weak_one(order):
    modules = [f"{HEADER}.weak .global .u32 x = 1;{READS_X}", f"{HEADER}.visible .global .u32 x = 2;"]
    assert stored(link(modules[::order]), "k") == 2


def test_complete_modules_share_no_names():
    modules = [f"{HEADER}.visible .global .u32 x = {value};{READS_X}" for value in (1, 2)]
    assert [stored(join(modules), kernel) for kernel in ptxsim.loads(join(modules)).kernels] == [1, 2]
    with pytest.raises(ptxsim.LaunchError, match="more than one defines `x`"):
        link(modules)


@pytest.mark.parametrize("text", ["nonsense", ".func f() {", ".global .u32 x"])
def test_text_that_is_no_module(text):
    with pytest.raises(ptxsim.LaunchError, match="from line 4"):
        link([HEADER, HEADER + text])
