"""Watchpoints. A kernel's accesses to memory come from a log that generated code keeps; those to registers from
probes; and the host's from the plan."""

import ctypes
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from ptxsim.debug.breakpoints import ALWAYS, HitCounter, Options
from ptxsim.debug.code import Code
from ptxsim.debug.compiled.controls import READS, WRITES, Extent, Range
from ptxsim.debug.compiled.watching import read_new_values
from ptxsim.debug.errors import DebugError
from ptxsim.debug.execution import Execution, Phase
from ptxsim.debug.expressions.binding import Binder, truth
from ptxsim.debug.expressions.evaluating import Evaluator, Values
from ptxsim.debug.expressions.syntax import parse
from ptxsim.debug.expressions.terms import Bound, InRegister, Scalar, Term, Watched, element_size
from ptxsim.debug.inspection import Inspector
from ptxsim.debug.listing import Position
from ptxsim.debug.names import Names, names_a_thread
from ptxsim.debug.stops import Stop
from ptxsim.debug.targets import MemoryTarget, RegisterTarget, Target
from ptxsim.debug.threads import Activation, ThreadId, WarpId
from ptxsim.debug.values import format_bits
from ptxsim.engine.context import lane_type
from ptxsim.engine.memory import Allocation, HostWrite
from ptxsim.engine.native.jit import from_python
from ptxsim.engine.native.lanes import U64
from ptxsim.engine.state import Space
from ptxsim.engine.views import WarpView, lanes_in

AccessType = Literal["read", "write", "readWrite"]
_KINDS = {"read": READS, "write": WRITES, "readWrite": READS | WRITES}


@dataclass(eq=False)
class Watchpoint:
    number: int
    target: Target
    access: AccessType
    options: Options
    hits: HitCounter
    bound: dict[tuple[Code, Position | None, str], Term | None] = field(default_factory=dict)


class Touch(NamedTuple):
    """What one instruction or host write did to one watchpoint's target: a row for each lane and element."""

    watchpoint: Watchpoint
    is_write: bool
    type: str
    offsets: Values
    old: Values
    new: Values
    lanes: Values
    warp: WarpView | None = None
    position: Position | None = None
    writer: str = ""  # if it is the host


