"""Comparisons, clamps, flushing and narrow formats against NumPy and ml_dtypes, special values included."""

import re

import ml_dtypes
import numpy as np
import pytest

import ptxsim
from ptxsim.engine.running.machine import Machine
from tests.hardware.agreement import numbers
from tests.hardware.forms import all_trials
from tests.hardware.trials import inputs_of, registers, run

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

_DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
_DTYPES |= {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}


def _dtype(type):
    return _DTYPES[type.removesuffix("x2")]


def _numbers(bits, type):
    if type.startswith("e"):
        return np.array([bits, bits >> 8]).astype("u1").view(_dtype(type)).astype("f8")
    return numbers(bits, type)


def _flushed(values, type):
    return np.where(abs(values) < float(ml_dtypes.finfo(_dtype(type)).smallest_normal), values * 0, values)


def outcomes(pattern, stride=1):
    """Each matching trial's words, float inputs (flushed under `.ftz`) and raw results."""
    trials = [trial for trial in all_trials() if re.match(pattern, trial)][::stride]
    assert trials
    for trial, results in zip(trials, run(ptxsim.loads, trials, checks=False), strict=True):
        words, inputs = trial.partition(" ")[0].split("."), []
        for register, bits in zip(registers(trial, "in"), inputs_of(trial), strict=True):
            values = _numbers(bits, register.type)
            inputs.append(_flushed(values, register.type) if "ftz" in words else values)
        yield words, inputs, results


def assert_gives(words, bits, type, exact):
    """Applies the modifiers to the exact result, and compares values and the signs of zeros."""
    dtype = _dtype(type)
    if "sat" in words:
        exact = np.where(exact > 0, np.minimum(exact, 1), 0.0)
    if "relu" in words:
        exact = np.where(exact <= 0, 0.0, exact)
    if "satfinite" in words:
        exact = np.clip(exact, -float(ml_dtypes.finfo(dtype).max), float(ml_dtypes.finfo(dtype).max))
    expected = exact.astype(dtype).astype("f8")
    if "ftz" in words and type == "f32":  # rounded to 24 bits, however small
        expected = np.where(abs((exact * 2**64).astype("f4")) < 2**-62, expected * 0, expected)
    expected, found = _flushed(expected, type) if "ftz" in words else expected, _numbers(bits, type)
    np.testing.assert_array_equal(found, expected, ".".join(words))
    assert (np.signbit(found) == np.signbit(expected))[expected == 0].all(), ".".join(words)


def test_sums_and_products():
    for words, (a, b), (bits,) in outcomes(r"(add|sub|mul)\.rn\.\S*f(16|32|64)"):
        assert_gives(words, bits, words[-1], {"add": a + b, "sub": a - b, "mul": a * b}[words[0]])


def test_extremes():
    for words, (a, b), (bits,) in outcomes(r"(min|max)\S*\.b?f\d"):
        x, y = (abs(a), abs(b)) if "abs" in words else (a, b)
        choices = (np.minimum, np.maximum) if "NaN" in words else (np.fmin, np.fmax)
        exact = choices[words[0] == "max"](x, y)
        exact = np.where((x == 0) & (y == 0), x + y if words[0] == "max" else -(-x - y), exact)
        if "xorsign" in words:
            exact = np.where(np.signbit(a) != np.signbit(b), -exact, exact)
        assert_gives(words, bits, words[-1], exact)


def test_narrowing_and_widening():
    pattern = r"cvt(\.rn)?(\.relu|\.sat|\.satfinite)*\.(b?f16|f32|f64|e\dm\d)(x2)?\.(b?f16|f32|e\dm\d)(x2)? "
    for words, inputs, (bits,) in outcomes(pattern):
        assert_gives(words, bits, words[-2], np.concatenate(inputs[::-1]))


def test_conversions_to_integers_saturate():
    for words, ((a,),), (bits,) in outcomes(r"cvt\.r[nzmp]i(\.ftz)?\.[su]\d+\.(f32|f64|f16) ", 3):
        whole = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}[words[1]](a)
        limits = np.iinfo(f"{'i' if words[-2][0] == 's' else 'u'}{int(words[-2][1:]) // 8}")
        expected = [int(min(max(x, limits.min), limits.max)) for x in whole[~np.isnan(a)].tolist()]
        assert bits.astype(limits.dtype)[~np.isnan(a)].tolist() == expected, words


def test_comparisons():
    for words, (a, b), results in outcomes(r"setp\.\w+(\.ftz)?\.b?f\d", 2):
        is_unordered = np.isnan(a) | np.isnan(b)
        tests = {"eq": a == b, "ne": a != b, "lt": a < b, "le": a <= b, "gt": a > b, "ge": a >= b}
        answers = {name: test & ~is_unordered for name, test in tests.items()}
        answers |= {f"{name}u": test | is_unordered for name, test in tests.items()}
        expected = (answers | {"num": ~is_unordered, "nan": is_unordered})[words[1]]
        np.testing.assert_array_equal(results, np.concatenate([expected, ~expected])[: len(results)], words)


def test_nans_are_canonical():
    for words, _, (bits,) in outcomes(r"(sqrt|rsqrt|rcp|div|lg2|ex2|sin|fma|abs|neg)(\.rn|\.approx)?\.f32 "):
        assert set(bits[np.isnan(numbers(bits, "f32")[0])]) == {0x7FFFFFFF}, words


def test_fusing_leaves_nans_as_they_are(monkeypatch):
    trials = [
        "neg.f32 %out0_f32, %in0_f32; min.xorsign.abs.f32 %out1_f32, %out0_f32, %in1_f32;",
        "cvt.f64.f32 %out0_f64, %in0_f32; cvt.rn.f32.f64 %out1_f32, %out0_f64;",
    ]
    unfused = run(ptxsim.loads, trials, checks=False)
    monkeypatch.setattr(Machine, "heat_marks", (2, 2))
    np.testing.assert_array_equal(run(ptxsim.loads, trials, checks=False), unfused)


def test_atomic_sums_flush_only_in_global_memory():
    pattern = r"st\S* \S+ \S+ red\S*\.add(\.noftz)?\.b?f\d+(x2)? "
    trials = [trial for trial in all_trials() if re.match(pattern, trial)]
    for trial, (_, (old, added), (bits,)) in zip(trials, outcomes(pattern), strict=True):
        type = registers(trial, "out")[0].type
        flushes = type == "f32" and "global" in trial
        exact = _flushed(old, type) + _flushed(added, type) if flushes else old + added
        assert_gives([trial, *["ftz"] * flushes], bits, type, exact)
