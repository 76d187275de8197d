"""From the log's entries to findings."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ptxsim.engine.checks.definedness import SHUFFLED
from ptxsim.engine.checks.excuses import RACES, UNDEFINED_USES, accessing_step
from ptxsim.engine.checks.records import THREAD_BITS, THREAD_SHIFT, Problem
from ptxsim.engine.labels import label_of
from ptxsim.engine.memory import Allocation
from ptxsim.engine.shape import coordinates
from ptxsim.engine.state import Space
from ptxsim.engine.steps import Step, registers_in
from ptxsim.report import Dim3, Finding

if TYPE_CHECKING:
    from ptxsim.engine.machine import Machine


class Wording:
    def __init__(self, machine: "Machine") -> None:
        self._machine, self._steps = machine, machine.kernel.steps

    def _allocation(self, space: int, address: int) -> Allocation | None:
        return None if space == SHUFFLED else self._machine.spaces[Space(space)].nearest(address)

    def _place(self, space: int, address: int) -> str:
        allocation = self._allocation(space, address)
        if allocation is None:
            return f"{address:#x}"
        element = label_of(self._machine.kernel, allocation).element(address - allocation.address)
        return f"`{element}` in {Space(space).name.lower()} memory"

    def _thread(self, index: int) -> Dim3:
        return coordinates(index, self._machine.shape.block)

    def _block(self, number: int) -> Dim3:
        core, shape = self._machine.core, self._machine.shape.cluster_shape
        cluster = coordinates(number // core.cluster_size, tuple(core.cluster_grid))
        offset = coordinates(number % core.cluster_size, shape)
        x, y, z = (
            position * size + within for position, size, within in zip(cluster, shape, offset, strict=True)
        )
        return x, y, z

    def _race(self, entry: Any) -> str:
        verb, place = "writes" if entry.is_write else "reads", self._place(entry.space, entry.target)
        other = accessing_step(self._steps, entry.other_pc)
        line, modifiers = other.line, other.operation.opcode.modifiers
        if entry.problem == Problem.RACE_WITH_READERS:
            return f"{verb} {place}, which other threads read on line {line} or later, in no order"
        who = f"thread {self._thread((entry.other & THREAD_BITS) >> THREAD_SHIFT)}"
        if (block := self._block(entry.other_block)) != tuple(entry.block):
            who += f" of block {block}"
        if entry.problem == Problem.UNFINISHED_COPY:
            return f"reads {place} before waiting for the asynchronous copy that {who} started on line {line}"
        if entry.problem == Problem.EARLY_REUSE:
            return f"waits too late for an asynchronous read of {place}, which {who} wrote on line {line}"
        if not entry.other_is_write and (other.name == "wgmma.mma_async" or "bulk_group" in modifiers):
            return f"{verb} {place}, which {who} may still be reading asynchronously on line {line}"
        did = "wrote" if entry.other_is_write else "read"
        return f"{verb} {place}, which {who} {did} on line {line}, with nothing to order the two"

    def _unwritten_register(self, step: Step) -> str | None:
        """The name of one that feeds this step, and that some path leaves unwritten."""
        own = [other for other in self._steps if other.function is step.function]
        feeding = set(step.operation.reads)
        for other in reversed(own):
            if (
                other.pc < step.pc
                and feeding & set(other.operation.writes)
                and other.name not in ("ld", "atom")
            ):
                feeding |= set(other.operation.reads)
        forgotten = {
            r for other in own if other.name == "forget" for r in registers_in(other.operation.operands[0])
        }
        registers = self._machine.kernel.layout.frames[step.function].registers
        return next(
            (register.name for register, home in registers.items() if home in feeding & forgotten), None
        )

    def _undefined(self, entry: Any, origin: Any) -> Finding:
        step = self._steps[entry.pc]
        if entry.problem == Problem.UNDEFINED_RESULT:
            use = f"stores an uninitialised value in {self._place(entry.space, entry.target)}"
        elif entry.problem == Problem.UNDEFINED_BRANCH:
            use = "decides what to do by an uninitialised value"
        else:
            use = "makes an address from an uninitialised value"
        if origin.pc and origin.space == SHUFFLED:
            text = f"shuffles from lane {origin.target}, which takes no part, for use on line {step.line}"
            return Finding(
                "sync", self._steps[origin.pc].line, text, tuple(entry.block), self._thread(origin.thread)
            )
        if origin.pc:
            place, line = self._place(origin.space, origin.target), self._steps[origin.pc].line
            use += f"; the last read of unwritten memory was of {place}, on line {line}"
        elif register := self._unwritten_register(step):
            use += f"; `{register}` can be read before it is written"
        return self._finding("uninitialized", entry, use)

    def _misuse(self, entry: Any) -> str:
        match entry.problem:
            case Problem.NOT_A_MEMBER:
                return f"lane {entry.thread % 32} is not in its own member mask, {entry.other:#010x}"
            case Problem.MASKS_DIFFER:
                return f"gives the member mask {entry.other:#010x}, but a member gives {entry.target:#010x}"
            case Problem.SPLIT_BARRIER:
                line = self._steps[entry.other_pc].line
                return f"waits at this barrier, while other threads wait at its twin on line {line}"
            case Problem.BLOCK_HAS_EXITED:
                place, owner = self._place(entry.space, entry.target), self._block(entry.other_block)
                return f"reaches {place} of block {owner}, which has already exited"
            case _ if entry.other:
                return f"waits for {entry.target} threads at a barrier where others wait for {entry.other}"
        return f"waits for {entry.target} threads, which is not a multiple of 32"

    def _finding(self, kind: str, entry: Any, message: str) -> Finding:
        return Finding(
            kind, self._steps[entry.pc].line, message, tuple(entry.block), self._thread(entry.thread)
        )

    def finding(self, entry: Any, origin: Any) -> Finding:
        match entry.problem:
            case problem if problem in (*RACES, Problem.EARLY_REUSE):
                return self._finding("race", entry, self._race(entry))
            case Problem.UNFINISHED_COPY:
                return self._finding("uninitialized", entry, self._race(entry))
            case problem if problem in UNDEFINED_USES:
                return self._undefined(entry, origin)
        return self._finding("sync", entry, self._misuse(entry))

    def _origin_of_code(self, entry: Any, finding: Finding) -> object:
        """What the copies of one access in an unrolled loop have in common."""
        step = self._steps[entry.pc]
        source = step.instruction and step.instruction.source
        if not (source and source.line) or finding.kind == "sync":
            return finding.line
        target = self._allocation(entry.space, entry.target) if entry.target else None
        return source, step.name, target

    def findings(self, log: Sequence[tuple[Any, Any]], count: Callable[[Any], int]) -> list[Finding]:
        """One for each kind and place. A race whose other thread is known is the better one to show."""
        merged: dict[tuple[str, int], Finding] = {}
        first_lines: dict[tuple[str, object], int] = {}
        vague = set()
        # A read that only came too early is a race, and what it did not find is no second problem.
        early = [entry for entry, _ in log if entry.problem in RACES and not entry.other_is_write]
        early_pcs = {entry.other_pc for entry in early}
        read_early = {self._allocation(entry.space, entry.target) for entry in early} - {None}
        for entry, origin in log:
            is_from_memory = entry.problem in UNDEFINED_USES and origin.pc
            if is_from_memory and (
                origin.pc & 0xFFFF in early_pcs or self._allocation(origin.space, origin.target) in read_early
            ):
                continue
            finding = replace(self.finding(entry, origin), count=count(entry))
            line = first_lines.setdefault((finding.kind, self._origin_of_code(entry, finding)), finding.line)
            key = finding.kind, line
            if earlier := merged.get(key):
                is_better = key in vague and line == finding.line
                finding = replace(finding if is_better else earlier, count=earlier.count + finding.count)
                vague.discard(key)
            elif entry.problem == Problem.RACE_WITH_READERS:
                vague.add(key)
            merged[key] = finding
        return list(merged.values())
