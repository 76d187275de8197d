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
from ptxsim.engine.codegen.context import lane_type
from ptxsim.launch.dwarf import Cursor, Entry
from ptxsim.launch.scopes import Scopes

_ADDRESS, _PLUS, _REGISTER = 0x03, 0x23, 0x90  # DWARF's operations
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
    scopes: Scopes
    location: bytes  # empty where the compiler has not kept its value

    @property
    def is_kernel_parameter(self) -> bool:
        """And one that the kernel does not change."""
        return self.entry.get("address_class") == _PARAMETERS and self.location[:1] == bytes([_ADDRESS])

    def bind(self, register: Callable[[str], Scalar | None], address: Callable[[str], Term | None]) -> Bound:
        """Both look up a name of the PTX."""
        type, cursor = _plain(self.entry.get("type")), self.scopes.dwarf.cursor(self.location)
        operation, (name, struct) = cursor.number(1) if cursor else None, _element(type)
        if operation == _ADDRESS and (start := address(cursor.symbol())):
            step, offset = (cursor.number(1), cursor.number()) if len(self.location) > 10 else (_PLUS, 0)
            if step == _PLUS and not cursor:
                return _in_memory(type, displaced(start, offset))
        elif operation == _REGISTER and not struct and name != "b8":
            # A register's number is its name.
            held = register(cursor.number().to_bytes(32, "big").lstrip(b"\0").decode(errors="replace"))
            if held and not cursor:
                return _typed(type, Scalar(_narrowed(held.term, name), name))
        raise DebugError(f"the compiler has not kept `{self.entry.get('name')}` here")


def _narrowed(term: Term, type: str) -> Term:
    """A `char` or a `bool` has a wider register."""
    wanted = lane_type(type)
    return replace(term, type=wanted) if term.type.bits == wanted.bits else Converted(wanted, term)


def locals_at(scopes: Scopes, number: int, depth: int | None) -> dict[str, Local]:
    """Static and shared variables are left out, since the PTX has names for them."""
    found = {}
    for entry in scopes.variables(number, depth):
        location = entry.get("location", b"")
        if isinstance(location, int):
            stretches = scopes.dwarf.locations(location)
            location = next((one for start, end, one in stretches if number in scopes.span(start, end)), b"")
        if entry.get("name") and entry.get("address_class", _LOCAL) in (_REGISTERS, _LOCAL, _PARAMETERS):
            found[entry.get("name")] = Local(entry, scopes, location)
    return found
