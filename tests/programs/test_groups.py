import numpy as np
import pytest

import ptxsim

SOURCE = "groups"
FUSED = ["grid_sync", "neighbours"]


def values(count, below=100):
    return np.random.default_rng(2).integers(0, below, count, dtype=np.int32)


def test_tiles(run):
    x, out = values(128, 10_000), np.zeros((128, 4), np.int32)
    run("tiles", 1, 128, [x, out])
    assert out.T.tolist() == [
        x.reshape(-1, 8).sum(1).repeat(8).tolist(),
        x.reshape(-1, 32).cumsum(1).ravel().tolist(),
        x.reshape(-1, 8)[:, ::-1].ravel().tolist(),
        x.reshape(-1, 64).max(1).repeat(64).tolist(),
    ]


def test_partitions_and_coalesced_threads(run):
    x, out = values((2, 32)), np.zeros((2, 32, 2), np.int32)
    count, kept = np.zeros(1, np.int32), np.zeros(64, np.int32)
    run("partitions", 1, 64, [x, out, count, kept])
    assert out.tolist() == [
        [[w[w % 3 == y % 3].sum(), w[:lane][(w[:lane] > 50) == (y > 50)].sum()] for lane, y in enumerate(w)]
        for w in x
    ]
    assert sorted(kept[: count[0]]) == sorted(x[x % 2 == 1])


def test_a_group_copies_asynchronously(run):
    x, out = values((3, 128)), np.zeros((3, 128), np.int32)
    run("staged_reverse", 3, 128, [x, out])
    assert out.tolist() == x[:, ::-1].tolist()


def test_grid_sync(run):
    a = values(20 * 64).astype(np.uint32)
    expected = a.copy()
    for round in range(3):
        expected = np.roll(expected[::-1] * 3 + np.roll(expected, -70), -1) + round
    run("grid_rounds", 20, 64, [a, np.zeros_like(a), 3])
    assert a.tolist() == expected.tolist()


def test_a_grid_too_large_to_be_resident_cannot_sync(module):
    a = np.zeros(265 * 1024, np.uint32)
    with pytest.raises(ptxsim.Fault, match=r"deadlock: .* only 264 such blocks"):
        module.launch("grid_rounds", 265, 1024, [a, a.copy(), 1], max_instructions=10**9)


def test_a_block_reads_its_neighbours_shared_memory(run):
    out = np.zeros((8, 48), np.int32)
    run("cluster_ring", (4, 2), 48, [out])
    following = np.array([1, 4, 3, 6, 5, 0, 7, 2])
    assert out.tolist() == (following[:, None] * 100 + np.arange(48)[::-1]).tolist()


def test_atomics_on_distributed_shared_memory(run):
    x, bins = values(8 * 64, 160), np.zeros(160, np.int32)
    run("cluster_histogram", 8, 64, [x, bins, 40], shared_bytes=160, cluster=4)
    assert bins.tolist() == np.bincount(x, minlength=160).tolist()
