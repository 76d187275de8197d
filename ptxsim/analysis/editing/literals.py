"""What a number in the text stands for."""

import math
import struct

from ptxsim.syntax.constants import Constant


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
    return next(
        repr(short) for digits in range(9) if _as_f32(short := float(f"{number:.{digits}e}")) == number
    )


def readings(constant: Constant, operand_type: str | None) -> list[tuple[str, str]]:
    """The ways to read a literal, each with its name."""
    if constant.float_bits:
        return [(f"f{constant.float_bits}", decimal(constant))]
    if constant.is_float:
        double, single = struct.pack(">d", constant.value), struct.pack(">f", _as_f32(constant.value))
        return [("f64", f"0d{double.hex().upper()}"), ("f32", f"0f{single.hex().upper()}")]
    value = int(constant.value)
    bits = 64 if operand_type in ("b64", "u64", "s64") or not -(2**31) <= value < 2**32 else 32
    pattern = value % 2**bits
    found = [("decimal", str(value)), ("hexadecimal", f"0x{pattern:X}")]
    if value >= 2 ** (bits - 1):
        found.append((f"s{bits}", str(value - 2**bits)))
    # Compilers move floats as integers. A smaller pattern would be a subnormal, and is surely an integer.
    if operand_type == f"b{bits}" and pattern >> (23 if bits == 32 else 52):
        found.append((f"as f{bits}", decimal(Constant(pattern, float_bits=bits))))
    return found
