"""Incidents in the log that are no findings: usual idioms, and mere effects of another incident."""

from typing import Any

from ptxsim.engine.observers.checks.records import Symptom
from ptxsim.engine.state.steps import Imm, Reg, Step, Sum, registers_in

RACES = (Symptom.RACE, Symptom.RACE_WITH_READERS)
UNDEFINED_USES = (Symptom.UNDEFINED_BRANCH, Symptom.UNDEFINED_ADDRESS, Symptom.UNDEFINED_RESULT)
_LONGEST_COPY = 128  # steps from a struct's loads to its stores


def accessing_step(steps: list[Step], low_pc: int) -> Step:
    """A stamp keeps only the low half of its pc."""
    candidates = steps[low_pc :: 1 << 16]
    accesses = (step for step in candidates if step.effects.loads or step.effects.stores)
    return next(accesses, candidates[0])


def _last_writer(steps: list[Step], pc: int, registers: set[Reg]) -> Step | None:
    earlier = reversed(steps[max(pc - _LONGEST_COPY, 0) : pc])
    return next((step for step in earlier if registers & set(step.operation.writes)), None)


def _address(steps: list[Step], access: Step) -> tuple[Reg | None, int]:
    """A base register and a constant, seen through additions of constants."""
    address = next(operand for operand in access.operation.operands if isinstance(operand, Sum))
    base, offset, pc = address.base, address.offset.bits, access.pc
    while isinstance(base, Reg) and (step := _last_writer(steps, pc, {base})) and step.name == "add":
        _, first, second = step.operation.operands[:3]
        if not (isinstance(first, Reg) and isinstance(second, Imm)):
            break
        base, offset, pc = first, offset + second.bits, step.pc
    return (base, offset) if isinstance(base, Reg) else (None, base.bits + offset)


def _copy(steps: list[Step], store: Step) -> tuple[object, ...] | None:
    """What all the stores of one copy from memory to memory have in common."""
    if not store.effects.data or store.effects.loads:
        return None
    load = _last_writer(steps, store.pc, set(registers_in(store.operation.operands[1])))
    if load is None or not load.effects.data or load.effects.stores:
        return None
    (source, start), (target, end) = _address(steps, load), _address(steps, store)
    return source, target, (end - start) % 2**32


def fellow_stores(steps: list[Step], pc: int) -> list[int]:
    """The pcs of the stores that copy the other parts of the same struct."""
    own, near = _copy(steps, steps[pc]), steps[max(pc - _LONGEST_COPY, 0) : pc + _LONGEST_COPY]
    return [step.pc for step in near if step.pc != pc and _copy(steps, step) == own] if own else []


def is_guess(steps: list[Step], incident: Any) -> bool:
    """A compare-and-swap loop starts with a plain read, and the swap itself tests whether that was right."""
    if incident.problem not in RACES or (incident.is_write and incident.other_is_write):
        return False
    writer = steps[incident.pc] if incident.is_write else accessing_step(steps, incident.other_pc)
    return writer.effects.is_atomic and "cas" in writer.operation.opcode.modifiers


def is_scan_padding(steps: list[Step], incident: Any, origin: Any) -> bool:
    """CUB's scans apply the operator to unset values for tiles before the first, and drop the result."""
    is_cub = steps[0].function.name.startswith("_ZN3cub")
    return is_cub and incident.problem == Symptom.UNDEFINED_BRANCH and not origin.pc
