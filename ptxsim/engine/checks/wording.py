"""From the log's entries to findings."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ptxsim.engine.checks.definedness import SHUFFLED
from ptxsim.engine.checks.records import THREAD_BITS, THREAD_SHIFT, Problem
from ptxsim.engine.explain import element
from ptxsim.engine.shape import coordinates
from ptxsim.engine.state import Space
from ptxsim.engine.steps import Step, Sum, registers_in
from ptxsim.report import Dim3, Finding

if TYPE_CHECKING:
    from ptxsim.engine.machine import Machine

_RACES = (Problem.RACE, Problem.RACE_WITH_READERS)
_UNDEFINED = (Problem.UNDEFINED_BRANCH, Problem.UNDEFINED_ADDRESS, Problem.UNDEFINED_RESULT)


class Wording:
    def __init__(self, machine: "Machine") -> None:
        self._machine, self._steps = machine, machine.kernel.steps

    def _place(self, space: int, address: int) -> str:
        allocation = self._machine.spaces[Space(space)].nearest(address)
        if allocation is None:
            return f"{address:#x}"
        return f"`{element(allocation, address - allocation.address)}` in {Space(space).name.lower()} memory"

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

    def _accessing_step(self, low_pc: int) -> Step:
        """A stamp keeps only the low half of its pc."""
        candidates = self._steps[low_pc :: 1 << 16]
        accesses = (step for step in candidates if any(isinstance(o, Sum) for o in step.operation.operands))
        return next(accesses, candidates[0])

    def _race(self, entry: Any) -> str:
        verb, place = "writes" if entry.is_write else "reads", self._place(entry.space, entry.target)
        line = self._accessing_step(entry.other_pc).line
        if entry.problem == Problem.RACE_WITH_READERS:
            return f"{verb} {place}, which other threads read on line {line} or later, in no order"
        who = f"thread {self._thread((entry.other & THREAD_BITS) >> THREAD_SHIFT)}"
        if (block := self._block(entry.other_block)) != tuple(entry.block):
            who += f" of block {block}"
        if entry.problem == Problem.UNFINISHED_COPY:
            return f"reads {place} before waiting for the asynchronous copy that {who} started on line {line}"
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
            case _ if entry.other:
                return f"waits for {entry.target} threads at a barrier where others wait for {entry.other}"
        return f"waits for {entry.target} threads, which is not a multiple of 32"

    def _finding(self, kind: str, entry: Any, message: str) -> Finding:
        return Finding(
            kind, self._steps[entry.pc].line, message, tuple(entry.block), self._thread(entry.thread)
        )

    def finding(self, entry: Any, origin: Any) -> Finding:
        match entry.problem:
            case problem if problem in _RACES:
                return self._finding("race", entry, self._race(entry))
            case Problem.UNFINISHED_COPY:
                return self._finding("uninitialized", entry, self._race(entry))
            case problem if problem in _UNDEFINED:
                return self._undefined(entry, origin)
        return self._finding("sync", entry, self._misuse(entry))

    def findings(self, log: Sequence[tuple[Any, Any]], count: Callable[[Any], int]) -> list[Finding]:
        """One for each kind and line. A race whose other thread is known is the better one to show."""
        merged: dict[tuple[str, int], Finding] = {}
        vague = set()
        # A read that only came too early is a race, and what it did not find is no second problem.
        early_reads = {
            entry.other_pc for entry, _ in log if entry.problem in _RACES and not entry.other_is_write
        }
        for entry, origin in log:
            if entry.problem in _UNDEFINED and origin.pc and origin.pc & 0xFFFF in early_reads:
                continue
            finding = replace(self.finding(entry, origin), count=count(entry))
            key = finding.kind, finding.line
            if earlier := merged.get(key):
                finding = replace(finding if key in vague else earlier, count=earlier.count + finding.count)
                vague.discard(key)
            elif entry.problem == Problem.RACE_WITH_READERS:
                vague.add(key)
            merged[key] = finding
        return list(merged.values())
