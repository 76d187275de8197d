"""The C++ variables of a `-G` build, as terms over registers and memory."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import NamedTuple

from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.terms import (
    Array,
    Bound,
    Converted,
    Scalar,
    Struct,
    Term,
    displaced,
    stored_at,
)
from ptxsim.debug.locations import Location, decoded, followed
from ptxsim.engine.codegen.context import lane_type
from ptxsim.launch.dwarf import Cursor, Entry
from ptxsim.launch.scopes import Scopes

_REGISTERS, _LOCAL, _PARAMETERS = 2, 6, 7  # NVIDIA's address classes
_KINDS = {4: "f", 5: "s", 6: "s"}  # by encoding; the others are unsigned
_NARROW_FLOATS = {"__half": "f16", "__half2": "f16x2", "__nv_bfloat16": "bf16", "__nv_bfloat162": "bf16x2"}
_DEEPEST = 32  # typedefs of typedefs


def _plain(type: Entry | None) -> Entry:
    """Without typedefs and qualifiers. `void` has no tag."""
    for _ in range(_DEEPEST):
        if type is None or type.tag:
            break
        type = type.get("type")
    return type or Entry()


def _flattened(type: Entry) -> tuple[Entry, int]:
    """An array's element and their number."""
    count = 1
    for _ in range(_DEEPEST):
        if type.tag == "array":
            count *= prod(one.get("count", one.get("upper_bound", -1) + 1) for one in type.children)
            type = _plain(type.get("type"))
    return type, count


def _element(type: Entry) -> tuple[str, Struct | None]:
    """A struct's type is that of its bytes."""
    size = type.get("byte_size", 0)
    if type.tag in ("pointer", "reference"):
        return "u64", None
    if type.get("name") in _NARROW_FLOATS:
        return _NARROW_FLOATS[type.get("name")], None
    if type.tag == "struct":
        return "b8", Struct(size, lambda address: _members(type, address))
    kind = "s" if type.tag == "enum" else _KINDS.get(type.get("encoding"), "u")
    return f"{kind}{8 * size}" if size in (1, 2, 4, 8) else "b8", None


def _members(struct: Entry, address: Term) -> dict[str, Bound]:
    members: dict[str, Bound] = {}
    for member in struct.children:
        place, type = member.get("member_location"), _plain(member.get("type"))
        if member.tag not in ("member", "inheritance") or member.get("bit_size") or member.get("external"):
            continue
        offset = Cursor(place, [], 1).number() if isinstance(place, bytes) else place or 0
        if name := member.get("name"):
            members[name] = _in_memory(type, displaced(address, offset))
        else:  # a base class, or a union with no name
            members |= _members(type, displaced(address, offset))
    return members


def _in_memory(type: Entry, address: Term) -> Bound:
    element, count = _flattened(type)
    name, struct = _element(element)
    if struct:
        return struct.at(address, count if type.tag == "array" else None)
    if type.tag == "array" or name == "b8":
        return Array(address, name, count * element.get("byte_size", 1) if name == "b8" else count)
    return _typed(type, stored_at(address, name))


def _typed(type: Entry, value: Scalar) -> Bound:
    target = _plain(type.get("type"))
    if type.tag == "reference":
        return _in_memory(target, value.term)
    if type.tag == "pointer" and target.tag:
        pointee, struct = _element(_flattened(target)[0])
        return value._replace(pointee=pointee, struct=struct)
    return value


class Local(NamedTuple):
    """A variable at one instruction."""

    entry: Entry
    location: Location | None  # None where the compiler has not kept its value

    @property
    def is_kernel_parameter(self) -> bool:
        """And one that the kernel does not change."""
        return self.entry.get("address_class") == _PARAMETERS and isinstance(
            self.entry.get("location"), bytes
        )

    def bind(self, register: Callable[[str], Scalar | None], address: Callable[[str], Term | None]) -> Bound:
        """Both look up a name of the PTX."""
        type, (home, offset) = _plain(self.entry.get("type")), self.location or Location("")
        if offset is not None and (start := address(home)):
            return _in_memory(type, displaced(start, offset))
        name, held = _element(type)[0], register(home)
        if held is None or name == "b8":
            raise DebugError(f"the compiler has not kept `{self.entry.get('name')}` here")
        # A `char` or a `bool` has a wider register.
        term, wanted = held.term, lane_type(name)
        term = replace(term, type=wanted) if term.type.bits == wanted.bits else Converted(wanted, term)
        return _typed(type, Scalar(term, name))


def locals_at(scopes: Scopes, number: int, depth: int | None) -> dict[str, Local]:
    """Static and shared variables are left out, since the PTX has names for them."""
    found = {}
    for scope in scopes.of_frame(number, depth):
        for entry in (one for one in scope.children if one.tag in ("parameter", "variable")):
            place = entry.get("location")
            if isinstance(place, int):
                location = followed(scopes, place, scopes.span(scope)).get(number)
            else:
                location = decoded(scopes.dwarf.cursor(place)) if place else None
            if entry.get("name") and entry.get("address_class", _LOCAL) in (_REGISTERS, _LOCAL, _PARAMETERS):
                found[entry.get("name")] = Local(entry, location)
    return found
