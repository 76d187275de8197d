"""ptxas's rules for an operand that is one register, constant or name."""

import re

from ptxsim.isa.operand_rules.check import Check, Path, expected
from ptxsim.isa.operands import Argument, Kind, Operand
from ptxsim.isa.problem import either
from ptxsim.isa.special import SpecialRegister, special
from ptxsim.isa.types import BITS, FLOATS, HANDLES, INTEGERS, TYPE_BITS, fits, same_class, stored_bits

_SELECTORS = {
    "part": ("b[0-3]|h[01]", "`.b0` to `.b3`, `.h0` or `.h1`"),
    "halves": ("h[0-3]{2}", "`.h` and two digits up to 3"),
    "bytes": ("b[0-7]{4}", "`.b` and four digits up to 7"),
    "half_mask": ("h(?=.)1?0?", "`.h0`, `.h1` or `.h10`"),
    "byte_mask": ("b(?=.)3?2?1?0?", "`.b` and falling digits from 3 to 0"),
}


def takes_float_bits(operand: Operand) -> bool:
    """An input that takes a register of any type also takes a `0f` literal."""
    return not operand.writes and not operand.traits.isdisjoint(("loose", "plain"))


def check_scalar(check: Check, operand: Operand, argument: Argument, path: Path) -> None:
    kind, traits = argument.kind, operand.traits
    is_value = not operand.writes and "reg" not in traits
    is_computed = is_value and "imm" not in traits
    takes_floats = is_value or takes_float_bits(operand)
    if kind is Kind.REGISTER and "imm" not in traits:
        _register(check, operand, argument, path)
    elif (kind is Kind.INTEGER and is_value) or (kind is Kind.FLOAT and takes_floats):
        check_constant(check, operand, argument, path)
    elif argument.sign and not (argument.sign == "!" and operand.type == "pred" and kind is Kind.SPECIAL):
        check.refuse("operand-kind", path, "is negated", "the name alone")
    elif kind is Kind.SPECIAL and "special" in traits:
        register = use_special(check, argument)
        if not any(fits(name, operand.type or "", "wider" in traits) for name in register.older_types):
            check_type(check, operand, register.type, path)
    elif kind is Kind.SPECIAL and is_computed:
        check.refuse("operand-kind", path, "is a special register", "a copy of it, made with `mov`")
    elif kind is Kind.VARIABLE and is_computed and ("symbol" in traits or argument.offset):
        _symbol(check, operand, argument, path)
    elif kind is Kind.FUNCTION and is_computed and "slot" in traits:
        check.require("a kernel's address", "3.1/sm_35" if argument.type == "entry" else "")
    elif kind is Kind.SINK and "sink" in traits:
        check.require(f"`_` as the result of `{check.mnemonic}`", "7.1" if "late_sink" in traits else "")
    else:
        check.wrong_kind(argument, path, expected(operand))


def _register(check: Check, operand: Operand, argument: Argument, path: Path) -> None:
    traits, wanted = operand.traits, operand.type or ""
    allowed = (_SELECTORS[name] for name in traits if name in _SELECTORS)
    pattern, selectors = next(allowed, ("", "the whole register"))
    is_sum = argument.offset and "slot" in traits
    if argument.offset and (operand.writes or argument.selector or ("reg" in traits and is_sum)):
        check.refuse("operand-kind", path, "is a sum", "a register alone")
    elif argument.sign == "!" and (operand.writes or wanted != "pred"):
        check.refuse("operand-kind", path, "is negated", expected(operand))
    elif argument.sign == "-" and "minus" not in traits:
        check.refuse("operand-kind", path, "has a minus sign", expected(operand))
    elif argument.selector and not re.fullmatch(pattern, argument.selector):
        check.refuse("operand-kind", path, f"selects `.{argument.selector}`", selectors)
    elif is_sum and (same_class(argument.type, wanted) or {argument.type, wanted} <= FLOATS):
        return  # ptxas does not look at the width of a sum
    else:
        check_type(check, operand, argument.type, path)


