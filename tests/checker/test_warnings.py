"""Each warning, beside the nearest code that is right."""

import subprocess

import pytest

from ptxsim.checker.document import Document
from tests.checker.programs import assembles, codes, kernel
from tests.tools import program

USE = "st.global.u32 [%rd1], %r2;"
TILE = ".shared .align 16 .b8 tile[64];"
LOW = "setp.lt.u32 %p1, %r1, 16;"
STRIDE = "L: bar.sync 0; add.u32 %r2, %r2, 128;"

WARNED = {
    "uninitialized-register": [
        USE,
        "add.u32 %r2, %r2, 1;",
        f"{USE} mov.u32 %r2, 1;",
        f"@%p2 bra ELSE; mov.u32 %r2, 1; bra END; ELSE: {USE} END:",
        f"{{ .reg .b32 %r2; mov.u32 %r2, 1; }} {USE}",
        f"mov.u32 %r2, %r3; {USE}",
        "@%p1 exit;",
        "ld.global.u32 %r2, [%rd2];",
    ],
    "misaligned-access": [
        f"{TILE} ld.shared.u32 %r2, [tile+2];",
        f"{TILE} mov.u32 %r2, tile; add.u32 %r2, %r2, 8; ld.shared.v4.f32 {{%f0, %f1, %f2, %f3}}, [%r2];",
        f"{TILE} cvta.shared.u64 %rd2, tile; @%p2 bra L; L: atom.add.u64 %rd3, [%rd2+4], 1;",
        "ld.param.u32 %r2, [out+2];",
    ],
    "out-of-bounds": [
        f"{TILE} ld.shared.u32 %r2, [tile+64];",
        f"{TILE} ld.shared.u32 %r2, [tile+-4];",
        f"{TILE} mov.u32 %r2, tile+60; st.shared.u32 [%r2+2*2], 0;",
        "ld.global.u32 %r2, table[4];",
        "ld.global.u64 %rd2, [g];",
    ],
    "address-space-mismatch": [
        f"{TILE} mov.u64 %rd2, tile; st.global.u32 [%rd2], 0;",
        f"{TILE} mov.u64 %rd2, tile; mad.wide.u32 %rd3, %r1, 4, %rd2; st.u32 [%rd3], 0;",
        f"{TILE} mov.u32 %r2, tile; cvt.u64.u32 %rd2, %r2; cvta.to.global.u64 %rd3, %rd2;",
        f"{TILE} cvta.shared.u64 %rd2, tile; st.shared.u32 [%rd2], 0;",
        ".local .u32 slot; mov.u64 %rd2, slot; st.u32 [%rd2], 0;",
        "cvta.to.shared.u64 %rd2, %rd1; st.u32 [%rd2], 0;",
    ],
    "converted-twice": [
        f"{TILE} mov.u64 %rd2, tile; cvta.shared.u64 %rd2, %rd2; cvta.shared.u64 %rd2, %rd2;",
        f"{TILE} mov.u64 %rd2, tile; cvta.to.shared.u64 %rd3, %rd2;",
        "cvta.to.local.u64 %rd2, %rd1; add.u64 %rd3, %rd2, 4; cvta.to.local.u64 %rd4, %rd3;",
    ],
    "narrow-constant": ["st.global.f64 [%rd1], 0f3F800000;", "add.f64 %rd2, %rd1, 0f3F800000;"],
    "divergent-barrier": [
        f"{LOW} @%p1 bra L; bar.sync 0; L: bar.sync 0;",
        f"{LOW} @%p1 bra IN; bra L; IN: barrier.sync 0; L: st.u32 [%rd1], 0;",
        f"{LOW} @%p1 bar.sync 0; st.u32 [%rd1], 0;",
        f"{LOW} L: @%p1 bra SKIP; bar.sync 0; SKIP: bar.sync 0; @%p2 bra L;",
        f"{LOW} @%p1 bra END; L: bar.sync 0; @%p2 bra L; END: st.u32 [%rd1], 0;",
        f"mov.u32 %r2, 0; L: bar.sync 0; add.u32 %r2, %r2, 1; setp.lt.u32 %p1, %r2, %r1; @%p1 bra L; {USE}",
        f"mov.u32 %r2, 0; {STRIDE} setp.lt.u32 %p1, %r1, %r2; @%p1 bra E; bra L; E: {USE}",
    ],
    "unreachable-code": ["bra L; mov.u32 %r2, 1; L:", "exit; L: mov.u32 %r2, 1; bra L;"],
    "unused-declaration": [".local .u32 slot;", ".reg .b32 a, b; mov.u32 a, 1;"],
}

