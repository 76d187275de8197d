import itertools
import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from ptxsim.launch.files import drafting, trials
from tests.launch.kernels import HEADER, INCREMENT, kernel, run_file
from tests.tools import EXAMPLES, program, warplens
from warplens.cli import main

TRITON = """
import pathlib, triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)

@triton.jit
def total(x, out, BLOCK: tl.constexpr):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, BLOCK))))

@triton.jit
def product(a, b, c, n, stride_cm, stride_cn, BLOCK: tl.constexpr):
    rows, columns = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    right = tl.load(b + tl.arange(0, 16)[:, None] * n + columns)
    tl.store(c + rows * stride_cm + columns * stride_cn, tl.dot(a.load([0, 0]), right))

for function, types, block in [
    (add, ["*fp32"] * 3 + ["i32"], 1024),
    (total, ["*fp32"] * 2, 1024),
    (product, ["tensordesc<bf16[128, 16]>", "*bf16", "*fp32", *["i32"] * 3], 128),
]:
    signature = dict(zip(function.arg_names, [*types, "constexpr"]))
    source = triton.compiler.ASTSource(function, signature, {"BLOCK": block})
    triton.compile(source, target=GPUTarget("cuda", 90, 32))
"""


@pytest.fixture
def first_launch(tmp_path, monkeypatch):
    """What `init` prints, and the buffers after it has run unedited."""
    monkeypatch.chdir(tmp_path)

    def launch(*arguments):
        done = CliRunner().invoke(main, ["init", *map(str, arguments)], catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        (tmp_path / "first.json").write_text(done.stdout)
        report, buffers = run_file(tmp_path / "first.json")
        assert report.findings == []
        return json.loads(done.stdout), [*buffers.values()]

    return launch


def types(launch):
    return [argument["type"] if isinstance(argument, dict) else None for argument in launch["args"]]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("saxpy", [None, None, "f32", "f32"]),
        ("matmul", ["f32", "f32", "f32", None, None, None]),
        ("reduce", ["f32", "f32", None]),
        ("histogram", ["u8", "u32", None]),
        ("mandelbrot", ["s32", None, None, None]),
        ("overwrite", ["f32", "f32", None, None]),
    ],
)
def test_the_examples_run_unedited(first_launch, name, expected):
    launch, buffers = first_launch(EXAMPLES / name / f"{name}.ptx")
    assert (launch["kernel"], types(launch)) == (name, expected)
    assert buffers[-1].any()