class Watchpoints:
    def __init__(self, execution: Execution, inspector: Inspector, numbers: Iterator[int]) -> None:
        self._execution, self._inspector, self._numbers = execution, inspector, numbers
        self.all: dict[int, Watchpoint] = {}
        self.register_probes: dict[tuple[Code, int], list[tuple[Watchpoint, Term, bool]]] = {}
        self._records: dict[int, list[Any]] = {}  # keeps each region's alive
        execution.watcher.on_allocated = self._attach

    def add(
        self, target: Target, access: AccessType, options: Options, number: int | None = None
    ) -> Watchpoint:
        """A condition that names a thread or block frees the watchpoint from the one that owns the target."""
        if options.condition.strip():
            self._check_condition(target, options.condition)
            target = target._replace(owner=None) if names_a_thread(options.condition) else target
        hits = HitCounter(options.hit_condition)
        watchpoint = Watchpoint(
            next(self._numbers) if number is None else number, target, access, options, hits
        )
        self.all[watchpoint.number] = watchpoint
        return watchpoint

    def _check_condition(self, target: Target, condition: str) -> None:
        """It must mean something in some function."""
        errors = []
        type = target.type if isinstance(target, MemoryTarget) else target.register.type
        for code in self._execution.codes.values():
            for function in reversed(code.pcs):
                try:
                    self._bind(condition, code, Position(function, 0), type)
                except DebugError as error:
                    errors.append(error)
                else:
                    return
        raise errors[0]

    def _bind(self, condition: str, code: Code, position: Position | None, type: str) -> Term:
        names = Names(self._inspector.symbols[code], position and Activation(position, True))

        def look_up(name: str) -> Bound:
            is_watched = name in ("old", "new")
            return Scalar(Watched(lane_type(type), name), type) if is_watched else names.look_up(name)

        return truth(Binder(look_up).bind(parse(condition)))

    # Telling generated code

    def install(self) -> None:
        self.register_probes = {}
        for watchpoint in self.all.values():
            if isinstance(watchpoint.target, RegisterTarget):
                for code in self._execution.codes.values():
                    self._probe_register(watchpoint, watchpoint.target, code)
        self._execution.refresh_watches()

    def conditions(self) -> Iterable[tuple[tuple[Code, int], Term]]:
        return ((place, term) for place, probes in self.register_probes.items() for _, term, _ in probes)

    def _probe_register(self, watchpoint: Watchpoint, target: RegisterTarget, code: Code) -> None:
        if target.function not in code.pcs:
            return
        homes, tests = code.kernel.layout.frames[target.function].registers, ["true"]
        if target.owner:
            (block, warp), lane = target.owner
            tests = [f"%ctaid.{axis} == {at}" for axis, at in zip("xyz", block, strict=True)]
            tests += [f"%warpid == {warp}", f"%laneid == {lane}"]
        uses = code.uses(target.function).of[target.register]
        wanted = {
            use.number: use.is_write for use in uses if _KINDS[watchpoint.access] & (READS << use.is_write)
        }
        names = Names(self._inspector.symbols[code])
        for number, is_write in wanted.items():
            instruction, guard = target.function.body.instructions[number], []
            if instruction.guard and (is_write or instruction.guard is not target.register):
                guard = ["!guard" if instruction.guard_negated else "guard"]

            def look_up(name: str, home: Any = homes.get(instruction.guard)) -> Bound:  # type: ignore[arg-type]
                return (
                    Scalar(InRegister(lane_type("pred"), home), "pred")
                    if name == "guard"
                    else names.look_up(name)
                )

            condition = truth(Binder(look_up).bind(parse(" && ".join(tests + guard))))
            probes = self.register_probes.setdefault((code, code.pcs[target.function][number]), [])
            probes.append((watchpoint, condition, is_write))

    def _over(self, allocation: Allocation) -> Iterator[tuple[Watchpoint, MemoryTarget]]:
        for watchpoint in self.all.values():
            target = watchpoint.target
            if isinstance(target, MemoryTarget) and target.is_in(allocation, self._execution.code.kernel):
                yield watchpoint, target

    def _attach(self, allocation: Allocation) -> None:
        extent, ranges = Extent.new(), []
        extent.starts[:] = U64.max, U64.max
        for watchpoint, target in self._over(allocation):
            watched = Range.new(next=extent.first, start=target.start, end=target.start + target.size)
            watched.element, watched.number = element_size(target.type), watchpoint.number
            watched.kinds = _KINDS[watchpoint.access]
            if target.owner:
                watched.has_block, watched.block[:] = True, target.owner.warp.block
                watched.has_thread, watched.thread = target.space == Space.LOCAL, target.owner.number
            # An atomic counts as a write here, and also reads.
            for writes in (1,) if watchpoint.access == "write" else (0, 1):
                extent.starts[writes] = min(extent.starts[writes], watched.start)
                extent.ends[writes] = max(extent.ends[writes], watched.end)
            extent.first = ctypes.addressof(watched)
            ranges.append(watched)
        allocation.region.debugger = ctypes.addressof(extent) if ranges else 0
        self._records[allocation.generic_address] = [extent, *ranges]

    # Finding what was touched

    def ahead(self) -> list[Touch]:
        """What the next host write, or the instruction that has been arrived at, is about to touch."""
        execution = self._execution
        if not self.all:
            return []
        if isinstance(action := execution.next_action, HostWrite):
            touches = self._by_host(action, action.allocation, action.offset, is_write=True)
            return touches + (self._by_host(action, *action.source, is_write=False) if action.source else [])
        if execution.now.phase != Phase.ARRIVED or not self.register_probes:
            return []
        code, warp, touches = execution.code, execution.running, []
        pc = warp.record.suspended_pc
        for watchpoint, condition, is_write in self.register_probes.get((code, pc), ()):
            assert isinstance(watchpoint.target, RegisterTarget)
            lanes, position = np.array(lanes_in(warp.record.suspended)), code.owner_of(pc)
            lanes = lanes[Evaluator(self._inspector.memory_of(warp), lanes).holds(condition)]
            type = code.uses(position.function).type_before(
                watchpoint.target.register, position.number + is_write
            )
            old = self._register_bits(watchpoint.target, warp, lanes)
            touches.append(Touch(watchpoint, is_write, type, lanes, old, old, lanes, warp, position))
        return [touch for touch in touches if len(touch.lanes)]

    def _register_bits(self, target: RegisterTarget, warp: WarpView, lanes: Values) -> Values:
        home = self._execution.code.kernel.layout.frames[target.function].registers[target.register]
        return np.array([warp.get(home, lane) for lane in lanes.tolist()], np.uint64)

    def _by_host(
        self, write: HostWrite, allocation: Allocation, offset: int, *, is_write: bool
    ) -> list[Touch]:
        assert allocation.data is not None
        touches = []
        for watchpoint, target in self._over(allocation):
            size, end = element_size(target.type), offset + len(write.content)
            first, last = max(offset, target.start), min(end, target.start + target.size)
            if first >= last or not _KINDS[watchpoint.access] & READS << is_write:
                continue
            start, stop = first - first % size, last + -last % size
            old, new = allocation.data[start:stop].copy(), allocation.data[start:stop].copy()
            if is_write:
                new[first - start : last - start] = write.content[first - offset : last - offset]
            offsets, values = np.arange(start, stop, size), (one.view(f"u{size}") for one in (old, new))
            touch = Touch(watchpoint, is_write, target.type, offsets, *values, np.zeros_like(offsets))  # type: ignore[call-arg]
            touches.append(touch._replace(writer=write.writer))
        return touches

    def completed(self, touch: Touch) -> Touch:
        """With a register's new values, once the instruction has run. Lanes that had to wait are left out."""
        if not (touch.warp and isinstance(target := touch.watchpoint.target, RegisterTarget)):
            return touch
        if self._execution.machine is None or self._execution.fault:
            return touch._replace(lanes=touch.lanes[:0])
        done = touch.warp.record.retrying >> touch.lanes & 1 == 0
        lanes, old = touch.lanes[done], touch.old[done]
        new = self._register_bits(target, touch.warp, lanes) if touch.is_write else old
        return touch._replace(lanes=lanes, offsets=lanes, old=old, new=new)

    def logged(self) -> list[Touch]:
        """Empties the log of the instruction that has just run."""
        execution, controls = self._execution, self._execution.controls
        if not controls.hit_count:
            return []
        from_python(read_new_values)(ctypes.addressof(controls))
        hits, controls.hit_count = execution.hits[: controls.hit_count].copy(), 0
        if execution.fault:
            return []  # a faulting access moves no data
        warp, position = WarpView(int(hits["warp"][0])), execution.code.owner_of(int(hits["pc"][0]))
        groups, touches = hits["number"] * 2 + hits["is_write"], []
        for group in sorted(set(groups.tolist())):
            watchpoint, rows = self.all.get(group // 2), hits[groups == group]
            if watchpoint and isinstance(watchpoint.target, MemoryTarget):
                columns = rows["offset"], rows["old_bits"], rows["new_bits"], rows["lane"]
                touches.append(
                    Touch(watchpoint, bool(group % 2), watchpoint.target.type, *columns, warp, position)
                )
        return touches

    # Deciding

    def stop_for(self, touches: list[Touch]) -> Stop | None:
        stops = [stop for touch in touches if len(touch.lanes) and (stop := self._stop_for(touch))]
        if not stops:
            return None
        description = "; ".join(dict.fromkeys(stop.description for stop in stops))
        return replace(stops[0], description=description, breakpoints=tuple(s.breakpoints[0] for s in stops))

    def _condition(self, touch: Touch) -> Term | None:
        """None where its names mean nothing."""
        watchpoint, key = touch.watchpoint, (self._execution.code, touch.position, touch.type)
        if not watchpoint.options.condition.strip():
            return ALWAYS
        if key not in watchpoint.bound:
            try:
                watchpoint.bound[key] = self._bind(watchpoint.options.condition, *key)
            except DebugError:
                watchpoint.bound[key] = None
        return watchpoint.bound[key]

    def _stop_for(self, touch: Touch) -> Stop | None:
        condition, memory = self._condition(touch), self._inspector.memory_of(touch.warp)
        evaluator = Evaluator(memory, touch.lanes, {"old": touch.old, "new": touch.new})
        try:
            rows = np.flatnonzero(evaluator.holds(condition)) if condition else ()
        except DebugError:  # it asks about a thread, and the host has none
            return None
        if not len(rows) or not touch.watchpoint.hits.passes(self._execution.now.clock):
            return None
        # Where lanes write one element, the last one's value stays.
        row = rows[touch.offsets[rows] == touch.offsets[rows[0]]][-1 if touch.is_write else 0]
        target, machine = touch.watchpoint.target, self._execution.machine
        thread = touch.warp and ThreadId(WarpId.of(touch.warp), int(touch.lanes[row]))
        who = touch.writer
        if thread and machine and touch.position:
            who = f"{thread.describe(machine.shape)} at {self._inspector.place_of(touch.position)}"
        is_memory = isinstance(target, MemoryTarget)
        name = (
            target.element_at(int(touch.offsets[row]))
            if isinstance(target, MemoryTarget)
            else target.register.name
        )
        old, new = (
            format_bits(int(bits[row]), touch.type, self._inspector.as_hex) for bits in (touch.old, touch.new)
        )
        text = (
            f"{name} was {old}, now {new}: written by {who}"
            if touch.is_write
            else f"{name} is {old}: read by {who}"
        )
        if len(rows) > 1:
            text += f" (and {len(rows) - 1} more {'accesses' if len(rows) > 2 else 'access'} at once)"
        lanes = int(np.bitwise_or.reduce(1 << touch.lanes.astype(np.uint64)))
        line = self._inspector.declaration_line(target.base) if is_memory else None  # type: ignore[union-attr]
        return Stop("data breakpoint", text, thread, touch.position, lanes, line, (touch.watchpoint.number,))
