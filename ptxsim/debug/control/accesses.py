"""Finds out what an instruction or the host did to watched targets.

A kernel's accesses to memory come from a log that generated code keeps, those to registers from probes,
and the host's from the plan.
"""

import ctypes
from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ptxsim.debug.compiled.conditions import sieve
from ptxsim.debug.compiled.controls import READS, Extent, WatchedRange
from ptxsim.debug.compiled.watching import read_new_values
from ptxsim.debug.control.targets import MemoryTarget, RegisterTarget
from ptxsim.debug.control.watchpoints import WatchedAccess, Watchpoint
from ptxsim.debug.expressions.evaluating import Evaluator, Values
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
from ptxsim.debug.inspection.inspector import Inspector
from ptxsim.debug.inspection.locations import RegisterAccess
from ptxsim.debug.listing import Position
from ptxsim.debug.pc_map import PcMap
from ptxsim.debug.running.execution import Phase
from ptxsim.debug.running.threads import ThreadId
from ptxsim.engine.codegen.special import CLOCKS
from ptxsim.engine.native.jit import from_python, jit
from ptxsim.engine.native.lanes import PRED, U32, U64
from ptxsim.engine.state.memory import Allocation, HostWrite
from ptxsim.engine.state.records import ALL_LANES, Space
from ptxsim.engine.state.steps import Reg
from ptxsim.engine.state.views import WarpView, lanes_in
from ptxsim.launch.running import Action


class _Probe(NamedTuple):
    """Stands in front of an instruction that reads or writes a watched register."""

    number: int  # of the watchpoint
    target: RegisterTarget
    access: RegisterAccess
    condition: Term


def _is_known_beforehand(term: Term) -> bool:
    """Whether generated code can work it out at any access, before that has had its effect."""
    is_clock = isinstance(term, Special) and term.name in CLOCKS
    return not (is_clock or isinstance(term, InRegister | InMemory))


def _bits(warp: WarpView, home: Reg, lanes: Values) -> Values:
    return np.array([warp.get(home, lane) for lane in lanes.tolist()], np.uint64)


def _is_thread(thread: ThreadId | None) -> Term:
    if thread is None:
        return ALWAYS
    names = "%ctaid.x", "%ctaid.y", "%ctaid.z", "%warpid", "%laneid"
    condition: Term = ALWAYS
    for name, value in zip(names, (*thread.warp.block, thread.warp.number, thread.lane), strict=True):
        condition = Binary(PRED, "&", condition, Binary(PRED, "==", Special(U32, name), Constant(U32, value)))
    return condition


