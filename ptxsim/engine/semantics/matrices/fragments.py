"""Matrices spread over a warp's registers.

One register holds 8 lines of 4 words: lane `4 * line + word`. A line is a row of A or of the sums, or a
column of B. Further registers go on with the next 8 rows first, if there are 16, and then along the lines.
"""

import re
from collections.abc import Sequence
from itertools import product

from ptxsim.engine.codegen.context import Context
from ptxsim.engine.native import flow
from ptxsim.engine.native.lanes import U16, U32, U64, WARP, Type, Value, concatenate, join, split, where
from ptxsim.engine.semantics.numerics.operands import decode, encode, storage_of
from ptxsim.engine.semantics.rendezvous import whole_warp
from ptxsim.engine.state.records import ALL_LANES
from ptxsim.isa import TYPE_BITS

LINES, QUAD = 8, 4
HEIGHT = 2 * LINES  # a tile has this many rows, and LINES columns


def shape_of(c: Context) -> tuple[int, ...]:
    (shape,) = (word for word in c.opcode.modifiers if re.fullmatch(r"m\d+n\d+k\d+", word))
    return tuple(map(int, re.findall(r"\d+", shape)))


def gather_warp(c: Context) -> None:
    whole_warp(c)
    c.mask = U32(ALL_LANES)  # so that results need no blending


def word_of(type_name: str) -> Type:
    return U64 if type_name == "f64" else U32


def per_word(type_name: str) -> int:
    return word_of(type_name).bits // TYPE_BITS[type_name]


def numbers(sums: Sequence[Value], type_name: str) -> list[Value]:
    """The f16 or f32 elements of some registers, each as an f32."""
    return [decode(part, type_name) for register in sums for part in split(register, storage_of(type_name))]


def packed(values: Sequence[Value], type_name: str) -> list[Value]:
    """The reverse of `numbers`."""
    parts, count = [encode(value, type_name) for value in values], per_word(type_name)
    return [join(parts[start : start + count], U32) for start in range(0, len(parts), count)]


def stored(registers: Sequence[Value]) -> Value:
    """The address of a copy of the registers, one after the other."""
    size = WARP * registers[0].type.bytes
    address = flow.scratch(len(registers) * size)
    for index, register in enumerate(registers):
        flow.store(address + index * size, register.spread())
    return address


def loaded(address: Value, word: Type, count: int) -> list[Value]:
    return [flow.load(address + index * WARP * word.bytes, word, WARP) for index in range(count)]


def transposed(register: Value) -> Value:
    """An 8 by 8 matrix of 16-bit elements."""
    order = (LINES * column + row for row in range(LINES) for column in range(LINES))
    return register.spread().recut(U16).pick(order).recut(U32)


def _turned(parts: Sequence[Value]) -> list[Value]:
    """Transposes four vectors quad by quad, in the steps that processors have instructions for."""

    def zipped(first: Value, second: Value, run: int) -> list[Value]:
        # A place is the sum of a quad, a run in it, which of the two vectors, and an element of the run.
        places = list(product(range(0, HEIGHT, QUAD), range(0, 2, run), (0, HEIGHT), range(run)))
        return [first.pick((half + sum(place) for place in places), second) for half in (0, 2)]

    pairs = zip(zipped(parts[0], parts[1], 1), zipped(parts[2], parts[3], 1), strict=True)
    return [result for first, second in pairs for result in zipped(first, second, 2)]


def to_columns(upper: Value, lower: Value) -> list[Value]:
    """From the registers of rows 0 to 7 and 8 to 15, each of their four words as a vector over the rows.

    Each half of such a vector has its even rows first, which takes the fewest shuffles.
    """
    quarters = (range(at, at + LINES) for at in range(0, WARP, LINES))
    return _turned([concatenate([upper.pick(quarter), lower.pick(quarter)]) for quarter in quarters])


def from_columns(columns: Sequence[Value]) -> list[Value]:
    parts = _turned(columns)
    return [concatenate([part.pick(range(top, top + LINES)) for part in parts]) for top in (0, LINES)]


def sparse_places(metadata: Value, selector: int, words: int, bits: int) -> list[Value]:
    """For each of a sparse A's words, its 2-bit indices in the low bits of a vector over the rows."""
    owners, places = to_columns(metadata, metadata), []
    for word in range(words):
        group, within = divmod(word, QUAD)
        if bits >= 16:
            # One lane of each quad has four words' indices for both of its rows.
            lane = owners[selector * words // QUAD + group]
            rows = lane.pick(range(LINES))
            places.append(concatenate([rows, rows >> 16]) >> within * 4)
        else:
            first = selector * 2 + group * 2
            upper, lower = (owners[first + half].pick(range(LINES)) for half in (0, 1))
            places.append(concatenate([upper, lower]) >> within * 8)
    return places


def expanded(word: Value, places: Value, bits: int) -> list[Value]:
    """The two words of a dense A. Of every four bytes, or four 16-bit pieces, two are kept in `word`."""
    piece = Type("u", 16 if bits >= 16 else 8)
    dense = [U32(0), U32(0)]
    for index, kept in enumerate(split(word, piece)):
        position = ((places >> 2 * index & 3) + index // 2 * 4) * piece.bits
        for half in (0, 1):
            dense[half] |= where(position >> 5 == half, U32(kept) << position, 0)
    return dense
