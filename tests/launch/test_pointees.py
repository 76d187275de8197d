"""A buffer of the wrong type is refused, and a correct launch never is."""

import json

import ml_dtypes
import numpy as np
import pytest

import ptxsim
from tests.launch.kernels import HEADER, kernel, run_file
from tests.tools import EXAMPLES, program, warplens

SAXPY = EXAMPLES / "saxpy" / "saxpy.ptx"
# The type pointed to, a body, the arrays that are right for it, those that only C++ shows to be wrong,
# and those that the PTX does.
CASES = [
    ("float", "p[i] *= 3;", "f4 u4 u1 c8", "i4 u8", "f8 i8 f2 c16"),
    ("double", "p[i] *= 3;", "f8 u8", "i4", "f4 i8"),
    ("__half", "p[i] = __hmul(p[i], p[i]);", "f2 u2", "i2", "f4 f8"),
    ("int", "p[i] *= 3;", "i4 u4", "i2 f4", "f8 i8"),
    ("float", "p[i] = 1;", "f4", "i4", "f8 i8"),
    ("int", "sink = table[p[blockIdx.x * blockDim.x + i]];", "i4", "", "f8 i8"),
    ("int", "sink = table[p[2 * i]];", "i4", "i8", ""),
    ("long long", "sink = table[(int)p[i]];", "i8", "", ""),
    ("void", "((int *)p)[i] = ((int *)p)[i + 1];", "f8 i8", "", ""),
    ("void", "((int *)p)[i] = 0;", "f8 i8", "", ""),
    ("float4", "p[i] = make_float4(0, 0, 0, 0);", "f2 f4 f8 i8", "", ""),
    ("void", "sink = i ? ((float *)p)[i] * 2 : (int)((long long *)p)[i];", "f4 i8", "", ""),
    ("void", "if (i) ((float *)p)[i] = sink * 2; else ((__half *)p)[i] = sink;", "f4 f2", "", ""),
    ("float", "sink = i;", "f4 f8 i8", "", ""),
    ("float", "atomicAdd(p, 1);", "f4", "", "f8"),
    ("double", "p[i] = (float)p[i + 1] * 3;", "f8", "", "f4"),
    ("long long", "sink = (int)p[i] * 3;", "i8", "i4", ""),
    ("int", "sink = __int_as_float(p[i]) * 3;", "i4 f4", "", "f8"),
    ("float", "sink = __float_as_int(p[i]) * 3;", "f4", "", "f8"),
    ("float", "atomicMax((int *)p, i);", "f4", "", "f8"),
    ("double", "sink = __double2hiint(p[i]) >> 20;", "f8", "", ""),
    ("__half", "((float4 *)p)[i] = ((float4 *)p)[i + 1];", "f2", "", ""),
    ("double", "((float4 *)p)[i] = ((float4 *)p)[i + 1];", "f8", "", ""),
    ("uint4", "p[i] = p[i + 1];", "f2 f4 f8 i8", "", ""),
    ("float4", "p[i].x *= p[i].y;", "f4", "", "f8"),
    ("unsigned", "((__half2 *)p)[i] = __hmul2(((__half2 *)p)[i], ((__half2 *)p)[i]);", "u4 i4 f2", "", ""),
    ("char", "p[i] += 1;", "i1 f4 f8 i8", "", ""),
    ("Pair", "p[i].value *= p[i].key;", "f4 i4 i4,f4", "", ""),
]


@pytest.fixture(scope="module", params=["-O3", "-G"])
def module(request, tmp_path_factory):
    program("nvcc")
    kernels = [
        f"{linkage} __global__ void {name}{number}({type} *p) {{ int i = threadIdx.x; {body} }}"
        for number, (type, body, *_) in enumerate(CASES)
        for name, linkage in (("cpp", ""), ("c", 'extern "C"'))
    ]
    path = tmp_path_factory.mktemp("pointees") / "k.cu"
    prelude = """#include <cuda_fp16.h>
        __device__ float sink, table[4]; struct Pair { int key; float value; };
        struct Job { double *wide; float *narrow; };
        __global__ void job(Job j) { *j.narrow = *j.wide * 3; }"""
    path.write_text("\n".join([prelude, *kernels]))
    return ptxsim.load(path, [request.param])


def is_refused(module, name, dtype):
    try:
        module.launch(name, args=[np.zeros(64, dtype)], checks=False)
    except ptxsim.LaunchError as error:
        return "the kernel expects" in str(error)
    return False


@pytest.mark.parametrize("number", range(len(CASES)), ids=[f"{case[0]}: {case[1]}" for case in CASES])
def test_only_a_wrong_type_is_refused(module, number):
    right, wrong_in_cpp, wrong = map(str.split, CASES[number][2:])
    for name, refused in (f"cpp{number}", wrong_in_cpp + wrong), (f"c{number}", wrong):
        assert [dtype for dtype in right + refused if is_refused(module, name, dtype)] == refused, name


def test_a_pointer_in_a_struct_is_checked(module):
    wide, narrow = np.ones(1), np.ones(1, np.float32)
    module.launch("job", args=[(wide, narrow)])
    assert narrow[0] == 3
    with pytest.raises(ptxsim.LaunchError, match=r"args\[0\]: the buffer at byte 8 holds f64"):
        module.launch("job", args=[(wide, wide)])


def test_bytes_may_be_reinterpreted_from_python_and_saved_so(tmp_path):
    module, both = ptxsim.load(SAXPY), np.array([2, 3], np.float32).view(np.float64)
    with pytest.raises(ptxsim.LaunchError, match=r"args\[2\]: .*\(float64\).* expects f32 \(float32\)"):
        module.launch(args=[1, 10, both, both])
    arguments = [1, 10, both.view(np.uint8), both.view(np.float32)[1:]]
    saved = module.save_launch(tmp_path / "k.json", args=arguments)
    module.launch(args=arguments)
    assert both.view(np.float32).tolist() == run_file(saved)[1]["arg2"].view(np.float32).tolist() == [2, 23]


def test_a_launch_file_is_checked_unless_it_says_to_reinterpret(tmp_path):
    np.save(tmp_path / "x.npy", np.array([2, 3], np.float32).view(np.float64))

    def run(**keys):
        buffers = {"name": "x", "file": "x.npy", **keys}, {"name": "y", "type": "f32", "count": 2}
        content = {"program": str(SAXPY), "block": 2, "args": [2, 10, *buffers]}
        (tmp_path / "k.json").write_text(json.dumps(content))
        return warplens("run", tmp_path / "k.json")

    refused = run()
    assert (refused.returncode, "args[2]: the buffer holds f64" in refused.stderr) == (2, True)
    assert "y  f32[2]  20 30" in run(reinterpret=True).stdout


def test_a_bf16_that_is_widened_by_moving_its_bits_passes():
    # As compilers do before sm_90, which has the `cvt`.
    body = """ld.param.u64 %rd1, [x]; ld.global.b32 %r1, [%rd1]; mov.b32 {%h1, %h2}, %r1;
        mov.b32 %r2, {0, %h1}; add.f32 %r3, %r2, %r2; cvt.rn.bf16.f32 %h3, %r3; mov.b32 %r4, {0, %h3};
        ld.param.u64 %rd2, [y]; st.global.b32 [%rd2], %r4;"""
    x, y = np.full(2, 1.5, ml_dtypes.bfloat16), np.zeros(1, np.float32)
    ptxsim.loads(HEADER + kernel(".param .u64 x, .param .u64 y", body)).launch(args=[x, y])
    assert y[0] == 3
