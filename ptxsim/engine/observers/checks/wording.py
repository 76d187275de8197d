"""From the log's incidents to findings."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ptxsim.engine.linking.labels import label_of
from ptxsim.engine.observers.checks.definedness import SHUFFLED
from ptxsim.engine.observers.checks.idioms import RACES, UNDEFINED_USES, accessing_step
from ptxsim.engine.observers.checks.records import THREAD_BITS, THREAD_SHIFT, Symptom
from ptxsim.engine.running.explain import Cause, Mentions, finding_at
from ptxsim.engine.running.launches import LaunchState
from ptxsim.engine.state.memory import Allocation
from ptxsim.engine.state.records import Space
from ptxsim.engine.state.shape import coordinates
from ptxsim.engine.state.steps import Step, registers_in
from ptxsim.report import Dim3, Finding


class Wording:
    def __init__(self, launch: LaunchState) -> None:
        self._launch, self._steps = launch, launch.kernel.steps

    def _allocation(self, space: int, address: int) -> Allocation | None:
        return None if space == SHUFFLED else self._launch.spaces[Space(space)].nearest(address)

    def _place(self, space: int, address: int) -> str:
        allocation = self._allocation(space, address)
        if allocation is None:
            return f"{address:#x}"
        element = label_of(self._launch.kernel, allocation).element(address - allocation.address)
        return f"`{element}` in {Space(space).name.lower()} memory"

    def _thread(self, index: int) -> Dim3:
        return coordinates(index, self._launch.shape.block)

    def _block(self, number: int) -> Dim3:
        constants, shape = self._launch.core.launch, self._launch.shape.cluster_shape
        cluster = coordinates(number // constants.cluster_size, tuple(constants.cluster_grid))
        offset = coordinates(number % constants.cluster_size, shape)
        x, y, z = (
            position * size + within for position, size, within in zip(cluster, shape, offset, strict=True)
        )
        return x, y, z

    def _race(self, incident: Any, mentions: Mentions) -> str:
        verb, place = "writes" if incident.is_write else "reads", self._place(incident.space, incident.target)
        other = accessing_step(self._steps, incident.other_pc)
        there = mentions.add(other, f"the other {'write' if incident.other_is_write else 'read'}")
        if incident.problem == Symptom.RACE_WITH_READERS:
            return f"{verb} {place}, which other threads read {there} or later, in no order"
        who = f"thread {self._thread((incident.other & THREAD_BITS) >> THREAD_SHIFT)}"
        if (block := self._block(incident.other_block)) != tuple(incident.block):
            who += f" of block {block}"
        if incident.problem == Symptom.UNFINISHED_COPY:
            return f"reads {place} before waiting for the asynchronous copy that {who} started {there}"
        if incident.problem == Symptom.EARLY_REUSE:
            return f"waits too late for an asynchronous read of {place}, which {who} wrote {there}"
        if not incident.other_is_write and other.effects.asynchronous:
            return f"{verb} {place}, which {who} may still be reading asynchronously {there}"
        did = "wrote" if incident.other_is_write else "read"
        return f"{verb} {place}, which {who} {did} {there}, with nothing to order the two"

    def _unwritten_register(self, step: Step) -> str | None:
        """The name of one that feeds this step, and that some path leaves unwritten."""
        own = [other for other in self._steps if other.function is step.function]
        feeding = set(step.operation.reads)
        for other in reversed(own):
            if other.pc < step.pc and feeding & set(other.operation.writes) and not other.effects.loads:
                feeding |= set(other.operation.reads)
        forgotten = {
            r for other in own if other.name == "forget" for r in registers_in(other.operation.operands[0])
        }
        registers = self._launch.kernel.layout.frames[step.function].registers
        return next(
            (register.name for register, home in registers.items() if home in feeding & forgotten), None
        )

    def _undefined(self, incident: Any, origin: Any, mentions: Mentions) -> str:
        if incident.problem == Symptom.UNDEFINED_RESULT:
            use = f"stores an uninitialised value in {self._place(incident.space, incident.target)}"
        elif incident.problem == Symptom.UNDEFINED_BRANCH:
            use = "decides what to do by an uninitialised value"
        else:
            use = "makes an address from an uninitialised value"
        if origin.pc:
            place = self._place(origin.space, origin.target)
            there = mentions.add(self._steps[origin.pc], "the last read of unwritten memory")
            return f"{use}; the last read of unwritten memory was of {place}, {there}"
        register = self._unwritten_register(self._steps[incident.pc])
        return f"{use}; `{register}` can be read before it is written" if register else use

    def _misuse(self, incident: Any, mentions: Mentions) -> str:
        match incident.problem:
            case Symptom.NOT_A_MEMBER:
                return f"lane {incident.thread % 32} is not in its own member mask, {incident.other:#010x}"
            case Symptom.MASKS_DIFFER:
                own, other = incident.other, incident.target
                return f"gives the member mask {own:#010x}, but a member gives {other:#010x}"
            case Symptom.SPLIT_BARRIER:
                there = mentions.add(self._steps[incident.other_pc], "the other barrier")
                return f"waits at this barrier, while other threads wait at its twin {there}"
            case Symptom.BLOCK_HAS_EXITED:
                place, owner = self._place(incident.space, incident.target), self._block(incident.other_block)
                return f"reaches {place} of block {owner}, which has already exited"
            case _ if incident.other:
                return (
                    f"waits for {incident.target} threads at a barrier where others wait for {incident.other}"
                )
        return f"waits for {incident.target} threads, which is not a multiple of 32"

    def _finding(self, incident: Any, origin: Any) -> Finding:
        mentions, pc, thread = Mentions(self._launch), incident.pc, incident.thread
        if incident.problem in (*RACES, Symptom.EARLY_REUSE):
            kind, message = "race", self._race(incident, mentions)
        elif incident.problem == Symptom.UNFINISHED_COPY:
            kind, message = "uninitialized", self._race(incident, mentions)
        elif incident.problem not in UNDEFINED_USES:
            kind, message = "sync", self._misuse(incident, mentions)
        elif origin.pc and origin.space == SHUFFLED:
            there, pc, thread = mentions.add(self._steps[pc], "the value's use"), origin.pc, origin.thread
            kind, message = (
                "sync",
                f"shuffles from lane {origin.target}, which takes no part, for use {there}",
            )
        else:
            kind, message = "uninitialized", self._undefined(incident, origin, mentions)
        cause = Cause(kind, message, thread % 32, mentions.related)
        return finding_at(self._launch.kernel, pc, cause, tuple(incident.block), self._thread(thread))

    def _origin_of_code(self, incident: Any, finding: Finding) -> object:
        """What the copies of one access in an unrolled loop have in common."""
        step = self._steps[incident.pc]
        source = step.instruction and step.instruction.source
        if not (source and source.line) or finding.kind == "sync":
            return finding.line
        target = self._allocation(incident.space, incident.target) if incident.target else None
        return source, step.name, target

    def findings(self, log: Sequence[tuple[Any, Any]], count: Callable[[Any], int]) -> list[Finding]:
        """One for each kind and place. A race whose other thread is known is the better one to show."""
        merged: dict[tuple[str, int], Finding] = {}
        first_lines: dict[tuple[str, object], int] = {}
        vague = set()
        # A read that only came too early is a race, and what it did not find is no second problem.
        early = [incident for incident, _ in log if incident.problem in RACES and not incident.other_is_write]
        early_pcs = {incident.other_pc for incident in early}
        read_early = {self._allocation(incident.space, incident.target) for incident in early} - {None}
        for incident, origin in log:
            is_from_memory = incident.problem in UNDEFINED_USES and origin.pc
            if is_from_memory and (
                origin.pc & 0xFFFF in early_pcs or self._allocation(origin.space, origin.target) in read_early
            ):
                continue
            finding = replace(self._finding(incident, origin), count=count(incident))
            line = first_lines.setdefault(
                (finding.kind, self._origin_of_code(incident, finding)), finding.line
            )
            key = finding.kind, line
            if earlier := merged.get(key):
                is_better = key in vague and line == finding.line
                finding = replace(finding if is_better else earlier, count=earlier.count + finding.count)
                vague.discard(key)
            elif incident.problem == Symptom.RACE_WITH_READERS:
                vague.add(key)
            merged[key] = finding
        return list(merged.values())
