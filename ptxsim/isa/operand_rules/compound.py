"""ptxas's rules for operands that have parts: pairs, vectors and addresses."""

from ptxsim.isa.operand_rules import scalar
from ptxsim.isa.operand_rules.check import Check, Path, expected
from ptxsim.isa.operands import Argument, Kind, Operand
from ptxsim.isa.types import BITS, FLOATS, HANDLES, INTEGERS, TYPE_BITS, fits, stored_bits

_NAMED = {
    "label": ((Kind.LABEL,), "a label"),
    "branches": ((Kind.TARGETS,), "the name of a `.branchtargets` list"),
    "callee": ((Kind.FUNCTION,), "a function"),
    "callees": (
        (Kind.TARGETS, Kind.VARIABLE),
        "a `.callprototype`, a `.calltargets` list or a table of functions",
    ),
    "list": ((Kind.LIST,), "a list in parentheses"),
    "discarded": ((Kind.SINK,), "`_`, since a barrier in another block gives no state"),
}
_CONSTANTS = (Kind.INTEGER, Kind.FLOAT)
_PREDICATE = Operand("p", "pred", reads=False, writes=True)
_NUMBERED = ("tmem", "fabric")  # spaces whose addresses are plain 32-bit numbers


def check_operand(check: Check, operand: Operand, argument: Argument, path: Path) -> None:
    kind, traits = argument.kind, operand.traits
    check.require(f"`{check.mnemonic}` with the operand `{operand.name}`", operand.gate)
    if kind is Kind.UNKNOWN:
        return
    if kind is Kind.PAIR and path == (0,):
        _pair(check, operand, argument, path)
    elif "paired" in traits:
        check.wrong_kind(argument, path, "a pair with a predicate, such as `d|p`")
    elif named := next((_NAMED[trait] for trait in traits if trait in _NAMED), None):
        is_label_list = argument.type == "branchtargets"
        is_plain = not (argument.offset or argument.sign)
        if kind not in named[0] or not is_plain or is_label_list != ("branches" in traits):
            check.wrong_kind(argument, path, named[1])
    elif operand.space:
        _address(check, operand, argument, path)
    elif kind is not Kind.VECTOR:
        if operand.length and "scalar" not in traits and not (kind is Kind.SINK and "sink" in traits):
            check.wrong_kind(argument, path, expected(operand))
        else:
            scalar.check_scalar(check, operand, argument, path)
    elif "packs" in traits:
        _packed(check, operand, argument, path)
    elif operand.length or "braces" in traits:
        _vector(check, operand._replace(length=operand.length or 1), argument, path)
    else:
        check.wrong_kind(argument, path, expected(operand))


def _pair(check: Check, operand: Operand, argument: Argument, path: Path) -> None:
    first, second = argument.items
    check_operand(check, operand._replace(traits=operand.traits - {"paired"}), first, (*path, 0))
    # Every instruction takes `d|_`, even one that has no predicate to give.
    if second.kind is Kind.SINK and not (first.items or first.selector):
        if first.kind is Kind.SINK or "decides" in operand.traits:
            check.refuse("operand-kind", path, "discards the predicate", "a register for it")
    elif operand.traits.isdisjoint(("pair", "paired")):
        check.wrong_kind(argument, path, expected(operand))
    else:
        check_operand(check, _PREDICATE, second, (*path, 1))
        gate = "7.1/sm_60" if "late_pair" in operand.traits else ""
        check.require(f"`{check.mnemonic}` with a predicate", gate)


def _class(name: str) -> str:
    """Registers of different classes cannot share a vector. Untyped bits and predicates have none."""
    return "" if name in BITS or name == "pred" else "integer" if name in INTEGERS else name


def _passes_for_register(operand: Operand, item: Argument) -> bool:
    is_scalar = item.kind is Kind.VARIABLE and item.type in TYPE_BITS and not (item.is_array or item.offset)
    return is_scalar and "loose" in operand.traits and not operand.writes