QUIET = [
    "st.global.f64 [%rd1], 0f00000000; st.global.f32 [%rd1], 0f3F800000; st.global.f64 [%rd1], 1.0;",
    f"@%p2 mov.u32 %r2, 1; {USE}",
    f"L: @%p2 {USE} mov.u32 %r2, 1; @%p2 bra L;",
    f"mov.u32 %r02, 1; {USE}",
    f"{{ mov.u32 %r2, 1; }} {USE}",
    "mov.b64 %rd2, {%r1, %r3}; st.u64 [%rd1], %rd2;",
    f"mov.u32 %r2, %r3; @%p2 bra L; mov.u32 %r2, 1; L: @!%p2 {USE}",
    f"T: .branchtargets A, B; brx.idx %r1, T; A: mov.u32 %r2, 1; B: {USE}",
    f"{TILE} ld.shared.v2.u32 {{%r2, %r3}}, [tile+56]; ld.u32 %r2, [tile];",
    f"{TILE} mov.u32 %r2, tile; add.u32 %r2, %r2, %r1; ld.shared.u32 %r3, [%r2+66];",
    f"{TILE} mov.u32 %r2, tile+-4; L: ld.shared.u32 %r3, [%r2+4]; add.u32 %r2, %r2, 4; @%p2 bra L;",
    f"{TILE} mov.u64 %rd2, tile; @%p2 cvta.shared.u64 %rd2, %rd2; @%p2 st.u32 [%rd2], 0;",
    f"{TILE} mov.u64 %rd2, tile; mov.u64 %rd2, %rd1; st.u32 [%rd2], 0;",
    f"{TILE} mov.u64 %rd2, tile; sub.u64 %rd3, %rd1, %rd2; st.u32 [%rd3], 0;",
    f"{TILE} cvta.shared.u64 %rd2, tile; cvta.to.shared.u64 %rd3, %rd2; st.shared.u32 [%rd3], 0;",
    "mov.u64 %rd2, table; cvta.global.u64 %rd3, %rd2; st.u32 [%rd2], 0; st.global.u32 [%rd3], 0;",
    f"{LOW} @%p1 bra END; bar.sync 0; st.u32 [%rd1], 0; END:",
    f"{LOW} @%p1 bra L; bar.sync 1, 32; L: st.u32 [%rd1], 0;",
    f"{LOW} @%p1 bra ELSE; bar.sync 0; bra L; ELSE: bar.sync 0; L: st.u32 [%rd1], 0;",
    f"{LOW} @%p1 bra L; st.u32 [%rd1], 0; L: bar.sync 0;",
    "@%p2 bra L; bar.sync 0; L: st.u32 [%rd1], 0;",
    f"{LOW} bar.red.or.pred %p0, 0, %p1; @%p0 bra L; bar.sync 0; L: st.u32 [%rd1], 0;",
    f"mov.u32 %r2, %r1; {LOW} @!%p1 bra E; {STRIDE} setp.lt.u32 %p0, %r2, 512; @%p0 bra L; E: {USE}",
    f"add.u32 %r2, %r1, -512; {STRIDE} setp.ne.u32 %p0, %r2, %r1; @%p0 bra L; {USE}",
    "bra L; bra L; L:",
]


@pytest.mark.parametrize(
    ("code", "body"), [(code, body) for code, bodies in WARNED.items() for body in bodies]
)
def test_warned(code, body):
    assert codes(kernel(body)) == [code]


@pytest.mark.parametrize("body", QUIET)
def test_quiet(body):
    assert codes(kernel(body)) == []


