"""Where a function reads and writes each register, and as what type, which says more than `.b32` does."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ptxsim.isa.types import BITS, INTEGERS, TYPE_BITS
from ptxsim.program import model
from ptxsim.program.model import Function, Instruction, Opcode, Operand, Register, Variable

_NEAR = 16  # uses to look at in each direction, since a register may have thousands


class Use(NamedTuple):
    number: int  # of the instruction
    is_write: bool
    type: str | None
    opcode: Opcode

    @property
    def is_move(self) -> bool:
        """Whether the instruction only copies, loads or stores the bits."""
        effects = self.opcode.effects
        return bool(effects.copies or effects.loads or effects.stores)


def registers_in(
    operand: Operand | Variable | None, type: str | None
) -> Iterator[tuple[Register, str | None]]:
    """Each with the type that it has in an operand of this type."""
    match operand:
        case Register():
            yield operand, type
        case model.Modified(register, _, _):
            yield register, type
        case model.Offset(index=model.Index(register, _)) | model.Address(index=model.Index(register, _)):
            yield from registers_in(register, None)
        case model.Offset(base, _):
            yield from registers_in(base, type)
        case model.Address(base, _, extra):
            if isinstance(base, Register):
                yield base, f"u{TYPE_BITS[base.type]}"
            yield from registers_in(model.Vector(extra), None)
        case model.Vector(items):
            for item in items:
                yield from registers_in(item, type)
        case model.Pair(first, second):
            yield from registers_in(first, type)
            yield from registers_in(second, None)


def _tells_type(use: Use, register: Register) -> bool:
    return use.type not in BITS and TYPE_BITS.get(use.type or "") == TYPE_BITS[register.type]


class RegisterUses:
    def __init__(self, function: Function) -> None:
        self._instructions = function.body.instructions
        self.of: defaultdict[Register, list[Use]] = defaultdict(list)
        for number, instruction in enumerate(self._instructions):
            self._note(number, instruction)

    def _note(self, number: int, instruction: Instruction) -> None:
        if instruction.guard:
            self.of[instruction.guard].append(Use(number, False, None, instruction.opcode))
        # The result comes last, as it does in time.
        for position, operand in reversed([*enumerate(instruction.operands)]):
            for register, type in registers_in(operand, instruction.operand_types[position]):
                is_write = position == 0 and register in instruction.writes
                self.of[register].append(Use(number, is_write, type, instruction.opcode))

    def type_before(self, register: Register, number: int) -> str:
        """The type that the value in a register was last used as, or else will next be used as."""
        if register.type not in BITS | INTEGERS:
            return register.type
        return self._used_as(register, number) or self._copied_as(register) or register.type

    def type_at(self, register: Register, number: int, is_write: bool) -> str:
        """The type that one instruction reads or writes a register as."""
        own = (use for use in self.of[register] if (use.number, use.is_write) == (number, is_write))
        types = (use.type for use in own if _tells_type(use, register))
        return next(types, None) or self.type_before(register, number + is_write)

    def nearest(self, registers: list[Register], number: int) -> Register:
        """Of those that nested scopes give one name, the one meant at this instruction."""
        return min(registers, key=lambda r: min((abs(use.number - number) for use in self.of[r]), default=0))

    def _of_value(self, register: Register, number: int) -> Iterator[Use]:
        """The uses of the value that it holds there: back to its write, then on to the next write."""
        uses = self.of[register]
        split = bisect_left(uses, number, key=lambda use: use.number)
        for use in reversed(uses[max(split - _NEAR, 0) : split]):
            yield use
            if use.is_write:
                break
        for use in uses[split : split + _NEAR]:
            if use.is_write and use is not uses[0]:
                break
            yield use

    def _used_as(self, register: Register, number: int) -> str | None:
        typed = [use for use in self._of_value(register, number) if _tells_type(use, register)]
        # Compilers move every integer as unsigned, so the sign comes from elsewhere.
        telling = [use for use in typed if not (use.is_move and use.type in ("u16", "u32", "u64"))]
        if not typed or typed[:1] == telling[:1]:
            return typed[0].type if typed else None
        integers = (use.type for use in telling if use.type in INTEGERS)
        return next(integers, register.type if register.type in INTEGERS else typed[0].type)

    def _copied_as(self, register: Register) -> str | None:
        """A register that is only ever moved has the type of its copies."""
        for use in self.of[register]:
            instruction = self._instructions[use.number]
            copies = instruction.opcode.effects.copies
            for other in (instruction.operands[at] for at in (0, *copies) if copies):
                if not isinstance(other, Register) or other is register:
                    continue
                if type := self._used_as(other, use.number + (other in instruction.writes)):
                    return type
        return None
