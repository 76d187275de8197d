"""ptxas's rules for what may stand as an operand."""

import re

from ptxsim.isa.operands import Argument, Kind, Operand
from ptxsim.isa.problem import Problem, either
from ptxsim.isa.special import special
from ptxsim.isa.targets import Requirement
from ptxsim.isa.types import BITS, FLOATS, INTEGERS, TYPE_BITS, fits, same_class

Path = tuple[int, ...]

_OPAQUE = ("texref", "samplerref", "surfref")
_NAMED = {
    "label": ((Kind.LABEL,), "a label"),
    "branches": ((Kind.TARGETS,), "the name of a `.branchtargets` list"),
    "callee": ((Kind.FUNCTION,), "a function"),
    "callees": (
        (Kind.TARGETS, Kind.VARIABLE),
        "a `.callprototype`, a `.calltargets` list or a table of functions",
    ),
    "list": ((Kind.LIST,), "a list in parentheses"),
}
_SELECTORS = {
    "part": ("b[0-3]|h[01]", "`.b0` to `.b3`, `.h0` or `.h1`"),
    "halves": ("h[0-3]{2}", "`.h` and two digits up to 3"),
    "bytes": ("b[0-7]{4}", "`.b` and four digits up to 7"),
    "half_mask": ("h(?=.)1?0?", "`.h0`, `.h1` or `.h10`"),
    "byte_mask": ("b(?=.)3?2?1?0?", "`.b` and falling digits from 3 to 0"),
}
_PREDICATE = Operand("p", "pred", reads=False, writes=True, traits=frozenset({"sink"}))


def _wanted(operand: Operand) -> str:
    if operand.space:
        return "an address in brackets"
    if operand.length:
        return f"a vector of {operand.length}"
    if "imm" in operand.traits:
        return "a constant"
    register = "a predicate" if operand.type == "pred" else f"a `.{operand.type}` register"
    return register if operand.writes or "reg" in operand.traits else f"{register} or a constant"


def _spelt_values(values: str) -> str:
    def spelt(choice: str) -> str:
        span, _, step = choice.partition("/")
        span = span.replace("..", " to ")
        return f"a multiple of {step} from {span}" if step else span

    return either(map(spelt, values.split("|")))


def _common_type(items: tuple[Argument, ...]) -> str | None:
    """A vector's type: that of its registers if all items share it, else untyped bits of their width."""
    types = {
        item.type if item.kind not in (Kind.INTEGER, Kind.FLOAT) else ""
        for item in items
        if item.kind is not Kind.SINK
    }
    named = [name for name in types if name]
    if not named:
        return None
    return named[0] if len(types) == 1 or named[0] == "pred" else f"b{TYPE_BITS.get(named[0], 64)}"


