"""The kernels, compiled with no GPU, with their inputs and NumPy's answer."""

from math import prod
from typing import NamedTuple

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import ptxsim
from ptxsim.engine.state.tensormap import SWIZZLES
from tests.triton import kernels

_TYPES = {
    "float16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "float64": "fp64",
    "int8": "i8",
    "int32": "i32",
}
_TYPES |= {"float8_e4m3fn": "fp8e4nv"}


class Workload(NamedTuple):
    text: str
    options: dict  # for `Module.launch`
    result: np.ndarray  # one of the arguments
    expected: np.ndarray
    tolerance: float  # absolute

    def check(self):
        np.testing.assert_allclose(self.result.astype("f8"), self.expected, rtol=0, atol=self.tolerance)


def _signature(argument):
    if isinstance(argument, np.ndarray):
        return f"*{_TYPES[argument.dtype.name]}"
    return "i32" if isinstance(argument, int) else "fp32"


def _compile(kernel, arch, arguments, constants, types=(), **options):
    """As Triton's launcher does, it tells the compiler which arguments are multiples of 16."""
    names = kernel.arg_names
    types = [*types, *map(_signature, arguments[len(types) :])]
    signature = dict(zip(names, types, strict=False)) | dict.fromkeys(constants, "constexpr")
    attributes = {
        (position,): [["tt.divisibility", 16]]
        for position, type in enumerate(types)
        if type[0] == "*" or (type == "i32" and arguments[position] % 16 == 0)
    }
    source = ASTSource(kernel, signature, constants, attributes)
    return triton.compile(source, GPUTarget("cuda", arch, 32), options | {"enable_fp_fusion": True})


def _launch(compiled, grid, arguments):
    """Two hidden parameters follow the kernel's own: scratch memory, and the profiler's."""
    metadata = compiled.metadata
    scratch = np.zeros(metadata.global_scratch_size * prod(grid) + 1, "u1")
    options = {"grid": grid, "block": 32 * metadata.num_warps, "shared_bytes": metadata.shared}
    return compiled.asm["ptx"], options | {"args": [*arguments, scratch, 0]}


def _prepare(kernel, arch, grid, arguments, constants, **options):
    return _launch(_compile(kernel, arch, arguments, constants, **options), grid, arguments)


def _normal(seed, shape, dtype):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def _softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def softmax(arch, rows=37, width=1000):
    x, out = _normal(0, (rows, width), "f4"), np.zeros((rows, width), "f4")
    launch = _prepare(
        kernels.softmax, arch, (rows,), [x, out, width], {"BLOCK": triton.next_power_of_2(width)}
    )
    return Workload(*launch, out, _softmax(x.astype("f8")), 1e-7)


def layer_norm(arch, rows=21, width=768):
    x, gain, bias = _normal(0, (rows, width), "f2"), _normal(1, width, "f2"), _normal(2, width, "f2")
    out, exact = np.zeros_like(x), x.astype("f8")
    arguments, block = [x, gain, bias, out, width, 1e-5], triton.next_power_of_2(width)
    expected = (exact - exact.mean(1, keepdims=True)) / np.sqrt(
        exact.var(1, keepdims=True) + 1e-5
    ) * gain + bias
    return Workload(
        *_prepare(kernels.layer_norm, arch, (rows,), arguments, {"BLOCK": block}), out, expected, 8e-3
    )


def _factors(m, n, k, dtype):
    a, b = _normal(0, (m, k), dtype), _normal(1, (k, n), dtype)
    out = np.zeros((m, n), {"int8": "i4", "float64": "f8"}.get(a.dtype.name, "f4"))
    return a, b, out, a.astype("f8") @ b.astype("f8")


def matmul(arch, m=150, n=144, k=208, dtype="f2", tile=128, depth=32, tolerance=1e-4):
    a, b, out, expected = _factors(m, n, k, dtype)
    grid, constants = (triton.cdiv(m, tile), triton.cdiv(n, tile)), {"TILE": tile, "DEPTH": depth}
    launch = _prepare(kernels.matmul, arch, grid, [a, b, out, m, n, k], constants, num_stages=3)
    return Workload(*launch, out, expected, tolerance)


def tma_matmul(m=150, n=144, k=336, *, on_device, specialized=False):
    """For sm_90. The tensor maps are made by the kernel, or passed in."""
    a, b, out, expected = _factors(m, n, k, "f2")
    tile, depth = 128, 64
    grid = triton.cdiv(m, tile), triton.cdiv(n, tile)
    constants = {"TILE": tile, "DEPTH": depth, "SPECIALIZE": specialized}
    if on_device:
        launch = _prepare(kernels.described_matmul, 90, grid, [a, b, out, m, n, k], constants)
        return Workload(*launch, out, expected, 2e-4)
    # Triton's launcher passes each descriptor as its map, its shape and its strides.
    boxes = [(a, [tile, depth]), (b, [depth, tile]), (out, [tile, tile])]
    types = [f"tensordesc<{_TYPES[array.dtype.name]}{box}>" for array, box in boxes]
    compiled = _compile(kernels.tma_matmul, 90, [a, b, out, k], constants, types)
    arguments = []
    for (array, _), layout in zip(boxes, compiled.metadata.tensordesc_meta, strict=True):
        map = ptxsim.TensorMap(array, layout["block_size"], swizzle=SWIZZLES[layout["swizzle"]])
        arguments += [map, *array.shape, array.shape[1], 1]
    return Workload(*_launch(compiled, grid, [*arguments, k]), out, expected, 2e-4)


def attention(arch, heads=2, length=256, head=64):
    q, k, v = (_normal(seed, (heads, length, head), "f2") for seed in range(3))
    out, scale, constants = np.zeros_like(q), head**-0.5, {"HEAD": head, "QUERIES": 64, "KEYS": 64}
    launch = _prepare(
        kernels.attention, arch, (length // 64, heads), [q, k, v, out, length, scale], constants
    )
    scores = np.where(np.tri(length), q.astype("f8") @ k.astype("f8").mT * scale, -np.inf)
    return Workload(*launch, out, _softmax(scores) @ v.astype("f8"), 2e-3)
