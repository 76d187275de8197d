"""Finds out what an instruction or the host did to watched targets.

A kernel's accesses to memory come from a log that generated code keeps, those to registers from probes,
and the host's from the plan.
"""

import ctypes
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ptxsim.debug.compiled.conditions import sieve
from ptxsim.debug.compiled.controls import READS, WRITES, Extent, Range
from ptxsim.debug.compiled.watching import read_new_values
from ptxsim.debug.control.targets import MemoryTarget, RegisterTarget, Target
from ptxsim.debug.expressions.evaluating import Evaluator, Values
from ptxsim.debug.expressions.memory import Memory
from ptxsim.debug.expressions.terms import (
    ALWAYS,
    Binary,
    Constant,
    InMemory,
    InRegister,
    Special,
    Term,
    Watched,
    element_size,
    parts_of,
    weakened,
)
from ptxsim.debug.listing import Position
from ptxsim.debug.pc_map import PcMap
from ptxsim.debug.running.execution import Execution, Phase
from ptxsim.debug.running.threads import ThreadId
from ptxsim.engine.codegen.special import CLOCKS
from ptxsim.engine.memory import Allocation, HostWrite
from ptxsim.engine.native.jit import from_python, jit
from ptxsim.engine.native.lanes import PRED, U32, U64
from ptxsim.engine.state import Space
from ptxsim.engine.views import WarpView, lanes_in


class Watch(NamedTuple):
    number: int
    target: Target
    kinds: int  # READS, WRITES or both
    condition: Term  # as bound in any one function

    def covers(self, is_write: bool) -> bool:
        return bool(self.kinds & (WRITES if is_write else READS))


class Touch(NamedTuple):
    """What one instruction or host write did to one target: a row for each lane and element."""

    watch: Watch
    is_write: bool
    type: str
    offsets: Values
    old: Values
    new: Values
    lanes: Values
    warp: WarpView | None = None
    position: Position | None = None
    writer: str = ""  # if it is the host
    uninitialized: int = 0  # a mask of the lanes whose register has no old value


def _is_known_beforehand(term: Term) -> bool:
    """Wherever an access is, and before it has had its effect."""
    is_clock = isinstance(term, Special) and term.name in CLOCKS
    return not (is_clock or isinstance(term, InRegister | InMemory))


def _is_thread(thread: ThreadId | None) -> Term:
    if thread is None:
        return ALWAYS
    names = "%ctaid.x", "%ctaid.y", "%ctaid.z", "%warpid", "%laneid"
    condition: Term = ALWAYS
    for name, value in zip(names, (*thread.warp.block, thread.warp.number, thread.lane), strict=True):
        condition = Binary(PRED, "&", condition, Binary(PRED, "==", Special(U32, name), Constant(U32, value)))
    return condition


