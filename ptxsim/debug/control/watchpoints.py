"""Watchpoints: whether an access really stops, and the words for it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ptxsim.debug.compiled.controls import READS, WRITES
from ptxsim.debug.control.accesses import Touch, Watch
from ptxsim.debug.control.breakpoints import HitCounter, Options
from ptxsim.debug.control.targets import MemoryTarget, Target
from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.binding import Binder, truth
from ptxsim.debug.expressions.evaluating import Evaluator, Values
from ptxsim.debug.expressions.syntax import parse
from ptxsim.debug.expressions.terms import ALWAYS, Bound, Scalar, Term, Watched
from ptxsim.debug.inspection.formatting import format_bits
from ptxsim.debug.inspection.inspector import Inspector
from ptxsim.debug.inspection.names import Names, names_a_thread
from ptxsim.debug.listing import Position
from ptxsim.debug.pc_map import PcMap
from ptxsim.debug.running.execution import Execution
from ptxsim.debug.running.stops import Stop
from ptxsim.debug.running.threads import Activation, Thread, ThreadId, WarpId
from ptxsim.engine.codegen.context import lane_type
from ptxsim.launch.files.contents import UNINITIALIZED

AccessType = Literal["read", "write", "readWrite"]
_KINDS = {"read": READS, "write": WRITES, "readWrite": READS | WRITES}


@dataclass(eq=False)
class Watchpoint:
    number: int
    target: Target
    access: AccessType
    options: Options
    hits: HitCounter
    watch: Watch
    # For each place that it has been tripped at. None where the names mean nothing.
    conditions: dict[tuple[PcMap, Position | None, str], Term | None] = field(default_factory=dict)


class Watchpoints:
    def __init__(self, execution: Execution, inspector: Inspector, numbers: Iterator[int]) -> None:
        self._execution, self._inspector, self._numbers = execution, inspector, numbers
        self.all: dict[int, Watchpoint] = {}

    def add(
        self, target: Target, access: AccessType, options: Options, number: int | None = None
    ) -> Watchpoint:
        """A condition that names a thread or block frees the watchpoint from the one that owns the target."""
        condition = self._bound_somewhere(target, options.condition) if options.condition else ALWAYS
        if options.condition and names_a_thread(options.condition):
            target = target._replace(owner=None)
        hits = HitCounter(options.hit_condition)
        number = next(self._numbers) if number is None else number
        watch = Watch(number, target, _KINDS[access], condition)
        self.all[number] = Watchpoint(number, target, access, options, hits, watch)
        return self.all[number]

    def _bound_somewhere(self, target: Target, condition: str) -> Term:
        type, errors = target.type if isinstance(target, MemoryTarget) else target.register.type, []
        places = [
            (pc_map, Position(f, 0))
            for pc_map in self._execution.pc_maps.values()
            for f in reversed(pc_map.pcs)
        ]
        if thread := self._inspector.thread(self._inspector.focus):
            places.insert(0, (thread.pc_map, thread.position))
        for pc_map, position in places:
            try:
                return self._bind(condition, pc_map, position, type)
            except DebugError as error:
                errors.append(error)
        raise errors[0]

    def _bind(self, condition: str, pc_map: PcMap, position: Position | None, type: str) -> Term:
        names = Names(self._inspector.symbols[pc_map], position and Activation(position, True))

        def look_up(name: str) -> Bound:
            is_watched = name in ("old", "new")
            return Scalar(Watched(lane_type(type), name), type) if is_watched else names.look_up(name)

        return truth(Binder(look_up).bind(parse(condition)))

    def stop_for(self, touches: list[Touch]) -> Stop | None:
        stops, clock = [], self._execution.now.clock
        for touch in touches:
            watchpoint = self.all.get(touch.watch.number)
            if (
                watchpoint
                and len(rows := self._matching_rows(watchpoint, touch))
                and watchpoint.hits.passes(clock)
            ):
                stops.append(self._stop(touch, rows))
        if not stops:
            return None
        description = "; ".join(dict.fromkeys(stop.description for stop in stops))
        numbers = dict.fromkeys(stop.breakpoints[0] for stop in stops)
        return replace(stops[0], description=description, breakpoints=(*numbers,))

    def _matching_rows(self, watchpoint: Watchpoint, touch: Touch) -> Values:
        text, place = watchpoint.options.condition, (self._execution.pc_map, touch.position, touch.type)
        if place not in watchpoint.conditions:
            try:
                watchpoint.conditions[place] = self._bind(text, *place) if text else ALWAYS
            except DebugError:
                watchpoint.conditions[place] = None
        condition, memory = watchpoint.conditions[place], self._inspector.memory_of(touch.warp)
        if condition is None or not len(touch.lanes):
            return touch.lanes[:0]
        try:
            return np.flatnonzero(
                Evaluator(memory, touch.lanes, {"old": touch.old, "new": touch.new}).holds(condition)
            )
        except DebugError:  # it asks about a thread, and the host has none
            return touch.lanes[:0]

    def _stop(self, touch: Touch, rows: Values) -> Stop:
        inspector, machine, target = self._inspector, self._execution.machine, touch.watch.target
        # Where lanes write one element, the last one's value stays.
        row = rows[touch.offsets[rows] == touch.offsets[rows[0]]][-1 if touch.is_write else 0]
        thread, who, line = None, touch.writer, None
        if touch.warp and touch.position and machine:
            thread = ThreadId(WarpId.of(touch.warp), int(touch.lanes[row]))
            place = inspector.place_of(
                touch.position, Thread.of(self._execution.pc_map, touch.warp, thread.lane)
            )
            who = f"{thread.describe(machine.shape)} at {place}"
        if isinstance(target, MemoryTarget):
            name, line = target.element_at(int(touch.offsets[row])), inspector.declaration_line(target.base)
        else:
            name = target.register.name
        old, new = (
            format_bits(int(bits[row]), touch.type, inspector.as_hex) for bits in (touch.old, touch.new)
        )
        old = UNINITIALIZED if touch.uninitialized >> int(touch.lanes[row]) & 1 else old
        what = f"was {old}, now {new}: written" if touch.is_write else f"is {old}: read"
        others = f" (1 of {len(rows)} accesses at once)" * (len(rows) > 1)
        lanes = int(np.bitwise_or.reduce(1 << touch.lanes.astype(np.uint64)))
        description = f"{name} {what} by {who}{others}"
        return Stop(
            "data breakpoint", description, thread, touch.position, lanes, line, (touch.watch.number,)
        )
