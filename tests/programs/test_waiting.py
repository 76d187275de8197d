import numpy as np

SOURCE = "waiting"
FUSED = ["divergent_code", "two_places", "spin_lock"]


def ints(count):
    return np.zeros(count, np.int32)


def test_named_barriers_pass_values_from_a_producer(run):
    out = ints(96)
    run("named_barriers", 1, 128, [out, 5])
    received = sum(round * 100 + 31 - np.arange(32) for round in range(5))
    assert out.tolist() == np.outer([0, 1, 2], received).ravel().tolist()


def test_barriers_count_votes(run):
    values, out = np.arange(100, dtype=np.int32), ints((100, 3))
    run("barrier_votes", 1, 100, [values, out])
    assert out.tolist() == [[34, 1, 1]] * 100


def test_lanes_reach_one_barrier_from_two_places(run):
    out = ints(64)
    run("divergent_barrier", 1, 64, [out])
    i = np.arange(64)
    assert out.tolist() == (np.where(i % 3, 2 * i, -i)[::-1] + 1000 * (i % 3 == 0)).tolist()


def collatz(n):
    return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)


def collectives_of(warp, lane):
    x, partner = warp[lane], warp[lane ^ 5]
    alike = [y for y in warp if y % 2 == x % 2]
    matching = sum(1 << other for other, y in enumerate(warp) if y % 8 == x % 8)
    return [
        sum(alike) if x % 2 else max(alike),
        alike[0] if x % 2 else matching,
        partner + 1 if partner % 2 else partner * 2,
        collatz(warp[lane - 3 if lane % 16 >= 3 else lane] + 1),
        x % 5 + 1,
        (7 in warp) + 2 * (max(warp) < 90),
    ]


def test_collectives_in_divergent_code(run):
    values = np.random.default_rng(1).integers(0, [[100], [90], [12]], (3, 32), dtype=np.int32)
    out = np.zeros((3, 32, 6), np.uint32)
    run("divergent_collectives", 1, 96, [values, out])
    assert out.tolist() == [[collectives_of(warp, lane) for lane in range(32)] for warp in values.tolist()]


def test_a_warp_sync_orders_shared_memory(run):
    out = ints((2, 32))
    run("warp_exchange", 1, 64, [out])
    assert out.tolist() == np.arange(64).reshape(2, 32).cumsum(1).tolist()


def test_every_thread_gets_a_spin_lock_once(run):
    held, count, order = ints(1), ints(1), ints(210)
    run("spin_lock", 3, 70, [held, count, order])
    assert (held[0], count[0], sorted(order)) == (0, 210, list(range(210)))


def test_threads_wait_for_later_lanes_warps_and_blocks(run):
    turn, digest = ints(1), np.zeros(1, np.uint32)
    run("backward_turns", 5, 40, [turn, digest])
    assert (turn[0], digest[0]) == (200, sum(own * 31 ** (199 - own) for own in range(200)) % 2**32)


def test_fences_pass_results_to_the_last_block(run):
    values, total = np.arange(640, dtype=np.int32), ints(1)
    run("last_block_sums", 10, 64, [values, ints(10), ints(1), total])
    assert total[0] == values.sum()