def test_tritons_cache(first_launch, tmp_path, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernels.py").write_text(TRITON)
    subprocess.run([sys.executable, "kernels.py"], check=True)
    launch, (x, y, out) = first_launch(next(tmp_path.rglob("add.ptx")))
    assert (launch["block"], types(launch)[:4]) == ([128], ["f32", "f32", "f32", None])
    assert x.any() and out.tolist() == (x + y).tolist()
    launch, (x, out) = first_launch(next(tmp_path.rglob("total.ptx")))
    assert launch["sharedBytes"] == json.loads(next(tmp_path.rglob("total.json")).read_text())["shared"] > 0
    assert out[0] == pytest.approx(x[:1024].sum())
    # With the first guess, 64 for each integer, rows and columns would overlap.
    launch, (a, b, c) = first_launch(next(tmp_path.rglob("product.ptx")))
    assert [one["name"] for one in launch["args"][5:7]] == ["b", "c"]
    expected = a[:, :16].astype(float) @ b[: 16 * 128].reshape(16, 128).astype(float)
    np.testing.assert_allclose(c[: 128 * 128].reshape(128, 128), expected, rtol=1e-5)


def test_what_an_asynchronous_copy_reads_is_an_input_and_a_matrix_product_gets_room(first_launch, tmp_path):
    (tmp_path / "k.ptx").write_text(
        """.version 8.0
        .target sm_80
        .address_size 64
        .visible .entry k(.param .u64 a, .param .u32 n) .reqntid 32 {
            .reg .b64 %rd<2>; .reg .b32 n2; .reg .f64 %fd<2>; .shared .align 16 .b8 tile[16];
            ld.param.u64 %rd0, [a]; ld.param.u32 n2, [n];
            mul.lo.u32 n2, n2, n2; mad.wide.u32 %rd1, n2, 16, %rd0;
            cp.async.ca.shared.global [tile], [%rd1], 16; cp.async.wait_all;
            mov.f64 %fd0, 1.0;
            mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%fd0, %fd1}, {%fd0}, {%fd0}, {%fd0, %fd0};
        }"""
    )
    launch, _ = first_launch("k.ptx")
    assert launch["args"][0]["init"] == "random"


@pytest.mark.parametrize("flag", ["-O3", "-G"])
def test_a_cuda_file_with_a_struct_calls_and_launch_bounds(first_launch, tmp_path, flag):
    program("nvcc")
    (tmp_path / "k.cu").write_text(
        """struct Job { char sign; const double *in; float scale; };
        __device__ __noinline__ double at(const double *in, int i) { return in[i]; }
        __global__ void __launch_bounds__(96) scale(Job job, short *out) {
            out[threadIdx.x] = at(job.in, threadIdx.x) * 100 * job.scale * job.sign;
        }"""
    )
    launch, (values, out) = first_launch("k.cu", f"--nvcc-flag={flag}")
    assert (launch["block"], values.dtype, out.itemsize) == ([96], "f8", 2)
    assert out[:96].tolist() == (values[:96] * 100 * 0.5).astype(int).tolist()


# `out[tid] = tile[tid ^ 32]`, for blocks of 64.
SWAP = """.shared .align 4 .b8 tile[256]; mov.u32 %r1, %tid.x; shl.b32 %r2, %r1, 2; mov.u32 %r3, tile;
    add.u32 %r4, %r3, %r2; st.shared.u32 [%r4], %r1; {barrier}
    xor.b32 %r2, %r2, 128; add.u32 %r4, %r3, %r2; ld.shared.u32 %r5, [%r4];
    ld.param.u64 %rd1, [out]; mad.wide.u32 %rd1, %r1, 4, %rd1; st.global.u32 [%rd1], %r5;"""


@pytest.mark.parametrize("barrier", ["bar.sync 0;", ""])
def test_the_block_shrinks_to_fit_a_shared_array_but_not_to_hide_a_race(tmp_path, monkeypatch, barrier):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.ptx").write_text(HEADER + kernel(".param .u64 out", SWAP.format(barrier=barrier)))
    done = CliRunner().invoke(main, ["init", "k.ptx"], catch_exceptions=False)
    assert json.loads(done.stdout)["block"] == [64]
    assert "past the end of `tile`" in done.stderr
    assert ("It runs into this" in done.stderr) == (not barrier)


def test_buffers_grow_and_a_size_that_never_ends_shrinks(first_launch, tmp_path):
    body = """ld.param.u64 %rd1, [x]; ld.param.u32 %r1, [n]; mad.wide.u32 %rd1, %r1, 4096, %rd1;
        st.global.u32 [%rd1], %r1; setp.gt.u32 %p1, %r1, 20; AGAIN: @%p1 bra AGAIN;"""
    (tmp_path / "k.ptx").write_text(HEADER + kernel(".param .u64 x, .param .u32 n", body))
    launch, (x,) = first_launch("k.ptx")
    assert x[1024 * launch["args"][1]] == launch["args"][1] > 0


def test_trials_end_when_their_time_is_up(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(trials, "time", SimpleNamespace(thread_time=itertools.count().__next__))
    (tmp_path / "k.ptx").write_text(HEADER + kernel(".param .u32 n", "AGAIN: bra AGAIN;"))
    done = CliRunner().invoke(main, ["init", "k.ptx"], catch_exceptions=False)
    assert json.loads(done.stdout)["args"] == [1024]
    assert "taking too long" in done.stderr


def test_buffers_share_one_allowance_as_they_grow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(drafting, "_MOST_IN_ALL", 4096)
    body = """ld.param.u64 %rd1, [x]; ld.global.u32 %r1, [%rd1];
        ld.param.u64 %rd1, [y]; st.global.u32 [%rd1+8192], %r1;"""
    (tmp_path / "k.ptx").write_text(HEADER + kernel(".param .u64 x, .param .u64 y", body))
    done = CliRunner().invoke(main, ["init", "k.ptx"], catch_exceptions=False)
    assert [one["count"] for one in json.loads(done.stdout)["args"]] == [2048, 2048]
    assert "out-of-bounds" in done.stderr


def test_one_of_several_kernels_must_be_named(first_launch, tmp_path):
    (tmp_path / "two.ptx").write_text(HEADER + INCREMENT + kernel(name="_Z4idlev"))
    done = warplens("init", "two.ptx")
    assert (done.returncode, done.stdout, "`increment`, `idle`" in done.stderr) == (2, "", True)
    launch, (before, after) = first_launch("two.ptx", "--kernel", "increment")
    assert [argument["name"] for argument in launch["args"]] == ["from", "to"]
    assert after[:256].tolist() == (before[:256] + 1).tolist()