class OperandCheck:
    """Collects the problems and the requirements of one instruction's operands."""

    def __init__(self, mnemonic: str) -> None:
        self.mnemonic = mnemonic
        self.problems: list[Problem] = []
        self.requirements: list[Requirement] = []

    def refuse(self, code: str, path: Path, found: str, wanted: str) -> None:
        self.problems.append(Problem(code, f"{found}, where `{self.mnemonic}` needs {wanted}", path=path))

    def wrong_kind(self, argument: Argument, path: Path, wanted: str) -> None:
        self.refuse("operand-kind", path, f"is {argument.kind.value}", wanted)

    def require(self, feature: str, gate: str) -> None:
        if gate:
            self.requirements.append(Requirement(feature, gate))

    def operand(self, operand: Operand, argument: Argument, path: Path) -> None:
        traits = operand.traits
        self.require(f"`{self.mnemonic}` with the operand `{operand.name}`", operand.gate)
        if argument.kind is Kind.UNKNOWN:
            return
        if argument.kind is Kind.PAIR and not traits.isdisjoint(("pair", "paired")):
            self.pair(operand, argument, path)
        elif "paired" in traits:
            self.wrong_kind(argument, path, f"a pair, `{operand.name}|p`")
        elif named := next((_NAMED[trait] for trait in traits if trait in _NAMED), None):
            is_label_list = argument.type == "branchtargets"
            if argument.kind not in named[0] or is_label_list != ("branches" in traits):
                self.wrong_kind(argument, path, named[1])
        elif "discarded" in traits:
            if argument.kind is not Kind.SINK:
                self.wrong_kind(argument, path, "`_`, since a remote barrier gives no state")
        elif operand.space:
            self.address(operand, argument, path)
        elif argument.kind is Kind.VECTOR and "packs" in traits:
            self.packed(operand, argument, path)
        elif operand.length:
            self.vector(operand, argument, path)
        elif argument.kind is Kind.VECTOR and "braces" in traits:
            self.vector(operand._replace(length=1), argument, path)
        else:
            self.scalar(operand, argument, path)

    def pair(self, operand: Operand, argument: Argument, path: Path) -> None:
        first, second = argument.items
        traits = operand.traits - {"pair", "paired"}
        self.operand(operand._replace(traits=traits), first, (*path, 0))
        self.operand(
            _PREDICATE if "sinks" in traits else _PREDICATE._replace(traits=frozenset()), second, (*path, 1)
        )
        if first.kind is second.kind is Kind.SINK:
            self.refuse("operand-kind", path, "discards both results", "a register")
        if "sparse" in traits:
            self.require(f"`{self.mnemonic}` with a predicate result", "7.1/sm_60")

    def scalar(self, operand: Operand, argument: Argument, path: Path) -> None:
        kind, traits = argument.kind, operand.traits
        is_value = not operand.writes and "reg" not in traits
        is_computed = is_value and "imm" not in traits
        if kind is Kind.REGISTER and "imm" not in traits:
            self.register(operand, argument, path)
        elif kind in (Kind.INTEGER, Kind.FLOAT) and is_value:
            self.constant(operand, argument, path)
        elif kind is Kind.SPECIAL and "special" in traits:
            self.special(operand, argument, path)
        elif kind is Kind.SPECIAL and is_computed:
            self.refuse("operand-kind", path, "is a special register", "a copy of it, made with `mov`")
        elif kind is Kind.VARIABLE and is_computed and ("symbol" in traits or argument.offset):
            self.symbol(operand, argument, path)
        elif kind is Kind.FUNCTION and is_computed and "slot" in traits:
            if argument.type == "entry":
                self.require("a kernel's address", "3.1/sm_35")
        elif kind is not Kind.SINK or "sink" not in traits:
            self.wrong_kind(argument, path, _wanted(operand))

    def register(self, operand: Operand, argument: Argument, path: Path) -> None:
        traits, wanted = operand.traits, operand.type or ""
        if argument.offset and (operand.writes or "reg" in traits):
            self.refuse("operand-kind", path, "is a sum", "a register alone")
        elif argument.sign == "!" and (operand.writes or wanted != "pred"):
            self.refuse("operand-kind", path, "is negated", _wanted(operand))
        elif argument.sign == "-" and "minus" not in traits:
            self.refuse("operand-kind", path, "has a minus sign", _wanted(operand))
        elif argument.selector or "selected" in traits:
            pattern, choices = next(
                (_SELECTORS[t] for t in traits if t in _SELECTORS), ("", "the whole register")
            )
            if not re.fullmatch(pattern, argument.selector):
                found = f"selects `.{argument.selector}`" if argument.selector else "has no selector"
                self.refuse("operand-kind", path, found, choices)
        if "slot" in traits:
            # ptxas looks only at the class of a sum, and takes `.f16x2` for a predicate.
            if argument.offset and (same_class(argument.type, wanted) or {argument.type, wanted} <= FLOATS):
                return
            if (argument.type, wanted) == ("f16x2", "pred"):
                return
        self.typed(operand, argument.type, path)

    def typed(self, operand: Operand, have: str, path: Path) -> None:
        wanted = operand.type or ""
        wider = "wider" in operand.traits
        if have == "f16x2" and "slot" not in operand.traits and wanted in INTEGERS:
            self.refuse("operand-type", path, "is `.f16x2`", f"`.{wanted}`")
        elif fits(have, wanted, wider) or ("address" in operand.traits and fits(have, "u32")):
            return
        elif "pred" in (have, wanted):
            found = "is a predicate" if have == "pred" else f"is `.{have}`"
            self.refuse("operand-type", path, found, "a predicate" if wanted == "pred" else f"`.{wanted}`")
        elif (bits := TYPE_BITS.get(have, 0)) < TYPE_BITS[wanted] or (bits > TYPE_BITS[wanted] and not wider):
            self.refuse("operand-type", path, f"is {bits}-bit", f"{TYPE_BITS[wanted]} bits")
        else:
            untyped = f"b{TYPE_BITS[wanted]}"
            choices = (wanted, untyped) if wanted in INTEGERS | FLOATS | {"f16x2"} else (untyped,)
            self.refuse("operand-type", path, f"is `.{have}`", either(f"`.{name}`" for name in choices))

    def constant(self, operand: Operand, argument: Argument, path: Path) -> None:
        wanted = operand.type or ""
        if argument.kind is Kind.INTEGER:
            is_fine = wanted in BITS or wanted in INTEGERS or wanted == "pred"
        else:
            is_fine = wanted in ("f32", "f64") or (wanted in BITS and fits(argument.type, wanted))
        if not is_fine:
            if wanted in ("f32", "f64"):
                choice = "a floating-point constant, such as `1.0`"
            else:
                choice = "an integer" if wanted in BITS | INTEGERS | {"pred"} else "a register"
            self.refuse("operand-type", path, f"is {argument.kind.value}", choice)
        elif operand.values and isinstance(argument.value, int) and not operand.allows(argument.value):
            self.refuse("operand-value", path, "is out of range", _spelt_values(operand.values))

    def special(self, operand: Operand, argument: Argument, path: Path) -> None:
        register = self.mention(argument)
        if not any(fits(name, operand.type or "", "wider" in operand.traits) for name in register):
            self.typed(operand, argument.type, path)

    def mention(self, argument: Argument) -> tuple[str, ...]:
        """Notes what a special register requires, and gives the types that it may be read as."""
        register = special(str(argument.value))
        assert register is not None
        self.require(f"`{register.name}`", register.gate)
        return (register.type, *register.older_types)

    def symbol(self, operand: Operand, argument: Argument, path: Path) -> None:
        wanted = operand.type or ""
        if argument.type in _OPAQUE:
            if wanted != "u64":
                self.refuse("operand-type", path, f"is a `.{argument.type}`", f"`.{wanted}`")
        elif wanted not in BITS and wanted not in INTEGERS:
            self.refuse("operand-type", path, "is a variable's address", f"`.{wanted}`")
        elif space := next((trait[3:] for trait in operand.traits if trait.startswith("of=")), None):
            self.in_space(space, argument, path)

    def in_space(self, space: str, variable: Argument, path: Path) -> None:
        space = space.partition("::")[0]
        if variable.space not in (("global", "shared", "local") if space == "generic" else (space,)):
            wanted = "a generic address" if space == "generic" else f"an address in `.{space}`"
            self.refuse("state-space", path, f"is in `.{variable.space}`", wanted)

    def items_agree(self, operand: Operand, argument: Argument, path: Path) -> bool:
        """Checks a vector's items against each other."""
        before = len(self.problems)
        registers = [
            item for item in argument.items if item.kind in (Kind.REGISTER, Kind.SPECIAL, Kind.VARIABLE)
        ]
        typed = next(
            (item.type for item in registers if item.type not in BITS), registers[0].type if registers else ""
        )
        for index, item in enumerate(argument.items):
            here = (*path, index)
            if item.kind is Kind.SPECIAL:
                self.mention(item)
            if item in registers:
                if item.offset or item.sign or item.selector:
                    self.refuse("operand-kind", here, "is more than a name", "a register alone")
                elif TYPE_BITS.get(item.type) != TYPE_BITS.get(typed) or not same_class(item.type, typed):
                    odd = item if fits(typed, operand.type or "", "wider" in operand.traits) else None
                    if odd is None:
                        here = (
                            *path,
                            next(i for i, other in enumerate(argument.items) if other.type == typed),
                        )
                    found, other = (item.type, typed) if odd else (typed, item.type)
                    self.refuse(
                        "operand-type",
                        here,
                        f"is `.{found}`",
                        f"items of one type, and another is `.{other}`",
                    )
                    break
            elif item.kind in (Kind.INTEGER, Kind.FLOAT) and not operand.writes:
                if typed and typed not in BITS and (item.kind is Kind.FLOAT) != (typed in FLOATS):
                    self.refuse(
                        "operand-type", here, f"is {item.kind.value}", f"`.{typed}`, like the other items"
                    )
            elif item.kind is not Kind.UNKNOWN and not (item.kind is Kind.SINK and operand.writes):
                self.wrong_kind(item, here, "a register")
        if all(item.kind is Kind.SINK for item in argument.items):
            self.refuse("operand-kind", path, "discards every result", "a register")
        return len(self.problems) == before and all(item.kind is not Kind.UNKNOWN for item in argument.items)

    def vector(self, operand: Operand, argument: Argument, path: Path) -> None:
        if argument.kind is not Kind.VECTOR:
            if "scalar" in operand.traits:
                self.scalar(operand, argument, path)
            else:
                self.wrong_kind(argument, path, _wanted(operand))
        elif len(argument.items) != operand.length:
            count = len(argument.items)
            self.refuse("operand-kind", path, f"has {count} item{'s' * (count != 1)}", str(operand.length))
        elif self.items_agree(operand, argument, path):
            if (common := _common_type(argument.items)) is not None:
                self.typed(operand, common, path)
            else:
                for index, item in enumerate(argument.items):
                    self.constant(operand, item, (*path, index))

    def packed(self, operand: Operand, argument: Argument, path: Path) -> None:
        """`mov.b64 d, {a, b}`: the items together are as wide as the type."""
        bits, count = TYPE_BITS[operand.type or ""], len(argument.items)
        if count not in (1, 2, 4):
            self.refuse("operand-kind", path, f"has {count} items", "2 or 4")
        elif bits // count < 8:
            self.refuse("operand-kind", path, f"has {count} items", "2")
        else:
            self.vector(operand._replace(type=f"b{bits // count}", length=count), argument, path)

    def address(self, operand: Operand, argument: Argument, path: Path) -> None:
        if argument.kind is Kind.VARIABLE and argument.offset and not operand.extra:  # `array[1]`
            self.in_space(operand.space, argument, path)
            return
        if argument.kind is not Kind.ADDRESS:
            self.wrong_kind(argument, path, _wanted(operand))
            return
        base, *extra = argument.items
        if len(extra) != len(operand.extra):
            layout = ", ".join(item.name for item in (operand, *operand.extra))
            self.refuse("operand-kind", path, f"has {len(argument.items)} parts", f"`[{layout}]`")
            return
        self.base(operand, base, path)
        for index, (expected, item) in enumerate(zip(operand.extra, extra, strict=True), start=1):
            if expected.type in _OPAQUE:
                self.base(expected._replace(space=expected.type or ""), item, (*path, index))
            else:
                self.operand(expected, item, (*path, index))

    def base(self, operand: Operand, base: Argument, path: Path) -> None:
        if base.kind is Kind.UNKNOWN:
            return
        if operand.space in _OPAQUE:
            self.handle(operand, base, path)
        elif base.kind is Kind.VARIABLE:
            self.in_space(operand.space, base, path)
        elif base.kind is Kind.INTEGER:
            if operand.space != "local":
                self.refuse("operand-kind", path, "is an absolute address", "a register or a variable")
        elif base.kind not in (Kind.REGISTER, Kind.SPECIAL):
            self.wrong_kind(base, path, "a register or a variable")
        elif base.type not in INTEGERS and base.type not in BITS - {"b128"}:
            self.refuse("operand-type", path, f"holds a `.{base.type}` register", "an integer one")

    def handle(self, operand: Operand, base: Argument, path: Path) -> None:
        """A texture, sampler or surface: by name, or through a 64-bit register."""
        if base.kind is Kind.REGISTER and fits(base.type, "u64"):
            self.require(f"a `.{operand.space}` in a register", "3.1/sm_20")
        elif base.kind is not Kind.VARIABLE or not (
            base.type in (operand.space, *operand.traits) or base.space == "tex"
        ):
            self.refuse("operand-type", path, f"names no `.{operand.space}`", "one, or a 64-bit register")
