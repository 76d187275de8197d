"""A pipelined convolution in Gluon, where Triton's compiler spells the im2col copies and the descriptors."""

import numpy as np
import pytest

import ptxsim

pytest.importorskip("triton")
import triton
from triton.backends.compiler import GPUTarget
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

HEIGHT, WIDTH, CHANNELS, PIXELS = 11, 13, 32, 64


@gluon.jit
def convolution(images, filters, out, height, width, step, PENDING: gl.constexpr):
    """3 by 3, padded by 1. With two stages, only one product may be pending."""
    pixels = gl.allocate_shared_memory(gl.float16, [2, 64, 32], images.layout)
    weights = gl.allocate_shared_memory(gl.float16, [2, 32, 32], filters.layout)
    landed = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(landed, count=1)
    first = gl.program_id(0) * 64
    corner = [first // (height * width), first // width % height * step - 1, first % width * step - 1, 0]
    total = gl.zeros([64, 32], gl.float32, gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 32, 16]))
    for tap in range(9):
        left, right = pixels.index(tap % 2), weights.index(tap % 2)
        mbarrier.expect(landed, (64 + 32) * 32 * 2)
        tma.async_load_im2col(images, corner, [(tap // 3).to(gl.int16), (tap % 3).to(gl.int16)], landed, left)
        tma.async_load(filters, [tap * 32, 0], landed, right)
        mbarrier.wait(landed, tap & 1)
        total = hopper.warpgroup_mma_wait(PENDING, (hopper.warpgroup_mma(left, right, total, is_async=True),))
    tile = gl.allocate_shared_memory(gl.float32, [64, 32], out.layout, hopper.warpgroup_mma_wait(0, (total,)))
    hopper.fence_async_shared()
    tma.async_store(out, [first, 0], tile)
    tma.store_wait(0)


def compiled(pending):
    halves, singles = gl.NVMMASharedLayout(64, 16, rank=2), gl.NVMMASharedLayout(128, 32, rank=2)
    signature = {
        "images": f"tensordesc_im2col<fp16[64,32],input_rank=4,{halves!r}>",
        "filters": f"tensordesc<fp16[32,32],{halves!r}>",
        "out": f"tensordesc<fp32[64,32],{singles!r}>",
        **dict.fromkeys(("height", "width", "step"), "i32"),
        "PENDING": "constexpr",
    }
    return triton.compile(
        GluonASTSource(convolution, signature, {"PENDING": pending}), GPUTarget("cuda", 90, 32)
    )


def described(array, box, **options):
    """As Triton's launcher passes a descriptor."""
    strides = [stride // array.itemsize for stride in array.strides]
    return [ptxsim.TensorMap(array, box, **options), *array.shape, *strides]


@pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")
@pytest.mark.parametrize(("step", "pending", "kinds"), [(1, 1, []), (3, 1, []), (1, 2, ["race"])])
def test_convolution(step, pending, kinds, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_HOME", str(tmp_path))
    random = np.random.default_rng(0)
    images = random.integers(-3, 4, (3, HEIGHT, WIDTH, CHANNELS)).astype("f2")
    filters = random.integers(-3, 4, (3, 3, CHANNELS, CHANNELS)).astype("f2")
    padded = np.pad(images.astype("f8"), ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::step, ::step]
    expected = np.einsum("nhwcij,ijck->nhwk", windows, filters)
    out, kernel = np.zeros((expected.size // CHANNELS, CHANNELS), "f4"), compiled(pending)
    args = [
        *described(images, (PIXELS, CHANNELS), swizzle=64, corners=[(-1, -1)] * 2, steps=(1, step, step, 1)),
        *described(filters.reshape(-1, CHANNELS), (CHANNELS, CHANNELS), swizzle=64),
        *described(out, (PIXELS, CHANNELS), swizzle=128),
        *(*expected.shape[1:3], step, 0, 0),
    ]
    report = ptxsim.loads(kernel.asm["ptx"]).launch(
        grid=triton.cdiv(len(out), PIXELS), block=128, args=args, shared_bytes=kernel.metadata.shared
    )
    assert [finding.kind for finding in report.findings] == kinds
    np.testing.assert_array_equal(out.reshape(expected.shape), expected)
