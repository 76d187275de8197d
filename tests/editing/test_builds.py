"""Two builds from different folders normalise to one text, but for DWARF, which is left alone."""

import os
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptxsim.editing.normalizing import warnings
from tests.editing.rewrites import compiled, machine_code, normalized

FOLDERS = ["a", "a much longer name é" * 6]
CUDA = """
namespace {
struct Empty { __device__ float operator()(float x) const { return x + 1; } };
__device__ const Empty next;
__device__ int unused;
__device__ __noinline__ float twice(float x) { return 2 * next(x); }
}
static __device__ __noinline__ float pick(float* row, int n) { __shared__ float s[8]; s[n] = *row; return s[7]; }
template <int N> __global__ void sum(float* data, int n) { data[N] = twice(pick(data, n)); }
template __global__ void sum<1>(float*, int);
"""  # noqa: E501
SEEN_BY_THE_HOST = """
namespace { __device__ int counter; __global__ void count(int step) { counter += step; } }
void host() { count<<<1, 1>>>(1); }
"""
TRITON = """
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def total(x, out):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, 256))))

source = triton.compiler.ASTSource(total, {"x": "*fp32", "out": "*fp32"})
print(triton.compile(source, target=GPUTarget("cuda", 80, 32)).asm["ptx"])
"""
STRINGS = """\
.section .debug_str {
$L__info_string0:
.b8 95,90,78,50,55,95,73,78,84,69,82,78,65,76,95,49,50,51,52,97,98,99,100,95,52,95,107,95,99,117,95,107
.b8 49,102,69,118,0
$L__info_string1:
.b8 107,0
}
"""


def split(text):
    """The code, and the DWARF that follows it."""
    return re.split(r"(?=\.section\s+\.debug_(?:abbrev|loc))", text, maxsplit=1)


def check_code(text, folder, *flags):
    old, new = (machine_code(one, folder, "-c", *flags).values() for one in (text, normalized(text)))
    assert list(old) == list(new)
    assert normalized(normalized(text)) == normalized(text)


@pytest.mark.parametrize("flag", ["-O3", "-lineinfo"])
def test_nvcc(tmp_path, flag):
    one, two = (compiled(tmp_path / folder, CUDA, flag) for folder in FOLDERS)
    assert "_INTERNAL_" in one
    assert one != two
    assert normalized(one) == normalized(two)
    assert warnings(one) == []
    check_code(two, tmp_path)


def test_a_debug_build_keeps_its_dwarf_and_the_names_in_it(tmp_path):
    text = compiled(tmp_path, CUDA, "-G")
    assert split(normalized(text))[1].split() == re.sub(r'".*/sum.cu"', '"sum.cu"', split(text)[1]).split()
    assert re.findall(r"\w*_INTERNAL_\w+", normalized(text)) == re.findall(r"\w*_INTERNAL_\w+", text) != []
    [(offset, message)] = warnings(text)
    assert text[offset:].split()[1] == ".debug_info"
    assert "build folder" in message
    check_code(text, tmp_path, "-g")


def test_triton(tmp_path):
    pytest.importorskip("triton")

    def build(folder):
        folder.mkdir()
        (folder / "total.py").write_text(TRITON)
        environment = {**os.environ, "TRITON_CACHE_DIR": str(folder)}
        return subprocess.check_output([sys.executable, folder / "total.py"], env=environment, text=True)

    one, two = (build(tmp_path / folder) for folder in FOLDERS)
    assert split(one)[0] != split(two)[0]
    assert split(normalized(one))[0] == split(normalized(two))[0]
    assert split(normalized(two))[1] == split(two)[1]
    check_code(two, tmp_path, "-g")


def test_names_that_the_host_looks_up_stay(tmp_path):
    text = compiled(tmp_path, SEEN_BY_THE_HOST)
    names = r"\w+_GLOBAL__N_\w+"
    assert re.findall(names, normalized(text)) == re.findall(names, text) != []


def test_static_names_of_two_files_with_one_name_stay_apart():
    text = "".join(
        f".func _ZN27_INTERNAL_{hash}_4_k_cu_k1fEv() {{ ret; }}\n" for hash in ("1234abcd", "5678abcd")
    )
    assert normalized(text) == text
    assert normalized(text.split("\n")[0]) == ".func _ZN25_INTERNAL_00000000_4_k_cu1fEv() { ret; }"


def test_strings_change_only_if_each_has_a_label():
    name = ",".join(map(str, b"_ZN25_INTERNAL_00000000_4_k_cu1fEv\0"))
    assert f"$L__info_string0:\n.b8 {name}\n$L__info_string1:\n.b8 107,0\n" in normalized(STRINGS)
    unlabelled = STRINGS.replace("$L__info_string1:\n", "")
    assert normalized(unlabelled) == unlabelled


@given(st.lists(st.tuples(st.integers(0, 99), st.sampled_from(["0", "48", "255", "999", "-1", "x", "\n"]))))
def test_any_bytes_settle_at_once(changes):
    pieces = re.split(r"(?<=[ ,])(\d+)", STRINGS)
    for at, datum in changes:
        pieces[at % (len(pieces) // 2) * 2 + 1] = datum
    normal = normalized("".join(pieces))
    assert normalized(normal) == normal
