"""Between dense vectors and structured sparse ones."""

from collections.abc import Iterator
from itertools import product
from math import ceil

from ptxsim.isa.families.common import movement
from ptxsim.isa.notation import Form, Spelling
from ptxsim.isa.types import TYPE_BITS

_GATE = "9.4/sm_107a"
_REPEATS = (1, 2, 4, 8, 16, 32, 64)
_RATIOS = ((1, 2), (1, 4), (1, 8), (1, 16), (2, 4), (2, 8), (2, 16), (4, 8), (4, 16))
_MOST_REGISTERS = 253


def _repeats(spelling: Spelling) -> int:
    return next(int(word[1:]) for word in spelling.modifiers if word.startswith("x"))


def _compress_operands(spelling: Spelling) -> str:
    count = _repeats(spelling)
    element, index = (TYPE_BITS[name] for name in spelling.types)
    metadata = ceil(count * index / element)
    results = f"=metadata:b32*{metadata} plain, =sparse:b32*{count} plain"
    return f"{results}, dense:b32*{2 * count} reg plain, descriptor:b32 reg"


def _lengths(element: int, index: int, kept: int, group: int, count: int) -> list[int]:
    return [ceil(bits * count / 32) for bits in (group * element, kept * index, kept * element)]


def _decompress_operands(spelling: Spelling) -> str:
    kept, group = next(map(int, one[4:].split(":")) for one in spelling.modifiers if one.startswith("sp::"))
    element, index = (TYPE_BITS[name] for name in spelling.types)
    dense, metadata, sparse = _lengths(element, index, kept, group, _repeats(spelling))
    return f"=dense:b32*{dense} plain, metadata:b32*{metadata} reg plain, sparse:b32*{sparse} reg plain"


def _decompressions() -> Iterator[Form]:
    for element, index, (kept, group) in product((8, 16), (2, 4), _RATIOS):
        if kept * element <= 32 and group <= 1 << index:
            counts = "|".join(
                f"x{count}"
                for count in _REPEATS
                if 32 <= group * element * count <= 4096
                and sum(_lengths(element, index, kept, group, count)) <= _MOST_REGISTERS
            )
            yield Form(f"b{element} b{index} sp::{kept}:{group} {counts}", _decompress_operands, _GATE)


ENTRIES = (
    movement(
        "spcompress",
        "Keeps two of every four elements of `dense`, and notes their places in `metadata`.",
        Form("b8|b16 b2|b4 sp::2:4 x1|x2|x4|x8|x16|x32|x64", _compress_operands, _GATE),
    ),
    movement(
        "spdecompress",
        "Spreads the elements of `sparse` to the places in `metadata`, with zeros between them.",
        *_decompressions(),
    ),
)
