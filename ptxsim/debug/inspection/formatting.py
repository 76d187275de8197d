"""Values as text."""

import re

import numpy as np

from ptxsim.isa import TYPE_BITS
from ptxsim.launch.arguments.elements import dtype_of, is_float

_PACKED = re.compile(r"(f16|bf16|f32|e4m3|e5m2|[su]16|[su]8)x(\d)")


def format_bits(bits: int, type: str, as_hex: bool = False) -> str:
    """A float gets the fewest digits that identify it."""
    width = TYPE_BITS[type]
    if type == "pred":
        return str(bits)
    if as_hex:
        return f"{bits:#0{2 + width // 4}x}"
    if packed := _PACKED.fullmatch(type):
        size = TYPE_BITS[packed[1]]
        parts = (format_bits(bits >> shift & (1 << size) - 1, packed[1]) for shift in range(0, width, size))
        return f"{{{', '.join(parts)}}}"
    if is_float(type):
        (number,) = np.frombuffer(bits.to_bytes(width // 8, "little"), dtype_of(type))
        return str(float(str(number)))
    return str(bits - (bits >> width - 1 << width) if re.fullmatch(r"s\d+", type) else bits)


def format_elements(content: bytes, type: str, as_hex: bool = False) -> list[str]:
    size = TYPE_BITS[type] // 8
    starts = range(0, len(content), size)
    return [format_bits(int.from_bytes(content[at : at + size], "little"), type, as_hex) for at in starts]
