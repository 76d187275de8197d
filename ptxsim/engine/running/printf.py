"""C's `printf` formats, as on a 64-bit Linux host."""

import math
import re
import struct
from collections.abc import Callable

_SPECIFICATION = re.compile(rb"%([-+ #0']*)(\*|\d*)(?:\.(\*|\d*))?(hh|ll|[hlLjzt]?)(.?)", re.DOTALL)
_INTEGER_BITS = {"hh": 8, "h": 16, "": 32}
_DIGITS = {"d": "d", "i": "d", "u": "d", "o": "o", "x": "x", "X": "X"}
_WIDEST = 1 << 20
_FRACTION_DIGITS = 13  # of a double, in hexadecimal


class BadFormat(ValueError):
    pass


def _signed(value: int, bits: int) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _sign(is_negative: bool, flags: str) -> str:
    return "-" if is_negative else "+" if "+" in flags else " " if " " in flags else ""


def _integer(value: int, bits: int, letter: str, flags: str, precision: int | None) -> tuple[str, str]:
    """What comes before any padding with zeros, and what comes after."""
    value = _signed(value, bits) if letter in "di" else value % (1 << bits)
    digits = format(abs(value), _DIGITS[letter]) if value or precision != 0 else ""
    digits = digits.zfill(precision or 0)
    if letter in "di":
        return _sign(value < 0, flags), digits
    if "#" in flags and letter == "o" and not digits.startswith("0"):
        return "", f"0{digits}"
    return f"0{letter}" if "#" in flags and letter in "xX" and value else "", digits


def _hexadecimal(value: float, flags: str, precision: int | None) -> str:
    mantissa, exponent = value.hex()[2:].split("p")
    first, fraction = mantissa.split(".")
    if precision is None:
        fraction = fraction.rstrip("0")
    elif value and precision < _FRACTION_DIGITS:
        rounded = round(int(first + fraction, 16) / 16 ** (_FRACTION_DIGITS - precision))
        digits = f"{rounded:0{precision + 1}x}"
        first, fraction = digits[0], digits[1:]
    else:
        fraction = fraction.rstrip("0").ljust(precision, "0")
    return f"{first}{'.' * bool(fraction or '#' in flags)}{fraction}p{exponent}"


def _float(value: float, letter: str, flags: str, precision: int | None) -> tuple[str, str]:
    prefix, lower = _sign(math.copysign(1, value) < 0, flags), letter.lower()
    if not math.isfinite(value):
        digits = str(abs(value))
    elif lower == "a":
        prefix, digits = f"{prefix}0x", _hexadecimal(abs(value), flags, precision)
    else:
        digits = f"%{'#' * ('#' in flags)}.{6 if precision is None else precision}{lower}" % abs(value)
    return (prefix, digits) if letter == lower else (prefix.upper(), digits.upper())


class Formatter:
    """`read(offset, size)` gives an argument's bits, and `string(address, limit)` a string's bytes."""

    def __init__(self, read: Callable[[int, int], int], string: Callable[[int, int | None], bytes]) -> None:
        self._read, self._string = read, string
        self._offset = 0
        self.count = 0  # of the arguments that it took

    def format(self, text: bytes) -> bytes:
        return _SPECIFICATION.sub(self._convert, text)

    def _next(self, size: int) -> int:
        self._offset += -self._offset % size + size
        self.count += 1
        return self._read(self._offset - size, size)

    def _amount(self, text: str) -> int:
        amount = _signed(self._next(4), 32) if text == "*" else int(text.lstrip("0")[:10] or 0)
        if abs(amount) > _WIDEST:
            raise BadFormat(f"a width or precision past {_WIDEST}")
        return amount

    def _convert(self, match: re.Match[bytes]) -> bytes:
        flags, width_text, precision_text, length, letter = (
            part.decode("latin-1") for part in match.groups(b"")
        )
        if letter == "%":
            return b"%"
        if letter == "n" or (letter in ("c", "s") and length):
            raise BadFormat(f"`{match[0].decode()}`")
        if not letter or letter not in "diuoxXfFeEgGaAcsp":
            return match[0]
        width = self._amount(width_text)
        precision = None if match[3] is None else self._amount(precision_text)
        precision = None if precision is None or precision < 0 else precision
        prefix, body, takes_zeros = self._value(letter, length, flags, precision)
        if "-" in flags or width < 0:
            return (prefix + body).ljust(abs(width))
        if "0" in flags and takes_zeros:
            return prefix + body.rjust(width - len(prefix), b"0")
        return (prefix + body).rjust(width)

    def _value(
        self, letter: str, length: str, flags: str, precision: int | None
    ) -> tuple[bytes, bytes, bool]:
        if letter == "c":
            return b"", bytes([self._next(4) & 0xFF]), False
        if letter == "s":
            address = self._next(8)
            return b"", self._string(address, precision) if address else b"(null)", False
        takes_zeros = precision is None
        if letter == "p":
            if not (address := self._next(8)):
                return b"", b"(nil)", False
            prefix, body = _integer(address, 64, "x", "#", precision)
        elif letter in _DIGITS:
            bits = _INTEGER_BITS.get(length, 64)
            prefix, body = _integer(self._next(max(bits // 8, 4)), bits, letter, flags, precision)
        else:
            (value,) = struct.unpack("<d", self._next(8).to_bytes(8, "little"))
            (prefix, body), takes_zeros = _float(value, letter, flags, precision), math.isfinite(value)
        return prefix.encode(), body.encode(), takes_zeros
