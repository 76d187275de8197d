"""Replays the recorded GPU's trials on the simulator."""

import os
import re
import zlib
from collections import defaultdict

import pytest

import ptxsim
from ptxsim.engine.running.machine import Machine
from tests.hardware.forms import all_trials
from tests.hardware.recording import PATH, recorded
from tests.hardware.trials import batches, run

pytestmark = pytest.mark.skipif(not PATH.exists(), reason="optional: no GPU has been recorded")

IS_EXHAUSTIVE = bool(os.environ.get("WARPLENS_EXHAUSTIVE"))
_SLICES = 4
# Thousands of their forms are products of a few independent choices, so one in several stands for them.
_STRIDES = {"set": 8, "setp": 2, "vmad": 4}
_FUSED_STRIDE = 40


def _share(trials, stride):
    return [trial for trial in trials if zlib.crc32(trial.encode()) % stride == 0]


def _through_handlers():
    by_name = defaultdict(list)
    for trial in recorded().digests:
        by_name[trial.partition(".")[0]].append(trial)
    strides = {} if IS_EXHAUSTIVE else _STRIDES
    return [trial for name, trials in by_name.items() for trial in _share(trials, strides.get(name, 1))]


def _through_runs():
    """Only a run knows a constant's value, and has code of its own for it."""
    trials = _through_handlers()
    if IS_EXHAUSTIVE:
        return trials
    with_constants = [trial for trial in trials if re.search(r", \d+;$", trial)]
    return list(dict.fromkeys(_share(trials, _FUSED_STRIDE) + _share(with_constants, 5)))


def disagreeing(trials, batch_size):
    return [
        trial
        for batch in batches(trials, batch_size)
        for trial, results in zip(batch, run(ptxsim.loads, batch, checks=False), strict=True)
        if not recorded().agrees(trial, results)
    ]


@pytest.mark.parametrize("part", range(_SLICES))
def test_handlers_give_the_gpus_results(part):
    assert disagreeing(_through_handlers()[part::_SLICES], 256) == []


@pytest.mark.parametrize("part", range(_SLICES))
def test_fused_runs_give_the_gpus_results(part, monkeypatch):
    monkeypatch.setattr(Machine, "heat_marks", (2, 2))
    assert disagreeing(_through_runs()[part::_SLICES], 8) == []


def test_every_form_has_been_recorded():
    missing = [trial for trial in all_trials() if trial not in recorded().digests]
    assert missing == [], "run `python -m tests.hardware` on a Hopper GPU"
