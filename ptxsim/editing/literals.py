"""What a number in the text stands for."""

import math
import struct

from ptxsim.syntax.constants import Constant

_FRACTION_BITS = {16: 10, 32: 23, 64: 52}


def _as_f32(value: float) -> float:
    try:
        return float(struct.unpack("f", struct.pack("f", value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


def decimal(constant: Constant) -> str:
    """The shortest decimal that reads back as the same number, at the literal's own precision."""
    number = constant.number
    if constant.float_bits != 32 or not math.isfinite(number):
        return repr(number)
    rounded = (float(f"{number:.{digits}e}") for digits in range(9))
    return next(repr(short) for short in rounded if _as_f32(short) == number)


def readings(constant: Constant, operand_type: str | None) -> list[tuple[str, str]]:
    """The ways to read a literal, each with its name."""
    if constant.float_bits:
        return [(f"f{constant.float_bits}", decimal(constant))]
    if constant.is_float:
        double, single = struct.pack(">d", constant.value), struct.pack(">f", _as_f32(constant.value))
        return [("f64", f"0d{double.hex().upper()}"), ("f32", f"0f{single.hex().upper()}")]
    value = int(constant.value)
    least = {"b16": 16, "u16": 16, "s16": 16, "b64": 64, "u64": 64, "s64": 64}.get(operand_type or "", 32)
    bits = next((bits for bits in (least, 32) if bits >= least and -(2 ** (bits - 1)) <= value < 2**bits), 64)
    pattern = value % 2**bits
    found = [("decimal", str(value)), ("hexadecimal", f"0x{pattern:X}")]
    if value >= 2 ** (bits - 1):
        found.append((f"s{bits}", str(value - 2**bits)))
    # Compilers move floats as integers. A smaller pattern would be a subnormal, and is surely an integer.
    if operand_type != f"b{bits}" or not pattern >> _FRACTION_BITS[bits]:
        return found
    if bits > 16:
        return [*found, (f"as f{bits}", decimal(Constant(pattern, float_bits=bits)))]
    (half,), brain = struct.unpack(">e", pattern.to_bytes(2, "big")), Constant(pattern << 16, float_bits=32)
    return [*found, ("as f16", f"{half:.5g}"), ("as bf16", f"{brain.number:.4g}")]
