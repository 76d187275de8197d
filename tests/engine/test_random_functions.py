"""Random C++ gives the same bits from g++ on the host as from nvcc on the simulator."""

import os
import random

import numpy as np
import pytest

from ptxsim.engine.running.machine import Machine
from tests.engine import cuda, random_functions

THREADS = 1024
LENGTHS = (10, 10, 10, 10, 10, 2)  # the last is fused, which is slow to compile
SEEDS = range(30 if os.environ.get("WARPLENS_EXHAUSTIVE") else 1)


@pytest.fixture(scope="module", params=SEEDS)
def case(request, tmp_path_factory):
    source = random_functions.source(random.Random(request.param), LENGTHS)
    host = cuda.for_host(source, tmp_path_factory.mktemp("host"), "-O1", "-ffp-contract=off")
    generator = np.random.default_rng(request.param)
    inputs = generator.integers(2**64, size=4 * THREADS, dtype="u8")
    inputs[::3] >>= generator.integers(64, size=len(inputs[::3]), dtype="u8")
    expected = np.zeros((len(LENGTHS), THREADS), "u8")
    for number, row in enumerate(expected):
        host[f"run{number}"](inputs.ctypes, row.ctypes, THREADS)
    assert len(np.unique(expected)) > expected.size // 2
    return source, inputs, expected


@pytest.mark.parametrize("flag", ["-O3", "-G"])
def test_host_and_device_agree(case, flag, tmp_path, monkeypatch):
    source, inputs, expected = case
    module = cuda.for_device(source, tmp_path, flag, "-fmad=false", "-w")
    for number, row in enumerate(expected):
        if number == len(LENGTHS) - 1:
            monkeypatch.setattr(Machine, "heat_marks", (24, 24))
        results = np.zeros_like(row)
        module.launch(f"run{number}", grid=THREADS // 128, block=128, args=[inputs, results], checks=False)
        np.testing.assert_array_equal(results, row, f"function{number}")