class AccessFinder:
    def __init__(self, inspector: Inspector) -> None:
        self._inspector, self._execution = inspector, inspector.execution
        self._watchpoints: Mapping[int, Watchpoint] = {}
        self.probes: dict[tuple[PcMap, int], list[_Probe]] = {}
        self._records: dict[int, list[Any]] = {}  # generated code points at these, so they must stay alive
        self._execution.watcher.on_reached = self._attach

    def install(self, watchpoints: Mapping[int, Watchpoint]) -> None:
        self._watchpoints, self.probes = watchpoints, {}
        for (number, watchpoint), symbols in product(watchpoints.items(), self._inspector.symbols.values()):
            target = watchpoint.target
            if isinstance(target, RegisterTarget) and target.function in symbols.pc_map.pcs:
                self._add_probes(number, target, symbols.pc_map)
        self._execution.refresh_watches()

    def of_host(self, write: Action | None) -> list[WatchedAccess]:
        """Ask before it is applied."""
        if not (self._watchpoints and isinstance(write, HostWrite)):
            return []
        reads = self._by_host(write, *write.source, is_write=False) if write.source else []
        return self._by_host(write, write.allocation, write.offset, is_write=True) + reads

    # Registers

    def _add_probes(self, number: int, target: RegisterTarget, pc_map: PcMap) -> None:
        watchpoint, homes = self._watchpoints[number], pc_map.kernel.layout.frames[target.function].registers
        known = weakened(
            watchpoint.condition, lambda t: _is_known_beforehand(t) and not isinstance(t, Watched)
        )
        threads = Binary(PRED, "&", _is_thread(target.owner), known)
        # An instruction that both reads and writes counts as its write, which comes last.
        accesses = {one.number: one for one in target.accesses if watchpoint.covers(one.is_write)}
        for at, access in accesses.items():
            instruction, condition = target.function.body.instructions[at], threads
            if instruction.guard and (access.is_write or instruction.guard.name != access.before):
                guard = InRegister(PRED, homes[instruction.guard])
                holds = Binary(PRED, "^", guard, Constant(PRED, instruction.guard_negated))
                condition = Binary(PRED, "&", condition, holds)
            place = pc_map, pc_map.pcs[target.function][at]
            self.probes.setdefault(place, []).append(_Probe(number, target, access, condition))

    def at_probes(self) -> list[Callable[[], WatchedAccess]]:
        """For the instruction that has been arrived at. Call each once it has run."""
        execution = self._execution
        if not self.probes or execution.now.phase != Phase.ARRIVED:
            return []
        warp = execution.running
        lanes, memory = np.array(lanes_in(warp.record.suspended)), self._inspector.memory_of(warp)
        probes = self.probes.get((execution.pc_map, warp.record.suspended_pc), ())
        matches = ((probe, lanes[Evaluator(memory, lanes).holds(probe.condition)]) for probe in probes)
        return [self._begin(probe, warp, lanes) for probe, lanes in matches if len(lanes)]

    def _begin(self, probe: _Probe, warp: WarpView, lanes: Values) -> Callable[[], WatchedAccess]:
        execution, target, (at, is_write, before, after) = self._execution, probe.target, probe.access
        pc_map, function = execution.pc_map, target.function
        homes, symbols = pc_map.kernel.layout.frames[function].registers, self._inspector.symbols[pc_map]
        first, last = (target.register(symbols, name, at) for name in (before or after, after))
        type = target.variable_type or pc_map.uses(function).type_at(last, at, is_write)
        unset = self._inspector.memory_of(warp).uninitialized_lanes(homes[first]) if before else ALL_LANES
        olds = _bits(warp, homes[first], lanes)

        def finish() -> WatchedAccess:
            # Lanes that had to wait have not run it.
            done = (warp.record.retrying >> lanes & 1 == 0) & bool(execution.machine and not execution.fault)
            ran, old = lanes[done], olds[done]
            new, position = _bits(warp, homes[last], ran) if is_write else old, Position(function, at)
            return WatchedAccess(probe.number, is_write, type, ran, old, new, ran, warp, position, "", unset)

        return finish

    # Memory

    def _over(self, allocation: Allocation) -> Iterator[tuple[int, Watchpoint, MemoryTarget]]:
        for number, watch in self._watchpoints.items():
            target = watch.target
            if isinstance(target, MemoryTarget) and target.is_in(allocation, self._execution.pc_map.kernel):
                yield number, watch, target

    def _attach(self, allocation: Allocation) -> None:
        extent, ranges = Extent.new(), []
        extent.starts[:] = U64.max, U64.max
        for number, watch, target in self._over(allocation):
            watched = WatchedRange.new(next=extent.first, start=target.start, end=target.start + target.size)
            watched.element, watched.number, watched.kinds = element_size(target.type), number, watch.kinds
            if (known := weakened(watch.condition, _is_known_beforehand)) is not ALWAYS:
                (watched.sieve,) = jit().addresses([sieve(known)])
                ages = (term.age for term in parts_of(known) if isinstance(term, Watched))
                watched.sieve_needs_new = "new" in ages
            if target.owner:
                watched.has_block, watched.block[:] = True, target.owner.warp.block
                watched.has_thread, watched.thread = target.space == Space.LOCAL, target.owner.number
            # An atomic is tested as a write, though it also reads.
            for writes in (0, 1) if watch.kinds & READS else (1,):
                extent.starts[writes] = min(extent.starts[writes], watched.start)
                extent.ends[writes] = max(extent.ends[writes], watched.end)
            extent.first = ctypes.addressof(watched)
            ranges.append(watched)
        allocation.region.attached[Extent.slot] = ctypes.addressof(extent) if ranges else 0
        self._records[allocation.generic_address] = [extent, *ranges]

    def _by_host(
        self, write: HostWrite, allocation: Allocation, offset: int, is_write: bool
    ) -> list[WatchedAccess]:
        assert allocation.data is not None
        accesses = []
        for number, watch, target in self._over(allocation):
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
            accesses.append(WatchedAccess(number, is_write, target.type, *columns, writer=write.writer))
        return accesses

    def logged(self) -> list[WatchedAccess]:
        """Empties the log of the instruction that has just run."""
        execution, controls = self._execution, self._execution.controls
        if not controls.hit_count:
            return []
        from_python(read_new_values)(ctypes.addressof(controls))
        hits, controls.hit_count = execution.hits[: controls.hit_count], 0
        if execution.fault:
            return []  # a faulting access moves no data
        warp, position = WarpView(int(hits["warp"][0])), execution.pc_map.owner_of(int(hits["pc"][0]))
        accesses = []
        for number, is_write in sorted(set(hits[["number", "is_write"]].tolist())):
            rows = hits[(hits["number"] == number) & (hits["is_write"] == is_write)]
            columns = rows["offset"], rows["old_bits"], rows["new_bits"], rows["lane"]
            watchpoint = self._watchpoints.get(number)
            if watchpoint and isinstance(target := watchpoint.target, MemoryTarget):
                accesses.append(WatchedAccess(number, bool(is_write), target.type, *columns, warp, position))
        return accesses
