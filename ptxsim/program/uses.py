"""What a function does with its registers and variables, which says more than `.b32` or `.b8` does."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from ptxsim.isa import TYPE_BITS
from ptxsim.isa.types import BITS, INTEGERS
from ptxsim.program.model import (
    Address,
    Function,
    Index,
    Instruction,
    Modified,
    Offset,
    Operand,
    Pair,
    Register,
    Variable,
    Vector,
)

_NEAR = 16
_UNSIGNED = ("u16", "u32", "u64")
_ACCESSES = ("ld", "ldu", "st", "atom", "red")
# For each instruction that keeps an address an address, the operands that it may come from.
_ADDRESS_SOURCES = {
    "mov": (1,),
    "cvta": (1,),
    "cvt": (1,),
    "add": (1, 2),
    "sub": (1,),
    "mad": (3,),
    "selp": (1, 2),
}


class Use(NamedTuple):
    number: int  # of the instruction
    is_write: bool
    type: str | None  # None where the instruction only moves bits


def _registers(operand: Operand | Variable | None, type: str | None) -> Iterator[tuple[Register, str | None]]:
    match operand:
        case Register():
            yield operand, type
        case Modified(register, _, _):
            yield register, type
        case Offset(index=Index(register, _)) | Address(index=Index(register, _)):
            yield from _registers(register, None)
        case Offset(base, _):
            yield from _registers(base, type)
        case Address(base, _, extra):
            for part in (base, *extra):
                for register, _ in _registers(part, None):
                    yield register, f"u{TYPE_BITS[register.type]}" if part is base else None
        case Vector(items):
            for item in items:
                yield from _registers(item, type)
        case Pair(first, second):
            yield from _registers(first, type)
            yield from _registers(second, None)


def _until_write(uses: list[Use], positions: range) -> list[Use]:
    """Near uses only: a register may have thousands."""
    found = []
    for position in positions[:_NEAR]:
        found.append(uses[position])
        if uses[position].is_write and (positions.step < 0 or position):
            break
    return found


class Uses:
    def __init__(self, function: Function) -> None:
        self._instructions = function.body.instructions
        self.of: defaultdict[Register, list[Use]] = defaultdict(list)
        for number, instruction in enumerate(self._instructions):
            self._note(number, instruction)

    def _note(self, number: int, instruction: Instruction) -> None:
        if instruction.guard:
            self.of[instruction.guard].append(Use(number, False, None))
        types = instruction.operand_types or (None,) * len(instruction.operands)
        # The result comes last, as it does in time.
        for position in reversed(range(len(types))):
            for register, type in _registers(instruction.operands[position], types[position]):
                says_more = type not in BITS and TYPE_BITS.get(type or "") == TYPE_BITS[register.type]
                is_write = position == 0 and register in instruction.writes
                self.of[register].append(Use(number, is_write, type if says_more else None))

    def type_before(self, register: Register, number: int) -> str:
        """The type that the value in a register was last used as, or else will next be used as."""
        if register.type not in BITS and register.type[0] not in "su":
            return register.type
        return self._used_as(register, number) or self._copied_as(register) or register.type

    def _used_as(self, register: Register, number: int) -> str | None:
        uses = self.of[register]
        split = bisect_left(uses, number, key=lambda use: use.number)
        earlier, later = (
            _until_write(uses, range(split - 1, -1, -1)),
            _until_write(uses, range(split, len(uses))),
        )
        if split and later and later[-1].is_write:
            later.pop()
        typed = [use for use in earlier + later if use.type]
        if not typed or not self._only_moves(typed[0]):
            return typed[0].type if typed else None
        # Compilers move every integer as unsigned, so the sign comes from elsewhere.
        integers = (use.type for use in typed if not self._only_moves(use) and use.type in INTEGERS)
        return next(integers, register.type if register.type in INTEGERS else typed[0].type)

    def _only_moves(self, use: Use) -> bool:
        return use.type in _UNSIGNED and self._instructions[use.number].opcode.name in (
            "mov",
            "ld",
            "ldu",
            "st",
        )

    def type_at(self, register: Register, number: int, is_write: bool) -> str:
        """The type that one instruction reads or writes a register as."""
        own = (use.type for use in self.of[register] if (use.number, use.is_write) == (number, is_write))
        return next(own, None) or self.type_before(register, number + is_write)

    def _copied_as(self, register: Register) -> str | None:
        """A register that is only ever moved has the type of its copies."""
        for use in self.of[register]:
            instruction = self._instructions[use.number]
            is_copy = instruction.opcode.name in ("mov", "selp")
            for other in instruction.operands[:3] if is_copy else ():
                if not isinstance(other, Register) or other is register:
                    continue
                if type := self._used_as(other, use.number + (other in instruction.writes)):
                    return type
        return None

    def nearest(self, registers: list[Register], number: int) -> Register:
        """Of those that nested scopes give one name, the one meant at this instruction."""
        return min(registers, key=lambda r: min((abs(use.number - number) for use in self.of[r]), default=0))

    @cached_property
    def points_into(self) -> dict[Register, Variable]:
        """The registers that hold an address in one variable, and nothing else."""
        found: dict[Register, Variable] = {}
        mixed = set()
        for instruction in self._instructions:
            sources = [instruction.operands[at] for at in _ADDRESS_SOURCES.get(instruction.opcode.name, ())]
            bases = [source.base if isinstance(source, Offset) else source for source in sources]
            variables = [found.get(base) if isinstance(base, Register) else base for base in bases]
            variable = next((one for one in variables if isinstance(one, Variable)), None)
            for register in instruction.writes:
                if variable is None or found.setdefault(register, variable) is not variable:
                    mixed.add(register)
        return {register: variable for register, variable in found.items() if register not in mixed}

    @cached_property
    def element_types(self) -> dict[Variable, str]:
        """For each variable, the type that it is most often loaded and stored as."""
        votes: defaultdict[Variable, Counter[str]] = defaultdict(Counter)
        for number, instruction in enumerate(self._instructions):
            if instruction.opcode.name not in _ACCESSES or not instruction.opcode.types:
                continue
            base = next((one.base for one in instruction.operands if isinstance(one, Address)), None)
            variable = self.points_into.get(base) if isinstance(base, Register) else base
            if variable is not None:
                votes[variable][self._moved_type(instruction, number)] += 1
        return {
            variable: max(types, key=lambda type: (type not in BITS, types[type]))
            for variable, types in votes.items()
        }

    def _moved_type(self, instruction: Instruction, number: int) -> str:
        type = instruction.opcode.types[-1]
        values = (one for one in instruction.operands if not isinstance(one, Address))
        for register, _ in (found for one in values for found in _registers(one, None)):
            used_as = self.type_before(register, number + (register in instruction.writes))
            if type in BITS and TYPE_BITS[used_as] == TYPE_BITS[type]:
                return used_as
        return type


def element_type(variable: Variable, functions: Iterable[Uses]) -> str:
    """Compilers declare most arrays as bytes, so those have the type that they are first used as."""
    if variable.type not in BITS or (variable.space == "param" and variable.is_array):
        return variable.type
    types = (uses.element_types for uses in functions)
    used_as = next((found[variable] for found in types if variable in found), variable.type)
    size = TYPE_BITS[used_as] // 8
    fits = variable.size % size == 0 if variable.is_array else variable.size == size
    return used_as if fits else variable.type
