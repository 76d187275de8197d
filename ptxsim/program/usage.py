"""What a kernel does with each parameter, which says more of its type than `.b32` or `.u64` does.

Values are followed through registers, calls and stack slots, without regard to the order of instructions.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from ptxsim.graphs import postorder
from ptxsim.isa.types import TYPE_BITS
from ptxsim.program.model import (
    Address,
    Function,
    Immediate,
    Instruction,
    Offset,
    Operand,
    Register,
    Variable,
    Vector,
)

_LOADS = ("ld", "ldu", "wmma.load")
_ACCESSES = (*_LOADS, "st", "atom", "red", "wmma.store")
_COPIES = ("mov", "selp", "shfl", "shfl.sync")
_PAIRS = {"f16x2": "f16", "bf16x2": "bf16", "f32x2": "f32", "e4m3x2": "e4m3", "e5m2x2": "e5m2", "tf32": "f32"}

Place = Hashable  # a register, or a variable and an offset


class Field(NamedTuple):
    """A scalar parameter, or a part of a struct that the kernel loads."""

    offset: int
    type: str  # untyped bits if nothing tells more
    element: str | None = None  # what it points to, if it is used as an address
    is_used: bool = False  # a parameter may be declared a pointer, and never used
    is_input: bool = False  # what it points to is loaded

    @property
    def size(self) -> int:
        return TYPE_BITS[self.type] // 8


class _Access(NamedTuple):
    type: str
    values: list[Place]  # none for an instruction that only shows that its operand is an address
    loads: bool


def _items(operand: Operand) -> tuple[Operand, ...]:
    return operand.items if isinstance(operand, Vector) else (operand,)


def _register(operand: Operand) -> Register | None:
    base = operand.base if isinstance(operand, Offset | Address) else operand
    return base if isinstance(base, Register) else None


def _reach(starts: list[Place], edges: dict[Place, list[Place]]) -> list[Place]:
    seen: set[Place] = set()
    walks = (
        postorder(start, lambda place: edges.get(place, ()), seen) for start in starts if start not in seen
    )
    return [place for walk in walks for place in reversed(walk)]


class Usage:
    def __init__(self, kernel: Function) -> None:
        self._copies: defaultdict[Place, list[Place]] = defaultdict(list)
        self._origins: defaultdict[Place, list[Place]] = defaultdict(list)  # copies, backwards
        self._derived: defaultdict[Place, list[Place]] = defaultdict(list)  # copies, and address arithmetic
        self._read_as: defaultdict[Place, list[str]] = defaultdict(list)
        self._made_as: defaultdict[Place, list[str]] = defaultdict(list)
        self._accesses: defaultdict[Place, list[_Access]] = defaultdict(list)
        self._slots: defaultdict[Variable, dict[int, str]] = defaultdict(dict)
        self._points_at: dict[Register, tuple[Variable, int]] = {}
        self._calls: list[tuple[Operand | Variable, Operand | Variable]] = []
        self.functions = [kernel]
        for function in self.functions:
            for instruction in function.body.instructions:
                self._note(instruction)
        for source, target in self._calls:
            self._pass(source, target)

    def fields(self, parameter: Variable) -> list[Field]:
        slots = self._slots[parameter] if parameter.is_array else {0: parameter.type}
        return [self._field(parameter, offset, type) for offset, type in sorted(slots.items())]

    def _field(self, parameter: Variable, offset: int, declared: str) -> Field:
        place, bits = (parameter, offset), TYPE_BITS[declared]
        if bits == 64 and declared != "f64":
            accesses = [
                one for held in _reach([place], self._derived) for one in self._accesses.get(held, ())
            ]
            if accesses or parameter.points_to:
                is_used = bool(accesses) or any(
                    held in self._read_as for held in _reach([place], self._copies)
                )
                return Field(
                    offset, "u64", self._element(accesses), is_used, any(one.loads for one in accesses)
                )
        if declared[0] != "b":
            return Field(offset, declared)
        uses = [use for held in _reach([place], self._copies) for use in self._read_as.get(held, ())]
        return Field(offset, _likeliest([use for use in uses if TYPE_BITS[use] == bits]) or declared)

    def _element(self, accesses: list[_Access]) -> str:
        types = []
        for type, places, _ in (access for access in accesses if access.values):
            found = [type] if type[0] not in "bu" or type == "bf16" else []
            found += [use for held in _reach(places, self._copies) for use in self._read_as.get(held, ())]
            found += [use for held in _reach(places, self._origins) for use in self._made_as.get(held, ())]
            bits = TYPE_BITS[type]
            # Wide accesses of narrow floats are common; an integer's width is that of its access.
            fitting = [t for t in found if TYPE_BITS[t] == bits or (_is_float(t) and TYPE_BITS[t] < bits)]
            types.append(_likeliest(fitting) or type)
        return _likeliest(types) or (types[0] if types else "b8")

    # Reading instructions

    def _copy(self, source: Place, target: Place) -> None:
        self._copies[source].append(target)
        self._origins[target].append(source)
        self._derived[source].append(target)

    def _note(self, instruction: Instruction) -> None:
        name, operands = instruction.opcode.name, instruction.operands
        if name == "call":
            self._note_call(instruction)
        elif name in _ACCESSES:
            self._note_access(instruction)
        elif name in _COPIES or name.startswith("cvta"):
            self._follow_variable(operands[0], operands[1], 0)
            sources = operands[1:3] if name == "selp" else operands[1:2]
            for source in filter(None, (_register(item) for one in sources for item in _items(one))):
                for target in instruction.writes:
                    self._copy(source, target)
                if name.startswith("cvta") and "global" in instruction.opcode.modifiers:
                    self._accesses[source].append(_Access("b8", [], loads=False))
        else:
            self._note_arithmetic(instruction)

    def _follow_variable(self, target: Operand, source: Operand, distance: int) -> None:
        if isinstance(target, Register) and (slot := self._slot(source)):
            self._points_at[target] = slot[0], slot[1] + distance

    def _slot(self, operand: Operand) -> tuple[Variable, int] | None:
        base, offset = (
            (operand.base, operand.offset) if isinstance(operand, Offset | Address) else (operand, 0)
        )
        if isinstance(base, Register) and base in self._points_at:
            variable, start = self._points_at[base]
            return variable, start + offset
        return (base, offset) if isinstance(base, Variable) and base.space in ("param", "local") else None

    def _note_arithmetic(self, instruction: Instruction) -> None:
        name, operands, writes = instruction.opcode.name, instruction.operands, instruction.writes
        for position, (operand, type) in enumerate(zip(operands, instruction.operand_types, strict=False)):
            if isinstance(operand, Address):
                if "global" in instruction.opcode.modifiers and (base := _register(operand)):
                    # A copy names its destination first.
                    self._accesses[base].append(_Access("b8", [], loads=position > 0))
            elif type in TYPE_BITS:
                uses = self._made_as if position == 0 and writes else self._read_as
                for register in filter(None, map(_register, _items(operand))):
                    uses[register].append(_PAIRS.get(type, type))
        if name == "add" and isinstance(operands[2], Immediate):
            self._follow_variable(operands[0], operands[1], int(operands[2].value))
        addends = {"add": operands[1:3], "sub": operands[1:2], "mad": operands[3:4]}.get(name, ())
        for source in filter(None, map(_register, addends)):
            self._derived[source] += writes[:1]

    def _note_access(self, instruction: Instruction) -> None:
        address = next((one for one in instruction.operands if isinstance(one, Address)), None)
        if address is None or not instruction.opcode.types:
            return
        type = instruction.opcode.types[-1]
        values = [item for one in instruction.operands if one is not address for item in _items(one)]
        if slot := self._slot(address):
            for position, value in enumerate(values):
                offset = slot[1] + position * TYPE_BITS[type] // 8
                self._slots[slot[0]].setdefault(offset, type)
                if isinstance(value, Register) and instruction.opcode.name == "st":
                    self._copy(value, (slot[0], offset))
                elif isinstance(value, Register):
                    self._copy((slot[0], offset), value)
        elif base := _register(address):
            registers: list[Place] = [value for value in values if isinstance(value, Register)]
            self._accesses[base].append(
                _Access(_PAIRS.get(type, type), registers or [None], instruction.opcode.name in _LOADS)
            )

    def _note_call(self, instruction: Instruction) -> None:
        results, callee, arguments = instruction.operands[:3]
        if isinstance(callee, Function) and callee.is_defined:
            if callee not in self.functions:
                self.functions.append(callee)
            self._calls += zip(_passed(arguments), callee.body.parameters, strict=False)
            self._calls += zip(callee.body.results, _passed(results), strict=False)

    def _pass(self, source: Operand | Variable, target: Operand | Variable) -> None:
        for offset in list(self._slots[source]) if isinstance(source, Variable) else [0]:
            first, second = ((one, offset) if isinstance(one, Variable) else one for one in (source, target))
            self._copy(first, second)


def _passed(operand: Operand) -> Iterator[Operand | Variable]:
    return (item.base if isinstance(item, Offset) else item for item in _items(operand))


def _is_float(type: str) -> bool:
    return type.startswith(("f", "bf", "e"))


def _likeliest(types: list[str]) -> str | None:
    """Floats come first: integer instructions work on their bits too, and never the other way round."""
    floats = [type for type in types if _is_float(type)]
    votes = Counter(floats or [type for type in types if type[0] in "su"])
    return votes.most_common(1)[0][0] if votes else None