def _is_of_type(operand: Operand, have: str) -> bool:
    wanted, traits = operand.type or "", operand.traits
    if "loose" in traits:
        return stored_bits(have) == stored_bits(wanted)
    if "narrower" in traits and fits(have, "u8"):
        return True
    if "untyped" in traits:
        return have == wanted
    if have == "f16x2" and wanted not in (have, "b32") and "slot" not in traits:
        return False
    is_pointer = "pointer" in traits and fits(have, "u32")
    return is_pointer or fits(have, wanted, "wider" in traits) or (have, wanted) == ("f16x2", "pred")


def check_type(check: Check, operand: Operand, have: str, path: Path) -> None:
    if _is_of_type(operand, have):
        return
    wanted = operand.type or ""
    bits, wanted_bits = TYPE_BITS.get(have, 0), TYPE_BITS[wanted]
    if "pred" in (have, wanted):
        found = "is a predicate" if have == "pred" else f"is `.{have}`"
        check.refuse("operand-type", path, found, "a predicate" if wanted == "pred" else f"`.{wanted}`")
    elif bits < wanted_bits or (bits > wanted_bits and "wider" not in operand.traits):
        check.refuse("operand-type", path, f"is {bits}-bit", f"{wanted_bits} bits")
    else:
        choices = [wanted] * (wanted in INTEGERS | FLOATS | {"f16x2"}) + [f"b{wanted_bits}"]
        check.refuse("operand-type", path, f"is `.{have}`", either(f"`.{name}`" for name in choices))


def _spelt(values: str) -> str:
    span, _, step = values.partition("/")
    if step and span.startswith("-"):
        return f"a multiple of {step}"
    span = span.replace("..", " to ")
    return f"a multiple of {step} from {span}" if step else span


def check_constant(check: Check, operand: Operand, argument: Argument, path: Path) -> None:
    wanted = operand.type or ""
    if "loose" in operand.traits:
        wanted = wanted if wanted in FLOATS and argument.kind is Kind.FLOAT else f"b{stored_bits(wanted)}"
    takes_integers = wanted in BITS or wanted in INTEGERS or wanted == "pred"
    takes_floats = wanted in ("f32", "f64")
    takes_these_bits = wanted in BITS and fits(argument.type, wanted)
    if not (takes_integers if argument.kind is Kind.INTEGER else takes_floats or takes_these_bits):
        other = "an integer" if takes_integers else "a register"
        choice = "a floating-point constant, such as `1.0`" if takes_floats else other
        check.refuse("operand-type", path, f"is {argument.kind.value}", choice)
    elif operand.values and isinstance(argument.value, int) and not operand.allows(argument.value):
        choices = (_spelt(choice) for choice in operand.values.split("|") if "..-" not in choice)
        check.refuse("operand-value", path, "is out of range", either(choices))


def use_special(check: Check, argument: Argument) -> SpecialRegister:
    register = special(str(argument.value))
    assert register is not None
    check.require(f"`{register.name}`", register.gate)
    return register


def _symbol(check: Check, operand: Operand, argument: Argument, path: Path) -> None:
    wanted = operand.type or ""
    if argument.type in HANDLES:
        if wanted != "u64":
            check.refuse("operand-type", path, f"is a `.{argument.type}`", f"`.{wanted}`")
    elif wanted not in (BITS | INTEGERS if "slot" in operand.traits else ("b32", "u32", "s32", "u64")):
        check.refuse("operand-type", path, "is a variable's address", f"`.{wanted}`")
    elif operand.points_to:
        check_space(check, operand.points_to, argument, path)


def check_space(check: Check, space: str, variable: Argument, path: Path) -> None:
    space = space.partition("::")[0]
    if variable.space not in (("global", "shared", "local") if space == "generic" else (space,)):
        wanted = "a generic address" if space == "generic" else f"an address in `.{space}`"
        check.refuse("state-space", path, f"is in `.{variable.space}`", wanted)