def test_ptxas_lets_all_of_these_through():
    bodies = [*QUIET, *(body for bodies in WARNED.values() for body in bodies)]
    assert [body for body in bodies if not assembles(kernel(body))] == []


def test_a_mistake_that_hides_a_write_causes_no_warning():
    assert codes(kernel(f"mov.u32 %r2 1; {USE}")) == ["syntax-error"]
    assert codes(kernel(f"moov.u32 %r2, 1; {USE}")) == ["unknown-opcode"]
    assert codes(kernel("bra LL; mov.u32 %r2, 1; L1:")) == ["unknown-name"]


CUDA = """
#include <cooperative_groups.h>
#include <cub/block/block_scan.cuh>
#include <mma.h>
using namespace nvcuda;
struct Shape { __device__ virtual int area(int side) { return side; } };
struct Square : Shape { __device__ int area(int side) override { return side * side; } };
__device__ int values[4] = {1, 2, 3, 4}, *second = values + 1;
__global__ void everything(int* data, half* a, float* c, int n) {
  if (threadIdx.x >= n) return;
  __shared__ cub::BlockScan<int, 128>::TempStorage storage;
  cub::BlockScan<int, 128>(storage).ExclusiveSum(data[threadIdx.x], data[threadIdx.x]);
  cooperative_groups::this_grid().sync();
  Shape shape; Square square;
  printf("%d %f\\n", (n > 9 ? &shape : &square)->area(*second), sinf(c[0]));
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> x;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> y;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> z;
  wmma::fill_fragment(z, 0); wmma::load_matrix_sync(x, a, 16); wmma::load_matrix_sync(y, a, 16);
  wmma::mma_sync(z, x, y, z); wmma::store_matrix_sync(c, z, 16, wmma::mem_row_major);
}
"""


@pytest.mark.parametrize("flags", ["-O3 -lineinfo", "-G"])
def test_nvcc_output_is_clean(flags, tmp_path):
    (tmp_path / "k.cu").write_text(CUDA)
    subprocess.run([program("nvcc"), "-ptx", "-arch=sm_90", *flags.split(), "k.cu"], cwd=tmp_path, check=True)
    document = Document((tmp_path / "k.ptx").read_text())
    assert len(document.lines) > 500
    assert document.diagnostics() == []


LOOPS = {
    "wrong_around": "if (t < 16) for (int i = 0; i < n; i++) STEP",
    "wrong_inside": "for (int i = blockDim.x / 2; i > 0; i >>= 1) if (t < i) STEP",
    "wrong_bound": "for (int i = blockDim.x / 2; i > t; i >>= 1) STEP",
    "block_stride": "for (int i = t; i < n; i += blockDim.x) STEP",
    "fixed_stride": "for (int i = t; i < n; i += 256) STEP",
    "grid_stride": "for (size_t i = t + blockIdx.x * blockDim.x; i < n; i += blockDim.x * gridDim.x) STEP",
    "upwards": "for (int i = t; i < t + n; i++) STEP",
    "downwards": "for (int i = t + n; i > t; i--) STEP",
    "leaving": "for (int i = 128; i > 0; i >>= 1) { if (t >= i) return; STEP }",
    "inner": "for (int i = 0; i < n; i++) { for (int j = 0; j < t; j++) d[j] += 1; STEP }",
}


@pytest.mark.parametrize("flag", ["-O3", "-G"])
def test_barriers_in_compiled_loops(flag, tmp_path):
    source = "#define STEP { s[t] += d[i]; __syncthreads(); }\n" + "".join(
        f'extern "C" __global__ void {name}(float* d, int n) {{'
        f"__shared__ float s[256]; int t = threadIdx.x; {loop} d[t] = s[255 - t]; }}\n"
        for name, loop in LOOPS.items()
    )
    (tmp_path / "k.cu").write_text(source)
    subprocess.run([program("nvcc"), "-ptx", "-arch=sm_80", flag, "k.cu"], cwd=tmp_path, check=True)
    document = Document((tmp_path / "k.ptx").read_text())
    units = (document.module.unit_before(one.range.line) for one in document.diagnostics())
    warned = {document.module.units[number].function.name for number in units}
    assert warned == {name for name in LOOPS if name.startswith("wrong")}