def _item_types(check: Check, operand: Operand, argument: Argument, path: Path) -> dict[int, str]:
    """The types of a vector's registers by index, once every item has been checked on its own."""
    types = {}
    for index, item in enumerate(argument.items):
        here = (*path, index)
        if item.kind is Kind.REGISTER and (item.offset or item.sign or item.selector):
            check.refuse("operand-kind", here, "is more than a name", "a register alone")
        elif item.kind is Kind.REGISTER or _passes_for_register(operand, item):
            types[index] = item.type
        elif item.kind is Kind.SPECIAL and "plain" not in operand.traits:
            register = scalar.use_special(check, item)
            # A whole `%tid` may still be read as four 16-bit values.
            is_narrowed = argument.type and register.older_types and TYPE_BITS.get(operand.type or "") == 16
            types[index] = "b16" if is_narrowed else f"b{stored_bits(register.type)}"
        elif item.kind is Kind.SINK:
            is_padding = "packs" in operand.traits and stored_bits(operand.type or "") * operand.length == 32
            if (operand.reads and not is_padding) or "plain" in operand.traits:
                check.wrong_kind(item, here, "a register")
        elif item.kind is not Kind.UNKNOWN and (operand.writes or item.kind not in _CONSTANTS):
            check.wrong_kind(item, here, "a register")
    return types


def _odd_one_out(
    check: Check, operand: Operand, argument: Argument, types: dict[int, str], path: Path
) -> None:
    """Blames the first item that differs from one that suits the operand."""
    wanted, wider = operand.type or "", "wider" in operand.traits
    model = max(
        types.values(), key=lambda name: (fits(name, wanted), fits(name, wanted, wider), bool(_class(name)))
    )
    model_class = _class(model) or next(filter(None, map(_class, types.values())), "")
    for index, item in enumerate(argument.items):
        if index in types:
            name = types[index]
            found = f"is `.{name}`"
            is_odd = stored_bits(name) != stored_bits(model) or _class(name) not in ("", model_class)
        else:
            is_too_wide = "plain" in operand.traits and item.type == "f64"
            misfits = {
                Kind.INTEGER: model_class in FLOATS,
                Kind.FLOAT: model_class == "integer" or is_too_wide,
            }
            found, is_odd = f"is {item.kind.value}", misfits.get(item.kind, False)
        if is_odd:
            agreeing = f"items that agree, and another is `.{model}`"
            check.refuse("operand-type", (*path, index), found, agreeing)
            return


def _vector(check: Check, operand: Operand, argument: Argument, path: Path) -> None:
    count = len(argument.items)
    is_padded = "padded" in operand.traits and count > operand.length and count in (2, 4)
    if count != operand.length and not is_padded:
        check.refuse("operand-kind", path, f"has {count} item{'s' * (count != 1)}", str(operand.length))
        return
    before = len(check.problems)
    if "indexed" in operand.traits:  # an array's index, then coordinates of another type
        first, *rest = argument.items
        if first.kind is Kind.REGISTER:
            scalar.check_type(
                check, Operand("index", "u32", traits=frozenset({"slot"})), first.type, (*path, 0)
            )
            argument = argument._replace(items=(first._replace(type="b32"), *rest))
    types = _item_types(check, operand, argument, path)
    if types and len(check.problems) == before:
        _odd_one_out(check, operand, argument, types, path)
    kinds = {item.kind for item in argument.items}
    if len(check.problems) > before or Kind.UNKNOWN in kinds:
        return
    has_float_bits = Kind.FLOAT in kinds and scalar.takes_float_bits(operand)
    if types:
        # A vector whose items are not all of one type counts as untyped bits.
        name, *others = set(types.values())
        is_mixed = others or not kinds.isdisjoint(_CONSTANTS)
        # A load or a store of floats takes a vector of integers of the same width as bits too.
        is_data = "wider" in operand.traits and name in INTEGERS and operand.type == f"f{TYPE_BITS[name]}"
        scalar.check_type(check, operand, f"b{stored_bits(name)}" if is_mixed or is_data else name, path)
    elif operand.writes or Kind.SINK in kinds or ("reg" in operand.traits and not has_float_bits):
        check.refuse("operand-kind", path, "names no register", "at least one")
    else:
        for index, item in enumerate(argument.items):
            scalar.check_constant(check, operand, item, (*path, index))


