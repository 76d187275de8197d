"""The encoding of DWARF 2 to 4."""

from functools import lru_cache
from typing import NamedTuple

from ptxsim.syntax.constants import literal

# An attribute's forms, with the size of a number or of a block's length. 0 is for LEB128.
ADDRESS, STRING, STRING_OFFSET, SECTION_REFERENCE = 0x01, 0x08, 0x0E, 0x10
REFERENCES = {0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8}  # from the start of their unit
_NUMBERS = {0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x0F: 0, 0x17: 4, 0x20: 8, STRING_OFFSET: 4}
_BLOCKS = {0x03: 2, 0x04: 4, 0x09: 0, 0x0A: 1, 0x18: 0}
_SIGNED, _PRESENT = 0x0D, 0x19
_MOST_BITS = 126  # before the last of 19 bytes


class Header(NamedTuple):
    end: int  # of the unit
    version: int
    abbreviations: int  # where its table starts
    address_size: int


class Abbreviation(NamedTuple):
    tag: int
    has_children: bool
    attributes: list[tuple[int, int]]  # each with its form


@lru_cache(maxsize=1000)
def encoded(datum: str, size: int) -> bytes | None:
    """None for an address, which is not known yet."""
    digits = datum.removeprefix("-")
    if not digits[:1].isdigit():
        return None
    value = int(literal(digits).value) * (1 if digits == datum else -1)
    return (value % (1 << 8 * size)).to_bytes(size, "little")


class Reader:
    """Numbers past the end are 0, and one that is too long is cut. Other damage raises ValueError."""

    def __init__(self, data: bytes | bytearray, at: int = 0) -> None:
        self._data, self.at = data, at

    def __bool__(self) -> bool:
        return self.at < len(self._data)

    def take(self, size: int) -> bytes | bytearray:
        self.at += size
        return self._data[self.at - size : self.at]

    def number(self, size: int = 0) -> int:
        """With no size, in LEB128."""
        if size:
            return int.from_bytes(self.take(size), "little")
        value = shift = 0
        while (byte := self.number(1)) & 0x80 and shift < _MOST_BITS:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        return value | byte << shift

    def string(self) -> bytes | bytearray:
        return self.take(self._data.index(0, self.at) + 1 - self.at)[:-1]

    def plain(self, form: int) -> int | bytes | bytearray:
        """A number or a block. Addresses, references and strings are the caller's to read."""
        if form in _NUMBERS:
            return self.number(_NUMBERS[form])
        if form in _BLOCKS:
            return self.take(self.number(_BLOCKS[form]))
        if form == _SIGNED:
            start, value = self.at, self.number()
            bits = 7 * (self.at - start)
            return value - (value >> bits - 1 << bits)
        if form == _PRESENT:
            return 1
        raise ValueError(f"the form {form:#x} is not known")

    def header(self) -> Header:
        header = Header(self.at + 4 + self.number(4), *map(self.number, (2, 4, 1)))
        if not 2 <= header.version <= 4:
            raise ValueError(f"DWARF {header.version} is not read")
        return header

    def abbreviations(self) -> dict[int, Abbreviation]:
        table = {}
        while code := self.number():
            tag, has_children = self.number(), bool(self.number(1))
            pairs = iter(lambda: (self.number(), self.number()), (0, 0))
            table[code] = Abbreviation(tag, has_children, list(pairs))
        return table
