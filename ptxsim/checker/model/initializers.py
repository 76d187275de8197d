"""The values in an initialiser, and where in the variable each belongs."""

import struct
from collections.abc import Iterator, Sequence
from math import copysign, inf, prod
from typing import NamedTuple

from ptxsim.checker.model.kinds import Kind
from ptxsim.syntax.constants import BadConstant, Constant, fold, fold_integer, literal
from ptxsim.syntax.tree import Node

_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}


class Reference(NamedTuple):
    """`table+4`, `generic(table)` or `0xFF00(table)`."""

    token: int
    addend: int
    is_generic: bool
    shift: int | None = None


class Value(NamedTuple):
    node: Node
    element: int  # counts scalars from the variable's start
    content: Constant | Reference


def values(initializer: Node, kind: Kind, tokens: Sequence[str]) -> Iterator[Value]:
    """Raises BadConstant where the initialiser does not fit the variable's shape."""
    if initializer.rule != "fields":
        extents = kind.dimensions if kind.lanes == 1 else (*kind.dimensions, kind.lanes)
        yield from _values(initializer, extents, kind.lanes, 0, tokens)


def encode(constant: Constant, type_name: str, size: int) -> bytes:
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
    if not extents:
        yield Value(node, first, _content(node, tokens))
        return
    if node.rule != "braces":
        raise BadConstant("an array or vector takes its values in braces", node.first, node.stop)
    if len(node.children) > extents[0]:
        extra = node.children[extents[0]]
        raise BadConstant(
            f"{len(node.children)} values where there is room for {extents[0]}", extra.first, extra.stop
        )
    if lanes > 1 and len(extents) == 1 and len(node.children) < lanes:
        raise BadConstant(f"a vector needs all of its {lanes} values", node.first, node.stop)
    stride = prod(extents[1:])
    for index, child in enumerate(node.children):
        if len(extents) == 1:
            yield Value(child, first + index, _content(child, tokens))
        else:
            yield from _values(child, extents[1:], lanes, first + index * stride, tokens)


def _content(node: Node, tokens: Sequence[str]) -> Constant | Reference:
    match node.rule:
        case "braces" | "fields":
            raise BadConstant("expected one value here, without braces", node.first, node.stop)
        case "symbol" | "generic":
            is_generic = node.rule == "generic"
            if is_generic and tokens[node.first] != "generic":
                raise BadConstant(
                    "only `generic` and a byte mask take a name in parentheses", node.first, node.stop
                )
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