def _packed(check: Check, operand: Operand, argument: Argument, path: Path) -> None:
    """`mov.b64 d, {a, b}`: the items together are as wide as the type."""
    bits, count = TYPE_BITS[operand.type or ""], len(argument.items)
    if count in (1, 2, 4) and bits // count >= 8:
        _vector(check, operand._replace(type=f"b{bits // count}", length=count), argument, path)
    else:
        check.refuse("operand-kind", path, f"has {count} items", "2 or 4" if bits > 16 else "2")


def _address(check: Check, operand: Operand, argument: Argument, path: Path) -> None:
    if argument.kind is not Kind.ADDRESS:
        if "bare" in operand.traits and argument.kind in (Kind.REGISTER, Kind.VARIABLE):
            _base(check, operand, argument, path)
        else:
            check.wrong_kind(argument, path, expected(operand))
        return
    base, *extra = argument.items
    if len(extra) != len(operand.extra):
        layout = ", ".join(item.name for item in (operand, *operand.extra))
        found = f"has {len(argument.items)} part{'s' * bool(extra)}"
        check.refuse("operand-kind", path, found, f"`[{layout}]`")
        return
    if argument.selector:
        check.require("`.unified`", "8.0/sm_90")
    _base(check, operand, base, path)
    for index, (part, item) in enumerate(zip(operand.extra, extra, strict=True), start=1):
        if part.type in HANDLES:
            _base(check, part._replace(space=part.type or ""), item, (*path, index))
        else:
            check_operand(check, part, item, (*path, index))


def _base(check: Check, operand: Operand, base: Argument, path: Path) -> None:
    traits = operand.traits
    needs_word = "word" in traits or ("generic_word" in traits and operand.space == "generic")
    if base.kind is Kind.UNKNOWN or "unchecked" in traits:
        return
    if operand.space in HANDLES:
        _handle(check, operand, base, path)
    elif base.kind is Kind.VARIABLE and operand.space not in _NUMBERED:
        scalar.check_space(check, operand.points_to or operand.space, base, path)
    elif base.kind is Kind.INTEGER:
        if operand.space != "local":
            check.refuse("operand-kind", path, "is an absolute address", "a register or a variable")
    elif base.kind is not Kind.REGISTER:
        is_special = base.kind is Kind.SPECIAL and "." not in str(base.value)
        if not is_special or operand.points_to or operand.space in _NUMBERED:
            check.refuse("operand-kind", path, f"holds {base.kind.value}", "an ordinary register")
    elif operand.space == "param::func":
        check.refuse("state-space", path, "holds a register", "a parameter's name")
    elif base.sign or base.selector:
        check.refuse("operand-kind", path, "holds more than a name", "a register and an offset at most")
    elif operand.space in _NUMBERED:
        wanted = "b32" if "untyped" in traits else "u32"
        if base.type != "b32" and (wanted == "b32" or not fits(base.type, wanted)):
            check.refuse("operand-type", path, f"holds a `.{base.type}` register", f"a `.{wanted}` one")
    elif base.type not in (INTEGERS | BITS) - {"b128"} and "loose" not in traits:
        check.refuse("operand-type", path, f"holds a `.{base.type}` register", "an integer one")
    elif needs_word and (bits := TYPE_BITS[base.type]) < 32:
        check.refuse("operand-type", path, f"holds a register of {bits} bits", "32 or 64 bits")


def _handle(check: Check, operand: Operand, base: Argument, path: Path) -> None:
    """A texture, sampler or surface: by name, or through a 64-bit register."""
    is_named = base.type in (operand.space, *operand.traits) or base.space == "tex"
    if base.kind is Kind.REGISTER and fits(base.type, "u64"):
        check.require(f"a `.{operand.space}` in a register", "3.1/sm_20")
    elif base.kind is not Kind.VARIABLE or not is_named:
        check.refuse("operand-type", path, f"names no `.{operand.space}`", "one, or a 64-bit register")
