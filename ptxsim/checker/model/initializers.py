"""The values in an initialiser, and where in the variable each belongs."""

import struct
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from math import copysign, inf, prod
from typing import NamedTuple

from ptxsim.checker.model.declarations import value_count
from ptxsim.checker.model.kinds import Kind
from ptxsim.syntax.constants import BadConstant, Constant, fold, fold_integer, literal, signed_literal
from ptxsim.syntax.tree import Node

_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}


class Reference(NamedTuple):
    """`table+4`, `generic(table)` or `0xFF00(table)`."""

    token: int
    addend: int
    is_generic: bool
    shift: int | None = None


class Run(NamedTuple):
    """Many plain numbers, left as text until their bytes are needed."""

    text: str

    @property
    def is_float(self) -> bool:
        return signed_literal(self.text.partition(",")[0]).is_float


class Value(NamedTuple):
    node: Node
    element: int  # counts scalars from the variable's start
    content: Constant | Run | Reference


def values(initializer: Node, kind: Kind, tokens: Sequence[str]) -> Iterator[Value]:
    """Raises BadConstant where the initialiser does not fit the variable's shape."""
    if initializer.rule != "fields":
        extents = kind.dimensions if kind.lanes == 1 else (*kind.dimensions, kind.lanes)
        yield from _values(initializer, extents, kind.lanes, 0, tokens)


def encoder(type_name: str, size: int) -> Callable[[Constant | Run], bytes]:
    encode_word = lru_cache(maxsize=4096)(lambda word: _encode(signed_literal(word), type_name, size))

    def encode(value: Constant | Run) -> bytes:
        if isinstance(value, Run):
            return b"".join(map(encode_word, value.text.split(", ")))
        return _encode(value, type_name, size)

    return encode


def _encode(constant: Constant, type_name: str, size: int) -> bytes:
    is_exact = constant.float_bits == size * 8 or not (constant.is_float or type_name[0] == "f")
    if is_exact or size not in _FLOAT_FORMATS:
        return (int(constant.value) % (1 << size * 8)).to_bytes(size, "little")
    try:
        return struct.pack(_FLOAT_FORMATS[size], constant.number)
    except OverflowError:
        return struct.pack(_FLOAT_FORMATS[size], copysign(inf, constant.number))


def _values(
    node: Node, extents: tuple[int, ...], lanes: int, first: int, tokens: Sequence[str]
) -> Iterator[Value]:
    if node.rule == "numbers" and tokens[node.first][0] == "{":
        rows = tokens[node.first][1:-1].split("}, {")
        sizes = {row.count(",") + 1 for row in rows}
        if len(extents) != 1 or max(sizes) > extents[0] or min(sizes) < lanes:
            raise BadConstant("one of these rows does not fit the variable's shape", node.first, node.stop)
        for number, row in enumerate([", ".join(rows)] if sizes == {*extents} else rows):
            yield Value(node, first + number * extents[0], Run(row))
        return
    if not extents:
        yield Value(node, first, _content(node, tokens))
        return
    if node.rule != "braces":
        raise BadConstant("an array or vector takes its values in braces", node.first, node.stop)
    starts = [0, *accumulate(value_count(child, tokens) for child in node.children)]
    if starts[-1] > extents[0]:
        extra = node.children[bisect_right(starts, extents[0]) - 1]
        message = f"{starts[-1]} values where there is room for {extents[0]}"
        raise BadConstant(message, extra.first, extra.stop)
    if lanes > 1 and len(extents) == 1 and starts[-1] < lanes:
        raise BadConstant(f"a vector needs all of its {lanes} values", node.first, node.stop)
    stride = prod(extents[1:])
    for start, child in zip(starts, node.children, strict=False):
        yield from _values(child, extents[1:], lanes, first + start * stride, tokens)


def _content(node: Node, tokens: Sequence[str]) -> Constant | Run | Reference:
    match node.rule:
        case "numbers":
            words = tokens[node.first : node.stop]
            for word in sorted({*words} - {",", "-"} if words[1:] else ()):
                literal(word, node.first + words.index(word))
            return Run("".join(words).replace(" ", "").replace(",", ", "))
        case "braces" | "fields":
            raise BadConstant("expected one value here, without braces", node.first, node.stop)
        case "symbol" | "generic":
            is_generic = node.rule == "generic"
            if is_generic and tokens[node.first] != "generic":
                message = "only `generic` and a byte mask take a name in parentheses"
                raise BadConstant(message, node.first, node.stop)
            addend = fold_integer(node.children[0], tokens) if node.children else 0
            return Reference(node.first + 2 * is_generic, addend, is_generic)
        case "masked":
            mask = literal(tokens[node.first], node.first).value
            shift = next((shift for shift in range(0, 64, 8) if mask == 0xFF << shift), None)
            if shift is None:
                raise BadConstant("a mask selects one whole byte, as 0xFF00 does", node.first, node.first + 1)
            content = _content(node.children[0], tokens)
            if isinstance(content, Reference):
                return content._replace(shift=shift)
            return Constant(fold_integer(node.children[0], tokens) >> shift & 0xFF)
    return fold(node, tokens)
