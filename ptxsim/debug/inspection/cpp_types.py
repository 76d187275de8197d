"""A value of a C++ type that DWARF describes, as terms over memory."""

from collections.abc import Sequence
from functools import partial
from math import prod

from ptxsim.debug.expressions.records import tensor_map_at
from ptxsim.debug.expressions.terms import Array, Bound, Element, Scalar, Term, displaced, stored_at
from ptxsim.sources.dwarf import PLUS, Die
from ptxsim.syntax.dwarf import Reader

_KINDS = {4: "f", 5: "s", 6: "s"}  # by encoding; the others are unsigned
_NARROW_FLOATS = {"__half": "f16", "__nv_bfloat16": "bf16"}
_SCALARS = {"f16", "f32", "f64", *(f"{kind}{bits}" for kind in "su" for bits in (8, 16, 32, 64))}
_BASE_CLASSES = ("__b_", "__v_")  # members that stand for them, before CUDA 13.5
_DEEPEST = 32  # typedefs of typedefs, and arrays of arrays


def plain(type: Die | None) -> Die:
    """Without typedefs and qualifiers. `void` has no tag."""
    for _ in range(_DEEPEST):
        if type is None or type.tag != "alias":
            break
        type = type.get("type")
    return type or Die()


def _shape(type: Die) -> tuple[Die, list[int]]:
    """An array's innermost element and its dimensions. Any other type has none."""
    counts: list[int] = []
    for _ in range(_DEEPEST):
        if type.tag == "array":
            counts += (max(one.get("count", one.get("upper_bound", -1) + 1), 0) for one in type.children)
            type = plain(type.get("type"))
    return type, counts[:_DEEPEST]


def _size(type: Die) -> int:
    return 8 if type.tag in ("pointer", "reference") else max(int(type.get("byte_size", 0)), 0)


def _enum_kind(enum: Die) -> str:
    """nvcc does not name the underlying type, so the values must tell."""
    values = [one.get("value", 0) for one in enum.children] or [0]
    return "s" if min(values) < 0 or (_size(enum) == 4 and max(values) < 2**31) else "u"


def scalar_type(type: Die) -> str | None:
    """As PTX spells it."""
    if type.tag in ("pointer", "reference"):
        return "u64"
    if type.tag not in ("base", "enum"):
        return _NARROW_FLOATS.get(type.get("name"))
    kind = _enum_kind(type) if type.tag == "enum" else _KINDS.get(type.get("encoding"), "u")
    name = f"{kind}{8 * _size(type)}"
    return name if name in _SCALARS else "b128" if _size(type) == 16 else None


def _offset(member: Die) -> int | None:
    """None where it takes a calculation, as for a virtual base class."""
    place = member.get("member_location", 0)
    if isinstance(place, int):
        return place
    cursor = Reader(place)
    operation, offset = cursor.number(1), cursor.number()
    return offset if operation == PLUS and not cursor else None


def members_of(struct: Die, address: Term, within: Sequence[Die] = ()) -> dict[str, Bound]:
    members: dict[str, Bound] = {}
    for member in struct.children:
        name, type, offset = member.get("name", ""), plain(member.get("type")), _offset(member)
        is_stored = not (offset is None or member.get("bit_size") or member.get("external"))
        if member.tag not in ("member", "inheritance") or not is_stored:
            continue
        at = displaced(address, offset or 0)
        if name and not name.startswith(_BASE_CLASSES):
            members[name] = in_memory(type, at)
        elif type not in within and len(within) < _DEEPEST:  # a base class, or a union with no name
            inherited = members_of(type, at, (*within, type))
            members |= {name: one for name, one in inherited.items() if name not in members}
    return members


def _element(type: Die, counts: Sequence[int]) -> Element:
    return Element(prod(counts) * _size(type), partial(_stored, type, counts))


def _stored(type: Die, counts: Sequence[int], address: Term) -> Bound:
    name = scalar_type(type)
    if counts:
        length = prod(counts) * (1 if name else _size(type))
        return Array(address, name or "b8", length, element=_element(type, counts[1:]))
    if type.get("name") == "CUtensorMap_st":
        return tensor_map_at(address)
    if name is None:
        return Array(
            address, "b8", _size(type), members=partial(members_of, type), struct=type.get("name", "")
        )
    return typed(type, stored_at(address, name))


def in_memory(type: Die, address: Term) -> Bound:
    return _stored(*_shape(type), address)


def typed(type: Die, value: Scalar) -> Bound:
    """A pointer learns what it points at, and a reference becomes that."""
    target, counts = _shape(plain(type.get("type")))
    if type.tag not in ("pointer", "reference") or target.tag in ("", "reference"):
        return value
    if type.tag == "reference":
        return _stored(target, counts, value.term)
    return value._replace(pointee=scalar_type(target) or "b8", element=_element(target, counts))
