"""Follows values and addresses through registers, without regard to the order of instructions.

`ValueFlow` keeps to what instructions plainly do, which suits inferring types.
`possible_origins` errs the other way, for a check that must miss no variable.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ptxsim.graphs import reachable
from ptxsim.isa import TYPE_BITS
from ptxsim.program import model
from ptxsim.program.model import Function, Instruction, Operand, Register, Variable, base_of, items_of


class PointerField(NamedTuple):
    """A fixed place in a parameter or on the stack."""

    variable: Variable
    offset: int


Holder = Register | PointerField | Variable  # a variable holds its own address
UNKNOWN = Variable("a pointer from memory, a call or a caller", "generic", "b64", 8, 8, 0)


def _holders(operands: Iterable[Operand]) -> Iterator[Register | Variable]:
    bases = (base_of(item) for operand in operands for item in items_of(operand))
    return (base for base in bases if isinstance(base, Register | Variable))


def _origins(edges: Mapping[Holder, Sequence[Holder]]) -> dict[Holder, set[Variable]]:
    origins: dict[Holder, set[Variable]] = {}
    for variable in edges:
        if isinstance(variable, Variable):
            for holder in reachable([variable], edges, lambda one: isinstance(one, Register)):
                origins.setdefault(holder, set()).add(variable)
    return origins


def possible_origins(function: Function) -> dict[Holder, set[Variable]]:
    """The variables whose address, and the kernel parameters whose value, may be part of each register."""
    parameters = function.body.parameters
    edges: defaultdict[Holder, list[Holder]] = defaultdict(list)
    edges[UNKNOWN] += (one for one in parameters if isinstance(one, Register))
    for instruction in function.body.instructions:
        name, effects, operands = instruction.opcode.name, instruction.opcode.effects, instruction.operands
        # Nobody multiplies or shifts a pointer, so of a `mad` only the addend may be one.
        sources = [*_holders(() if name in ("mul", "shl") else operands[3 if name == "mad" else 1 :])]
        results = [register for register in instruction.writes if register.type != "pred"]
        if effects.calls or effects.loads:
            sources = [one for one in sources if function.is_kernel and effects.loads and one in parameters]
            edges[UNKNOWN] += (one for one in results if TYPE_BITS[one.type] >= 64 and not sources)
        for source in sources:
            edges[source] += results
    return _origins(edges)


class PointerUse(NamedTuple):
    instruction: Instruction
    position: int  # of the address among its operands


class ValueFlow:
    """Also follows values through stack slots, and through calls among these functions."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self.copies: defaultdict[Holder, list[Holder]] = defaultdict(list)
        self.copied_from: defaultdict[Holder, list[Holder]] = defaultdict(list)
        self.derived: defaultdict[Holder, list[Holder]] = defaultdict(list)  # copies, and address arithmetic
        self.constants: defaultdict[Holder, list[float]] = defaultdict(list)  # that are copied into each
        self.accesses: defaultdict[Holder, list[PointerUse]] = defaultdict(list)  # by the base of the address
        self.slot_types: defaultdict[Variable, dict[int, str]] = defaultdict(dict)  # by offset
        self._slot_at: dict[Register, PointerField] = {}
        instructions = [instruction for function in functions for instruction in function.body.instructions]
        for instruction in instructions:
            self._note(instruction)
        for call in (one for one in instructions if one.opcode.effects.calls):
            results, callee, arguments = call.operands[:3]
            if isinstance(callee, Function):
                self._pass(items_of(arguments), callee.body.parameters)
                self._pass(callee.body.results, items_of(results))

    def origins(self) -> dict[Holder, set[Variable]]:
        """The variables whose address each register may hold, without its having been in memory."""
        return _origins(self.derived)

    def _copy(self, source: Holder, target: Holder) -> None:
        self.copies[source].append(target)
        self.copied_from[target].append(source)
        self.derived[source].append(target)

    def _slot(self, operand: Operand) -> PointerField | None:
        base = base_of(operand)
        offset = operand.offset if isinstance(operand, model.Offset | model.Address) else 0
        if isinstance(base, Register) and (start := self._slot_at.get(base)):
            return PointerField(start.variable, start.offset + offset)
        if isinstance(base, Variable) and base.space in ("param", "local"):
            return PointerField(base, offset)
        return None

    def _note(self, instruction: Instruction) -> None:
        effects, operands = instruction.opcode.effects, instruction.operands
        for source in _holders(operands[at] for at in effects.bases):
            for target in instruction.writes:
                if effects.copies:
                    self._copy(source, target)
                else:
                    self.derived[source].append(target)
        if effects.copies and instruction.writes and isinstance(operands[1], model.Immediate):
            self.constants[instruction.writes[0]].append(operands[1].value)
        if effects.bases[:1] == (1,) and instruction.writes and (slot := self._slot(operands[1])):
            if effects.copies or len(operands) == 2:
                self._slot_at[instruction.writes[0]] = slot
            elif instruction.opcode.name == "add" and isinstance(operands[2], model.Immediate):
                offset = slot.offset + int(operands[2].value)
                self._slot_at[instruction.writes[0]] = PointerField(slot.variable, offset)
        for position in {*effects.loads, *effects.stores}:
            for base in _holders([operands[position]]):
                self.accesses[base].append(PointerUse(instruction, position))
            if effects.data and (slot := self._slot(operands[position])):
                self._note_slots(instruction, slot)

    def _note_slots(self, instruction: Instruction, first: PointerField) -> None:
        type, effects = instruction.opcode.types[-1], instruction.opcode.effects
        for index, value in enumerate(items_of(instruction.operands[effects.data[0]])):
            slot = PointerField(first.variable, first.offset + index * TYPE_BITS[type] // 8)
            self.slot_types[slot.variable].setdefault(slot.offset, type)
            if isinstance(value, Register):
                self._copy(*((slot, value) if effects.loads else (value, slot)))
            elif isinstance(value, model.Immediate):
                self.constants[slot].append(value.value)

    def _pass(self, sources: Sequence[Operand | Variable], targets: Sequence[Operand | Variable]) -> None:
        for pair in zip(sources, targets, strict=False):
            source, target = map(base_of, pair)
            if isinstance(source, Register | Variable) and isinstance(target, Register | Variable):
                for offset in list(self.slot_types[source]) if isinstance(source, Variable) else [0]:
                    self._copy(_content(source, offset), _content(target, offset))


def _content(storage: Register | Variable, offset: int) -> Holder:
    return PointerField(storage, offset) if isinstance(storage, Variable) else storage
