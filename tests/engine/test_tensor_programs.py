"""CUDA programs that use `nvcuda::wmma`, `cuda::pipeline` and `cuda::barrier`, as nvcc compiles them."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tests.engine.cuda import for_device

PROGRAMS = Path(__file__).with_name("programs")


def _build(name, factory, *flags):
    return for_device((PROGRAMS / name).read_text(), factory.mktemp("build"), *flags)


@pytest.fixture(scope="module", params=["-O3", "-G"])
def products(request, tmp_path_factory):
    return _build("wmma.cu", tmp_path_factory, request.param)


@pytest.fixture(scope="module", params=["-arch=sm_80", "-arch=sm_90"])
def pipelines(request, tmp_path_factory):
    return _build("pipelines.cu", tmp_path_factory, request.param)


@pytest.mark.parametrize(
    ("kernel", "tile", "factor", "sum", "order"),
    [
        ("halves", (16, 16), "f2", "f4", "C"),
        ("halves_only", (32, 8), "f2", "f2", "F"),
        ("bfloats", (8, 32), ml_dtypes.bfloat16, "f4", "F"),
        ("tensor_floats", (16, 16), "f4", "f4", "C"),
        ("bytes", (16, 16), "i1", "i4", "C"),
        ("doubles", (8, 8), "f8", "f8", "F"),
    ],
)
def test_wmma_is_exact_on_small_integers(products, kernel, tile, factor, sum, order):
    (m, n, k), random = (64, 128, 48), np.random.default_rng(0)
    a, b, old = (random.integers(-4, 5, shape) for shape in ((m, k), (k, n), (m, n)))
    out = old.astype(sum)
    args = [a.astype(factor), b.ravel(order).astype(factor), out, n, k]
    report = products.launch(kernel, grid=(m // tile[0], n // tile[1] // 2), block=(32, 2), args=args)
    assert report.findings == []
    np.testing.assert_array_equal(out, 2 * a @ b + old)


@pytest.mark.parametrize(
    "kernel", ["group_copy", "thread_pipeline", "block_pipeline", "split_pipeline", "barrier_copy"]
)
def test_tiles_arrive_by_asynchronous_copies(pipelines, kernel):
    tiles = np.arange(3 * 8 * 128, dtype="i4").reshape(3, 8, 128)
    out = np.zeros_like(tiles)
    report = pipelines.launch(kernel, grid=3, block=256 if "split" in kernel else 128, args=[tiles, out, 8])
    assert report.findings == []
    np.testing.assert_array_equal(out, tiles[..., ::-1])
