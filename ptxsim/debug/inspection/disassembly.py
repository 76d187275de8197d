"""Instructions by address. PTX has no encoding, so every instruction is given the same size."""

from collections.abc import Iterator
from typing import NamedTuple

from ptxsim.debug.listing import INSTRUCTION_BYTES, Listing, Position

NO_INSTRUCTION = "<no instruction>"


class Row(NamedTuple):
    address: int
    text: str
    position: Position | None


def disassemble(listing: Listing, address: int, first: int, count: int) -> Iterator[Row]:
    """Row 0 is at `address`, even if that is in the middle of an instruction. `first` may be negative."""
    below, above = address - address % INSTRUCTION_BYTES, address + -address % INSTRUCTION_BYTES
    for number in range(first, first + count):
        start = below if number > 0 else above if number < 0 else address
        at = (start + number * INSTRUCTION_BYTES) % (1 << 64)
        position = listing.at_address(at)
        instruction = position and position.instruction
        yield Row(at, listing.text_of(instruction) + ";" if instruction else NO_INSTRUCTION, position)
