import json
import re
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from tests.launch.kernels import HEADER, INCREMENT, kernel, run_file
from tests.tools import EXAMPLES, program, warplens
from warplens.cli import init, main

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
    launch, (a, b, c) = first_launch(next(tmp_path.rglob("product.ptx")))
    assert [one["name"] for one in launch["args"][5:7]] == ["b", "c"]
    assert launch["args"][7:10] == [64, 256, 1]
    right = np.stack([b[row * 64 :][:128] for row in range(16)])
    expected = a[:, :16].astype(float) @ right.astype(float)
    np.testing.assert_allclose(c.reshape(-1, 256)[: len(a), :128], expected, rtol=1e-5)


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


def test_a_guess_is_not_changed_to_hide_an_overrun(tmp_path):
    program("nvcc")
    (tmp_path / "k.cu").write_text(
        """__global__ void k(const float* in, float* out, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) out[i] = in[i + 1] - in[i];
        }"""
    )
    drafted = warplens("init", "k.cu", cwd=tmp_path)
    (tmp_path / "k.json").write_text(drafted.stdout)
    ran = warplens("run", "k.json", cwd=tmp_path)
    assert (drafted.returncode, ran.returncode) == (0, 1)
    for shown in drafted.stderr, ran.stderr + ran.stdout:
        assert shown.startswith("This launch is a guess")
        assert re.search(r"k\.cu:3: out-of-bounds: .*arg0\[1024\].*\n.*met under a guessed launch", shown)
    (tmp_path / "k.json").write_text(drafted.stdout.replace('"guessed": true,', ""))
    ran = warplens("run", "k.json", cwd=tmp_path)
    assert (ran.returncode, "guess" in ran.stderr + ran.stdout) == (1, False)


@pytest.mark.parametrize(
    "body",
    [
        "out[blockIdx.x * blockDim.x + threadIdx.x] = this_grid().thread_rank();",
        "out[blockIdx.x * blockDim.x + threadIdx.x] = this_thread_block().thread_rank();",
        "*out += 1;",
    ],
)
def test_a_guess_does_not_make_a_correct_kernel_race(first_launch, tmp_path, body):
    program("nvcc")
    (tmp_path / "k.cu").write_text(
        "#include <cooperative_groups.h>\nusing namespace cooperative_groups;\n"
        f"__global__ void k(float* out) {{ {body} }}"
    )
    launch, (out,) = first_launch("k.cu")
    assert (len(launch["block"]), len(launch["grid"]), out.any()) == (1, 1, True)


@pytest.mark.parametrize(("row", "axes"), [("blockIdx.y", 1), ("blockIdx.y * blockDim.y + threadIdx.y", 2)])
def test_a_block_gets_rows_only_if_the_kernel_tells_them_apart(first_launch, tmp_path, row, axes):
    program("nvcc")
    (tmp_path / "k.cu").write_text(
        "#include <cooperative_groups.h>\nusing namespace cooperative_groups;\n"
        f"__global__ void k(float* out, int n) {{ out[({row}) * n + blockIdx.x * blockDim.x + threadIdx.x]"
        " += this_thread_block().thread_rank(); }"
    )
    launch, (out,) = first_launch("k.cu")
    assert (len(launch["block"]), out.any()) == (axes, True)


def test_a_guess_that_never_ends_is_stopped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(init, "_TRIAL_SECONDS", 0.01)
    (tmp_path / "k.ptx").write_text(HEADER + kernel(".param .u32 n", "AGAIN: bra AGAIN;"))
    done = CliRunner().invoke(main, ["init", "k.ptx"], catch_exceptions=False)
    assert json.loads(done.stdout)["args"] == [1024]
    assert "stopped by a time limit" in done.stderr


def test_one_of_several_kernels_must_be_named(first_launch, tmp_path):
    (tmp_path / "two.ptx").write_text(HEADER + INCREMENT + kernel(name="_Z4idlev"))
    done = warplens("init", "two.ptx")
    assert (done.returncode, done.stdout, "`increment`, `idle`" in done.stderr) == (2, "", True)
    launch, (before, after) = first_launch("two.ptx", "--kernel", "increment")
    assert [argument["name"] for argument in launch["args"]] == ["from", "to"]
    assert after[:256].tolist() == (before[:256] + 1).tolist()
