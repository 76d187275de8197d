"""IEEE arithmetic in every rounding mode.

An f32 result comes from its nearest value and the sign of that value's error. Beside PTX's modes there is
`odd`, which marks an inexact result in its last bit, so that rounding again to a narrower format is right.
"""

from ptxsim.engine.native.lanes import F32, F64, Type, Value, intrinsic, where
from ptxsim.engine.native.numeric import with_rounding


def _settle(nearest: Value, shortfall: Value, mode: str) -> Value:
    """Steps to the neighbour if the mode asks for it. `shortfall` has the sign of `exact - nearest`."""
    type = nearest.type.signed
    bits = nearest.view(type)
    upward = bits >> type.bits - 1 | 1
    too_low, too_high = shortfall > 0, shortfall < 0
    if mode == "rp":
        bits = where(too_low, bits + upward, bits)
    elif mode == "rm":
        bits = where(too_high, bits - upward, bits)
    else:
        bits -= type(where(bits < 0, too_low, too_high))
        if mode == "odd":
            bits |= type(too_low | too_high)
    return bits.view(nearest.type)


def to_single(value: Value, mode: str) -> Value:
    """Rounds an f64 to f32."""
    nearest = F32(value)
    return nearest if mode == "rn" else _settle(nearest, value - F64(nearest), mode)


def _rounded_sum(a: Value, b: Value, type: Type, mode: str) -> Value:
    """The sum of two numbers that are far from their own type's overflow, in a mode other than `rn`."""
    if mode == "rm":
        return -_rounded_sum(-a, -b, type, "rp")  # a sum that cancels is -0 in this mode alone
    total = a + b
    share_of_b = total - a
    error = (a - (total - share_of_b)) + (b - share_of_b)
    nearest = type(total)
    return _settle(nearest, error if type == total.type else (total - F64(nearest)) + error, mode)


def add(mode: str, a: Value, b: Value) -> Value:
    if mode == "rn":
        return a + b
    return with_rounding("fadd", mode, a, b) if a.type == F64 else _rounded_sum(F64(a), F64(b), F32, mode)


def subtract(mode: str, a: Value, b: Value) -> Value:
    return a - b if mode == "rn" else add(mode, a, -b)


def multiply(mode: str, a: Value, b: Value) -> Value:
    if mode == "rn":
        return a * b
    return with_rounding("fmul", mode, a, b) if a.type == F64 else to_single(F64(a) * F64(b), mode)


def multiply_add(mode: str, a: Value, b: Value, c: Value) -> Value:
    if mode == "rn":
        return intrinsic("fma", a, b, c)
    if a.type == F64:
        return with_rounding("fma", mode, a, b, c)
    return _rounded_sum(F64(a) * F64(b), F64(c), F32, mode)


def multiply_add_halves(a: Value, b: Value, c: Value) -> Value:
    """Rounds to odd. The product of two f16 numbers is exact in f32."""
    return _rounded_sum(a * b, c, F32, "odd")


# An inexact quotient or root of singles is never so near to a single that its double rounds onto it.


def divide(mode: str, a: Value, b: Value) -> Value:
    if mode == "rn":
        return a / b
    return with_rounding("fdiv", mode, a, b) if a.type == F64 else to_single(F64(a) / F64(b), mode)


def square_root(mode: str, a: Value) -> Value:
    if mode == "rn":
        # The sign is right already. But of a bare root, LLVM drops the choice of the canonical NaN.
        return intrinsic("copysign", intrinsic("sqrt", a), a)
    return with_rounding("sqrt", mode, a) if a.type == F64 else to_single(intrinsic("sqrt", F64(a)), mode)


def from_integer(value: Value, type: Type, mode: str) -> Value:
    if mode == "rn" or value.type.bits * 2 <= type.bits:
        return type(value)
    if value.type.bits == 32:
        return to_single(F64(value), mode)
    low = value & 0xFFFFFFFF
    return where(value == 0, 0.0, _rounded_sum(F64(value - low), F64(low), type, mode))


def to_integral(value: Value, mode: str) -> Value:
    return intrinsic({"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}[mode], value)
