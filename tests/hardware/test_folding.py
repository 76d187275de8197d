"""The simulator gives what ptxas computes at compile time."""

import os
import random
import re

import numpy as np

import ptxsim
from tests.hardware import folding
from tests.hardware.agreement import numbers
from tests.hardware.forms import all_trials
from tests.hardware.operands import CASES, FLOATS
from tests.hardware.trials import batches, registers, run

# What ptxas folds. It leaves the video instructions and most floating-point arithmetic to the GPU.
_FOLDED = re.compile(r"(abs|neg|clz|popc|brev|bf|testp|se[lt]|slct|and|or|xor|c?not|sh[flr]\.|cvt|mov)")
_EIGHT_BITS = re.compile(r"_([bsu]8\b|e\dm\d)")
_STRIDES = {"set": 1} if os.environ.get("WARPLENS_EXHAUSTIVE") else {"set": 40, "cvt": 6}


def _without_nans(trial, results):
    """ptxas's own NaNs have other payloads than those of the code that it generates."""
    type = registers(trial, "out")[0].type
    if type.removesuffix("x2") not in FLOATS:
        return list(range(CASES))
    return np.flatnonzero(~np.isnan(numbers(results[0], type)).any(axis=0)).tolist()


def test_folded_cases_agree(tmp_path):
    chance, verdicts = random.Random(0), []
    trials = [
        trial
        for at, trial in enumerate(all_trials())
        if _FOLDED.match(trial) and not _EIGHT_BITS.search(trial) and at % _STRIDES.get(trial[:3], 1) == 0
    ]
    for batch in batches(trials):
        results = zip(batch, run(ptxsim.loads, batch, checks=False), strict=True)
        cases = [
            case
            for found in results
            for case in folding.cases(*found, chance.sample(_without_nans(*found), 12))
        ]
        verdicts += zip(cases, folding.verdicts(cases, tmp_path), strict=True)
    assert [str(case) for case, verdict in verdicts if verdict is False] == []
    assert sum(verdict is True for _, verdict in verdicts) > len(verdicts) / 2


def test_corner_cases_agree(tmp_path):
    trials = [
        # Just below the smallest normal number. Only the second of each pair rounds up to it in 24 bits.
        "mul.rn.ftz.f32 %out0_f32, 0f3f7fffff, 0f00800000;",
        "mul.rn.ftz.f32 %out0_f32, 0f3f7ffffe, 0f00800001;",
        "cvt.rn.ftz.f32.f64 %out0_f32, 0d380fffffe0000000;",
        "cvt.rn.ftz.f32.f64 %out0_f32, 0d380ffffff0000000;",
        "cvt.rn.f32.f64 %out0_f32, 0dfff8123456789abc;",
        "mov.f32 %out0_f32, 0dfff8123456789abc;",
        "mov.f64 %out0_f64, 0f3f800000;",
    ]
    results = run(ptxsim.loads, trials, checks=False)
    cases = [folding.Case(trial, [], [int(row[0])]) for trial, (row,) in zip(trials, results, strict=True)]
    assert dict(zip(trials, folding.verdicts(cases, tmp_path), strict=True)) == dict.fromkeys(trials, True)


def test_a_wrong_result_is_refused(tmp_path):
    cases = [folding.Case("add.u32 %out0_u32, %in0_u32, %in1_u32;", [2, 3], [total]) for total in (5, 6)]
    assert folding.verdicts(cases, tmp_path) == [True, False]
