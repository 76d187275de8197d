import numpy as np
import pytest

SOURCE = "primitives"
FUSED = ["block_scan"]
BLOCKS, THREADS, TILE = 2, 64, 256


@pytest.fixture
def x():
    return np.random.default_rng(3).integers(-500, 500, (BLOCKS, TILE), dtype=np.int32)


def test_block_reduce(run, x):
    sums, largest = np.zeros(BLOCKS, np.int32), np.zeros(BLOCKS)
    run("block_reduce", BLOCKS, THREADS, [x, sums, largest, 45])
    assert sums.tolist() == x.sum(1).tolist()
    assert largest.tolist() == x[:, ::4][:, :45].max(1).tolist()


def test_block_scan_with_transposing_load_and_store(run, x):
    exclusive, inclusive = np.zeros_like(x), np.zeros_like(x)
    run("block_scan", BLOCKS, THREADS, [x, exclusive, inclusive])
    assert inclusive.tolist() == x.cumsum(1).tolist()
    assert exclusive.tolist() == (x.cumsum(1) - x).tolist()


def test_block_radix_sort_is_stable(run, x):
    keys, places = (x / 7).astype(np.float32), np.tile(np.arange(TILE, dtype=np.int32), (BLOCKS, 1))
    expected = np.sort(keys)
    run("block_radix_sort", BLOCKS, THREADS, [keys, places])
    assert keys.tolist() == expected.tolist()
    assert places.tolist() == np.argsort(x, kind="stable").tolist()


def test_block_merge_sort_and_discontinuity(run, x):
    expected, heads = np.sort(x), np.zeros_like(x)
    run("block_merge_sort", BLOCKS, THREADS, [x, heads])
    assert x.tolist() == expected.tolist()
    assert heads.tolist() == (np.diff(expected, prepend=1000) != 0).tolist()


def test_block_histogram(run, x):
    bins = np.zeros((BLOCKS, THREADS), np.uint32)
    run("block_histogram", BLOCKS, THREADS, [x % THREADS, bins])
    assert bins.tolist() == [np.bincount(row, minlength=THREADS).tolist() for row in x % THREADS]


def test_warp_reduce_scan_and_sort(run, x):
    keys, sums, scans = x.copy(), np.zeros(BLOCKS * 4, np.float32), np.zeros((BLOCKS * 2, 32), np.int64)
    run("warp_primitives", BLOCKS, THREADS, [keys, sums, scans])
    assert sums.tolist() == x[:, ::4].reshape(-1, 16).sum(1).tolist()
    assert scans.tolist() == (x[:, 1::4].reshape(-1, 32).cumsum(1) << 30).tolist()
    assert keys.reshape(-1, 32).tolist() == np.sort(x.reshape(-1, 32)).tolist()