class Touches:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._watches: dict[int, Watch] = {}
        self._probes: dict[tuple[PcMap, int], list[tuple[Watch, Term, bool]]] = {}
        self._records: dict[int, list[Any]] = {}  # keeps each region's alive
        execution.watcher.on_allocated = self._attach

    def install(self, watches: Iterable[Watch]) -> None:
        self._watches, self._probes = {watch.number: watch for watch in watches}, {}
        for watch in self._watches.values():
            for pc_map in self._execution.pc_maps.values():
                if isinstance(watch.target, RegisterTarget) and watch.target.function in pc_map.pcs:
                    self._probe_register(watch, watch.target, pc_map)
        self._execution.refresh_watches()

    def ahead(self) -> list[Touch]:
        """What the next host write, or the instruction that has been arrived at, is about to touch."""
        action = self._execution.next_action
        if isinstance(action, HostWrite):
            read = self._by_host(action, *action.source, is_write=False) if action.source else []
            return self._by_host(action, action.allocation, action.offset, is_write=True) + read
        return self._of_registers() if self._probes and self._execution.now.phase == Phase.ARRIVED else []

    # Registers

    def conditions(self) -> Iterator[tuple[tuple[PcMap, int], Term]]:
        """For the probes in front of the instructions that use a watched register."""
        return ((place, term) for place, probes in self._probes.items() for _, term, _ in probes)

    def _probe_register(self, watch: Watch, target: RegisterTarget, pc_map: PcMap) -> None:
        homes = pc_map.kernel.layout.frames[target.function].registers
        uses = pc_map.uses(target.function).of[target.register]
        named = weakened(
            watch.condition, lambda term: _is_known_beforehand(term) and not isinstance(term, Watched)
        )
        threads = Binary(PRED, "&", _is_thread(target.owner), named)
        for number, is_write in {u.number: u.is_write for u in uses if watch.covers(u.is_write)}.items():
            instruction, condition = target.function.body.instructions[number], threads
            if instruction.guard and (is_write or instruction.guard is not target.register):
                guard = InRegister(PRED, homes[instruction.guard])
                holds = Binary(PRED, "^", guard, Constant(PRED, instruction.guard_negated))
                condition = Binary(PRED, "&", condition, holds)
            place = pc_map, pc_map.pcs[target.function][number]
            self._probes.setdefault(place, []).append((watch, condition, is_write))

    def _of_registers(self) -> list[Touch]:
        pc_map, warp, touches = self._execution.pc_map, self._execution.running, []
        pc, memory = warp.record.suspended_pc, Memory(pc_map.kernel, lambda one: (one.name, one.type), warp)
        for watch, condition, is_write in self._probes.get((pc_map, pc), ()):
            assert isinstance(watch.target, RegisterTarget)
            lanes, position = np.array(lanes_in(warp.record.suspended)), pc_map.owner_of(pc)
            lanes = lanes[Evaluator(memory, lanes).holds(condition)]
            uses = pc_map.uses(position.function)
            type = uses.type_at(watch.target.register, position.number, is_write)
            old = self._register_bits(watch.target, warp, lanes)
            home = pc_map.kernel.layout.frames[position.function].registers[watch.target.register]
            unset = memory.uninitialized_lanes(home)
            touches.append(Touch(watch, is_write, type, lanes, old, old, lanes, warp, position, "", unset))
        return [touch for touch in touches if len(touch.lanes)]

    def _register_bits(self, target: RegisterTarget, warp: WarpView, lanes: Values) -> Values:
        home = self._execution.pc_map.kernel.layout.frames[target.function].registers[target.register]
        return np.array([warp.get(home, lane) for lane in lanes.tolist()], np.uint64)

    def completed(self, touch: Touch) -> Touch:
        """With the register's new values, once the instruction has run. Lanes that had to wait drop out."""
        target, warp = touch.watch.target, touch.warp
        assert warp is not None and isinstance(target, RegisterTarget)
        if self._execution.machine is None or self._execution.fault:
            return touch._replace(lanes=touch.lanes[:0])
        done = warp.record.retrying >> touch.lanes & 1 == 0
        lanes, old = touch.lanes[done], touch.old[done]
        new = self._register_bits(target, warp, lanes) if touch.is_write else old
        return touch._replace(lanes=lanes, offsets=lanes, old=old, new=new)

    # Memory

    def _over(self, allocation: Allocation) -> Iterator[tuple[Watch, MemoryTarget]]:
        for watch in self._watches.values():
            target = watch.target
            if isinstance(target, MemoryTarget) and target.is_in(allocation, self._execution.pc_map.kernel):
                yield watch, target

    def _attach(self, allocation: Allocation) -> None:
        extent, ranges = Extent.new(), []
        extent.starts[:] = U64.max, U64.max
        for watch, target in self._over(allocation):
            watched = Range.new(next=extent.first, start=target.start, end=target.start + target.size)
            watched.element, watched.number, watched.kinds = (
                element_size(target.type),
                watch.number,
                watch.kinds,
            )
            if (known := weakened(watch.condition, _is_known_beforehand)) is not ALWAYS:
                (watched.sieve,) = jit().addresses([sieve(known)])
                watched.sieve_needs_new = any(
                    isinstance(t, Watched) and t.age == "new" for t in parts_of(known)
                )
            if target.owner:
                watched.has_block, watched.block[:] = True, target.owner.warp.block
                watched.has_thread, watched.thread = target.space == Space.LOCAL, target.owner.number
            # An atomic is tested as a write, though it also reads.
            for writes in (0, 1) if watch.kinds & READS else (1,):
                extent.starts[writes] = min(extent.starts[writes], watched.start)
                extent.ends[writes] = max(extent.ends[writes], watched.end)
            extent.first = ctypes.addressof(watched)
            ranges.append(watched)
        allocation.region.debugger = ctypes.addressof(extent) if ranges else 0
        self._records[allocation.generic_address] = [extent, *ranges]

    def _by_host(self, write: HostWrite, allocation: Allocation, offset: int, is_write: bool) -> list[Touch]:
        assert allocation.data is not None
        touches = []
        for watch, target in self._over(allocation):
            size, end = element_size(target.type), offset + len(write.content)
            first, last = max(offset, target.start), min(end, target.start + target.size)
            if first >= last or not watch.covers(is_write):
                continue
            start, stop = first - first % size, last + -last % size
            old, new = allocation.data[start:stop].copy(), allocation.data[start:stop].copy()
            if is_write:
                new[first - start : last - start] = write.content[first - offset : last - offset]
            offsets = np.arange(start, stop, size)
            columns = offsets, old.view(f"u{size}"), new.view(f"u{size}"), np.zeros_like(offsets)
            touches.append(Touch(watch, is_write, target.type, *columns, writer=write.writer))
        return touches

    def logged(self) -> list[Touch]:
        """Empties the log of the instruction that has just run."""
        execution, controls = self._execution, self._execution.controls
        if not controls.hit_count:
            return []
        from_python(read_new_values)(ctypes.addressof(controls))
        hits, controls.hit_count = execution.hits[: controls.hit_count], 0
        if execution.fault:
            return []  # a faulting access moves no data
        warp, position = WarpView(int(hits["warp"][0])), execution.pc_map.owner_of(int(hits["pc"][0]))
        groups, touches = hits["number"] * 2 + hits["is_write"], []
        for group in sorted(set(groups.tolist())):
            watch, rows = self._watches.get(group // 2), groups == group
            if watch and isinstance(watch.target, MemoryTarget):
                offsets, old, new, lanes = (
                    hits[key][rows] for key in ("offset", "old_bits", "new_bits", "lane")
                )
                touches.append(
                    Touch(watch, bool(group % 2), watch.target.type, offsets, old, new, lanes, warp, position)
                )
        return touches
