"""IEEE operations and conversions give the exact result, rounded once, as Python's fractions do."""

import math
import operator
import re
from fractions import Fraction

import numpy as np
import pytest

import ptxsim
from tests.hardware.operands import FLOATS
from tests.hardware.trials import inputs_of, registers, run

_MODES = ("rn", "rz", "rm", "rp")
_STRIDE = 7
_ROOT_SCALE = 2**1200


def _root(x):
    """So close below or above the true root that it rounds alike."""
    whole = math.isqrt(int(x * _ROOT_SCALE**2))
    return Fraction(2 * whole + (whole**2 != x * _ROOT_SCALE**2), 2 * _ROOT_SCALE)


_OPERATIONS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: a / b if b else 0,
    "fma": lambda a, b, c: a * b + c,
    "sqrt": lambda a: _root(a) if a > 0 else 0,
    "cvt": lambda a: a,
}


def exact(bits, type):
    """None for an infinity or a NaN."""
    if type not in FLOATS:
        width = int(type[1:])
        return Fraction(bits - (bits >> width - 1 << width if type[0] == "s" else 0))
    exponent_bits, fraction_bits = FLOATS[type]
    rest, fraction = divmod(bits, 1 << fraction_bits)
    sign, exponent = divmod(rest, 1 << exponent_bits)
    if exponent == (1 << exponent_bits) - 1:
        return None
    power = max(exponent, 1) + 1 - (1 << exponent_bits - 1) - fraction_bits
    return (-1) ** sign * (fraction + (bool(exponent) << fraction_bits)) * Fraction(2) ** power


def rounded(value, type, mode):
    exponent_bits, fraction_bits = FLOATS[type]
    lowest, size = 2 - (1 << exponent_bits - 1), abs(value)
    power = size.numerator.bit_length() - size.denominator.bit_length()
    power = max(power - (size < Fraction(2) ** power), lowest)
    is_away = mode == ("rm" if value < 0 else "rp")
    units = (round if mode == "rn" else math.ceil if is_away else math.floor)(
        size / Fraction(2) ** (power - fraction_bits)
    )
    infinity = (1 << exponent_bits) - 1 << fraction_bits
    bits = min((power - lowest << fraction_bits) + units, infinity - (mode != "rn" and not is_away))
    return bits | (value < 0) << exponent_bits + fraction_bits


def _arithmetic(name, mode, type):
    inputs = (f"%in{at}_{type}" for at in range({"fma": 3, "sqrt": 1}.get(name, 2)))
    return f"{name}.{mode}.{type} %out0_{type}, {', '.join(inputs)};"


_WIDE = [name for name in _OPERATIONS if name != "cvt"]
_SOURCES = {
    "f64": "s64 u64",
    "f32": "f64 s32 u32 s64 u64",
    "f16": "f32 f64 s32 u64",
    "bf16": "f32 f64 u32 s64",
}
GROUPS = {
    **{type: [_arithmetic(name, mode, type) for name in _WIDE for mode in _MODES] for type in ("f32", "f64")},
    "halves": [_arithmetic(name, "rn", type) for name in ("add", "mul", "fma") for type in ("f16", "bf16")],
    "conversions": [
        f"cvt.{mode}.{type}.{source} %out0_{type}, %in0_{source};"
        for type, sources in _SOURCES.items()
        for source in sources.split()
        for mode in _MODES
    ],
}


@pytest.mark.parametrize("group", GROUPS)
def test_finite_results_are_rounded_once(group):
    trials = GROUPS[group]
    for trial, (results,) in zip(trials, run(ptxsim.loads, trials, checks=False), strict=True):
        name, mode, type = re.split(r"[. ]", trial)[:3]
        source, checked = registers(trial, "in")[0].type, 0
        for *inputs, result in np.array([*inputs_of(trial), results]).T[::_STRIDE].tolist():
            values = [exact(bits, source) for bits in inputs]
            if None not in values and (value := _OPERATIONS[name](*values)):
                assert result == rounded(value, type, mode), f"{trial} of {[hex(bits) for bits in inputs]}"
                checked += 1
        assert checked > 100
