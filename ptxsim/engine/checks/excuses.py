"""Entries of the log that are no findings: usual idioms, and mere effects of another entry."""

from typing import Any

from ptxsim.engine.checks.records import Problem
from ptxsim.engine.steps import Step, Sum, registers_in

RACES = (Problem.RACE, Problem.RACE_WITH_READERS)
UNDEFINED_USES = (Problem.UNDEFINED_BRANCH, Problem.UNDEFINED_ADDRESS, Problem.UNDEFINED_RESULT)
LONGEST_COPY = 128  # steps from a struct's loads to its stores


def accessing_step(steps: list[Step], low_pc: int) -> Step:
    """A stamp keeps only the low half of its pc."""
    candidates = steps[low_pc :: 1 << 16]
    accesses = (step for step in candidates if any(isinstance(o, Sum) for o in step.operation.operands))
    return next(accesses, candidates[0])


def is_copy(steps: list[Step], pc: int) -> bool:
    """Whether the step stores just what was loaded shortly before, as a struct's assignment does."""
    if steps[pc].name != "st":
        return False
    data = set(registers_in(steps[pc].operation.operands[1]))
    earlier = reversed(steps[max(pc - LONGEST_COPY, 0) : pc])
    return next((step.name == "ld" for step in earlier if data & set(step.operation.writes)), False)


def is_guess(steps: list[Step], entry: Any) -> bool:
    """A compare-and-swap loop starts with a plain read, and the swap itself tests whether that was right."""
    if entry.problem not in RACES or (entry.is_write and entry.other_is_write):
        return False
    writer = steps[entry.pc] if entry.is_write else accessing_step(steps, entry.other_pc)
    return writer.name == "atom" and "cas" in writer.operation.opcode.modifiers
