"""The f32 functions behind `.approx`, as branch-free polynomials.

They are at least as accurate as a GPU's, but do not give its bits.
"""

import math
from collections.abc import Sequence

from ptxsim.engine.native.lanes import F32, S32, Value, clamp, intrinsic, where

_ROUNDER = 1.5 * 2**23  # adding it rounds to an integer, and leaves that integer in the low bits

# Near-minimax fits, lowest power first.
# (2**x - 1) / x on [-1/2, 1/2]
_EXP2 = (0.693147188, 0.240226508, 0.0555035711, 0.00961808256, 0.00133908634, 0.000154531629)
# log2((1 + s) / (1 - s)) / s in s**2, for |s| < 0.172
_LOG2 = (2.88539008, 0.961798872, 0.576711478, 0.431818328)
# sin(2 pi t) / t in t**2, for |t| <= 1/4
_SINE = (6.28318528, -41.3416806, 81.6024764, -76.5811726, 39.7598271)
# (tanh(x) / x - 1) / x**2 in x**2, for |x| <= 1/2
_TANH = (-0.333333111, 0.133304765, -0.0533871106, 0.0179887444)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = F32(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = intrinsic("fma", total, x, coefficient)
    return total


def _power_of_two(exponent: Value) -> Value:
    return (exponent + 127 << 23).view(F32)


def exp2(x: Value) -> Value:
    inside = clamp(x, -160.0, 130.0)
    rounded = inside + _ROUNDER
    fraction = inside - (rounded - _ROUNDER)
    whole = rounded.view(S32) - F32(_ROUNDER).view(S32)
    # Two factors reach the subnormals and infinity. A zero is chosen, since underflow is slow on some CPUs.
    first = where(x < -150.0, 0.0, _power_of_two(whole >> 1))
    result = _polynomial(fraction, (1.0, *_EXP2)) * first * _power_of_two(whole - (whole >> 1))
    return where(x != x, x, result)


def log2(x: Value) -> Value:
    is_subnormal = x < 2.0**-126
    bits = where(is_subnormal, F32(x.view(S32)), x).view(S32)
    exponent = bits - F32(math.sqrt(0.5)).view(S32) >> 23
    mantissa = (bits - (exponent << 23)).view(F32)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    whole = F32(where(is_subnormal, exponent - 149, exponent))
    result = whole + ratio * _polynomial(ratio * ratio, _LOG2)
    special = where(x == 0.0, -math.inf, where(x > 0.0, x, math.nan))
    return where((x > 0.0) & (x < math.inf), result, special)


def _turns(angle: Value, full_turn: float) -> Value:
    """The angle as a fraction of a turn, from -1/2 to 1/2. As on a GPU, a large one loses its accuracy."""
    turns = angle * (1 / full_turn)
    return turns - intrinsic("rint", turns)


def _sine_of_turns(turns: Value) -> Value:
    sine = turns * _polynomial(turns * turns, _SINE)
    return where(sine > 1.0, 1.0, where(sine < -1.0, -1.0, sine))


def sine(x: Value, full_turn: float) -> Value:
    turns = _turns(abs(x), full_turn)
    folded = where(abs(turns) > 0.25, intrinsic("copysign", F32(0.5), turns) - turns, turns)
    return (_sine_of_turns(folded).view(S32) ^ x.view(S32) & S32.min).view(F32)


def cosine(x: Value, full_turn: float) -> Value:
    return _sine_of_turns(0.25 - abs(_turns(x, full_turn)))


def tanh(x: Value) -> Value:
    size, square = abs(x), x * x
    small = size + size * square * _polynomial(square, _TANH)
    large = 1.0 - 2.0 / (exp2(size * (2 / math.log(2))) + 1.0)
    return intrinsic("copysign", where(size < 0.5, small, large), x)
