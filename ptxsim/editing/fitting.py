"""Which names suit the operand under the cursor.

The table says what ptxas takes. That includes much that nobody means, such as a function's address in a sum.
"""

from ptxsim import isa
from ptxsim.checker.model.kinds import OPAQUE_TYPES, Kind
from ptxsim.checker.model.operands import argument_for
from ptxsim.editing.cursor import Cursor, Operand

_ANYTHING = isa.Argument(isa.Kind.UNKNOWN)
_WIDE_SPACES = ("global", "generic")  # whose addresses need all of `.address_size`


def _expected(place: Operand) -> list[isa.Operand]:
    forms = (variant.operands for variant in place.decoded.variants)
    return [operands[place.position] for operands in forms if place.position < len(operands)]


def is_predicate(described: Kind) -> bool:
    return (described.category, described.type) == ("register", "pred")


def lacks_brackets(place: Operand) -> bool:
    """Whether the operand must be an address, and its `[` has not been typed."""
    expected = _expected(place)
    return not place.brackets and bool(expected) and all(one.space and not one.extra for one in expected)


def _wrapped(operand: isa.Operand, brackets: str, argument: isa.Argument) -> list[isa.Argument]:
    """The whole operands that may have `argument` first inside these brackets."""
    if brackets == "{":
        lengths = [operand.length] if operand.length else [1, 2, 4]
        return [isa.Argument(isa.Kind.VECTOR, items=(argument,) * length) for length in lengths]
    if brackets == "[":
        return [isa.Argument(isa.Kind.ADDRESS, items=(argument, *[_ANYTHING] * len(operand.extra)))]
    if "paired" in operand.traits:
        return [isa.Argument(isa.Kind.PAIR, items=(argument, _ANYTHING))]
    return [argument]


def _is_legal(place: Operand, argument: isa.Argument) -> bool:
    decoded, position, brackets, item, _ = place
    is_value = argument.kind in (isa.Kind.REGISTER, isa.Kind.VARIABLE)
    if brackets == "[{" and not decoded.problem:
        vectors = (part for one in _expected(place) for part in one.extra if part.length)
        wanted = ("u32" if "indexed" in part.traits and not item else part.type or "" for part in vectors)
        return argument.kind is isa.Kind.REGISTER and any(isa.fits(argument.type, name) for name in wanted)
    if decoded.problem or brackets not in ("", "{", "[") or (brackets == "[" and item):
        return is_value
    for variant in decoded.variants:
        if position < len(variant.operands):
            arguments = [_ANYTHING] * len(variant.operands)
            for whole in _wrapped(variant.operands[position], brackets, argument):
                arguments[position] = whole
                if not isa.match(decoded, tuple(arguments)).problems:
                    return True
    return False


def _is_address(cursor: Cursor, place: Operand, described: Kind) -> bool:
    expected = _expected(place)
    if described.category != "register":
        return described.type not in OPAQUE_TYPES or not any(one.space in _WIDE_SPACES for one in expected)
    needs_all = bool(expected) and all(one.space in _WIDE_SPACES for one in expected)
    least = (cursor.unit.module.header.address_size or 32) if needs_all else 32
    return isa.TYPE_BITS.get(described.type, 0) >= least


def _suits_call(cursor: Cursor, place: Operand, described: Kind) -> bool:
    is_register = described.category == "register"
    if not place.brackets:
        if place.position > place.callee_position:
            return described.category == "targets" and described.type != "branchtargets"
        return described.category == "function" or (is_register and isa.fits(described.type, "u64"))
    if not is_register and (described.space != "param" or described.role):
        return False
    if (callee := cursor.callee) is None:
        return described.type != "pred"
    wanted = callee.kind.parameters[place.item : place.item + 1]
    return any(one.size == described.size or (not one.size and not is_register) for one in wanted)


def suits(cursor: Cursor, place: Operand, described: Kind, name: str = "") -> bool:
    """Only a special register needs its `name`."""
    if place.decoded.effects.calls:
        return _suits_call(cursor, place, described)
    if cursor.tokens[-1] == "|":
        return is_predicate(described)
    argument = argument_for(described, name, "")
    if argument is None or not _is_legal(place, argument):
        return False
    is_source = place.position > 0 and not place.brackets
    if described.category == "special":
        return is_source and place.decoded.name in ("mov", "cvt")
    if described.category in ("function", "kernel"):
        width = cursor.unit.module.header.address_size or 32
        is_address_wide = place.decoded.types in [(f"u{width}",), (f"b{width}",)]
        return is_source and place.decoded.name == "mov" and is_address_wide
    if described.role in ("kernel parameter", "parameter") and place.decoded.effects.stores:
        return described.category == "register"
    return place.brackets != "[" or place.item > 0 or _is_address(cursor, place, described)
