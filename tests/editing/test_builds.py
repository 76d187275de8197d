"""Two builds from different folders normalise to one text, whose debug information still reads the same."""

import os
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.editing.rewrites import compiled, machine_code, normalized
from tests.tools import program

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
# Older compilers also index the entries by offset. The only function's entry is at 20.
INDEXED = """\
.version 8.0
.target sm_80, debug
.address_size 64
.file 1 "k.cu"
.visible .entry k() {
.loc 1 1 1
ret; }
.section .debug_abbrev {
.b8 1, 17, 1, 3, 8, 27, 8, 0, 0, 2, 46, 0, 3, 8, 0, 0, 0
}
.section .debug_info {
.b32 20
.b8 2, 0
.b32 .debug_abbrev
.b8 8, 1, 47, 97, 47, 107, 0, 47, 97, 0
.b8 2, 107, 0, 0
}
.section .debug_pubnames {
.b32 20
.b8 2, 0
.b32 .debug_info
.b32 24
.b32 20
.b8 107, 0
.b32 0
}
"""


def dumped(text, folder, *flags):
    """LLVM's reading of the assembled debug information, without offsets, folders and hashes."""
    assert machine_code(text, folder, "-c", *flags)
    command = [program("llvm-dwarfdump"), "--debug-info", "--diff", folder / "out.cubin"]
    dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    dump = re.sub(r".*(Compile Unit|DW_AT_comp_dir).*|0x[\da-f]{8}:?|(?<=\")[^\"\n]*/", "", dump)
    return re.sub(r"\"_Z\w*(?:_INTERNAL_|_GLOBAL__N_)\w+", "", dump)


def check_builds(one, two, folder, *flags):
    assert one != two
    assert normalized(one) == normalized(two) == normalized(normalized(two))
    old, new = (machine_code(text, folder, "-c", *flags).values() for text in (two, normalized(two)))
    assert list(old) == list(new)
    if ".debug_info" in one:
        assert "DW_TAG_subprogram" in (expected := dumped(two, folder, *flags))
        assert dumped(normalized(two), folder, *flags) == expected


@pytest.mark.parametrize("flag", ["-O3", "-lineinfo", "-G"])
def test_nvcc(tmp_path, flag):
    one, two = (compiled(tmp_path / folder, CUDA, flag) for folder in FOLDERS)
    assert "_INTERNAL_" in one
    check_builds(one, two, tmp_path, *["-g"] * (flag == "-G"))


def test_triton(tmp_path):
    pytest.importorskip("triton")

    def build(folder):
        folder.mkdir()
        (folder / "total.py").write_text(TRITON)
        environment = {**os.environ, "TRITON_CACHE_DIR": str(folder)}
        return subprocess.check_output([sys.executable, folder / "total.py"], env=environment, text=True)

    check_builds(*(build(tmp_path / folder) for folder in FOLDERS), tmp_path, "-g")


def test_names_that_the_host_looks_up_stay(tmp_path):
    text = compiled(tmp_path, SEEN_BY_THE_HOST, "-G")
    names = r"\w+_GLOBAL__N_\w+"
    assert re.findall(names, normalized(text)) == re.findall(names, text) != []


def test_static_names_of_two_files_with_one_name_stay_apart():
    text = "".join(
        f".func _ZN27_INTERNAL_{hash}_4_k_cu_k1fEv() {{ ret; }}\n" for hash in ("1234abcd", "5678abcd")
    )
    assert normalized(text) == text
    assert normalized(text.split("\n")[0]) == ".func _ZN25_INTERNAL_00000000_4_k_cu1fEv() { ret; }"


def test_an_index_follows_its_entries(tmp_path):
    normal = normalized(INDEXED)
    assert ".b8 8, 1, 107, 0, 46, 0\n" in normal
    assert ".b32 .debug_info\n.b32 20\n.b32 16\n" in normal
    assert dumped(normal, tmp_path, "-g") == dumped(INDEXED, tmp_path, "-g")


@pytest.mark.parametrize(("size", "is_rewritten"), [(19, True), (20, False)])
def test_a_number_of_more_than_19_bytes_is_damage(size, is_rewritten):
    text = INDEXED.replace(".b8 1, 17, 1,", f".b8 129, {'128, ' * (size - 2)}0, 17, 1,")
    assert (".b8 8, 1, 107, 0, 46, 0\n" in normalized(text)) == is_rewritten


@pytest.mark.parametrize(
    ("old", "new"),
    [("27, 8", "27, 99"), (".b32 20", ".b32 19"), (".b8 2, 0", ".b8 5, 0"), ("97, 0\n", "97, 0 ")],
    ids=["form", "length", "version", "layout"],
)
def test_sections_that_are_not_understood_stay_whole(old, new):
    text = INDEXED.replace(old, new, 1)
    assert normalized(text) == text


@given(st.lists(st.tuples(st.integers(0, 99), st.sampled_from(["0", "1", "2", "8", "47", "255", "-1", "x"]))))
def test_any_bytes_settle_at_once(changes):
    start = INDEXED.index(".section")
    pieces = re.split(r"(?<= )(\d+)", INDEXED[start:])
    for at, datum in changes:
        pieces[at % (len(pieces) // 2) * 2 + 1] = datum
    normal = normalized(INDEXED[:start] + "".join(pieces))
    assert normalized(normal) == normal
