"""Watchpoints: whether an access really stops, and the words for it."""

from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from ptxsim.debug.compiled.controls import READS, WRITES
from ptxsim.debug.control.breakpoints import HitCounter, Options
from ptxsim.debug.control.targets import MemoryTarget, Target, found_again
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
from ptxsim.debug.running.stops import Stop
from ptxsim.debug.running.threads import Activation, Thread, ThreadId, WarpId
from ptxsim.engine.codegen.context import lane_type
from ptxsim.engine.state.views import WarpView
from ptxsim.isa import TYPE_BITS
from ptxsim.launch.files.contents import UNINITIALIZED

AccessType = Literal["read", "write", "readWrite"]
_KINDS = {"read": READS, "write": WRITES, "readWrite": READS | WRITES}
_ACCESS_WORDS = {"write": "writes", "read": "reads", "readWrite": "reads and writes"}


class WatchedAccess(NamedTuple):
    """What one instruction or host write did to one target: a row for each lane and element."""

    number: int  # of the watchpoint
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


def _described(target: Target, access: AccessType, options: Options) -> str:
    return f"on {_ACCESS_WORDS[access]} of {target}{options}"


class Watchpoint:
    """A condition that names a thread or block frees it from the one that owns the target."""

    def __init__(self, inspector: Inspector, target: Target, access: AccessType, options: Options) -> None:
        is_freed = options.condition and names_a_thread(options.condition)
        self.target = target._replace(owner=None) if is_freed else target
        self._inspector, self._access, self.options = inspector, access, options
        self.kinds, self.hits = _KINDS[access], HitCounter(options.hit_condition)
        self._condition_at = cache(self._bind)
        self.condition = self._bound_somewhere()  # for the parts that mean the same everywhere

    def __str__(self) -> str:
        return _described(self.target, self._access, self.options)

    def remade(self, inspector: Inspector) -> "Watchpoint | Waiting":
        return watch_again(inspector, self.target, self._access, self.options)

    def covers(self, is_write: bool) -> bool:
        return bool(self.kinds & (WRITES if is_write else READS))

    def _bound_somewhere(self) -> Term:
        """The condition's names must mean something where the focus is, or else in some function."""
        inspector, target, errors = self._inspector, self.target, []
        places = [(thread.pc_map, thread.position)] if (thread := inspector.focused) else []
        places += ((one, Position(f, 0)) for one in inspector.symbols for f in reversed(one.pcs))
        if isinstance(target, MemoryTarget):
            type = target.type
        else:
            pc_map = next(one for one in inspector.symbols if target.function in one.pcs)
            type = target.variable_type or target.register(inspector.symbols[pc_map], target.name, 0).type
        for place in places:
            try:
                return self._bind(*place, type)
            except DebugError as error:
                errors.append(error)
        raise errors[0]

    def _bind(self, pc_map: PcMap, position: Position | None, type: str) -> Term:
        names = Names(self._inspector.symbols[pc_map], position and Activation(position, True))

        def look_up(name: str) -> Bound:
            is_watched = name in ("old", "new")
            return Scalar(Watched(lane_type(type), name), type) if is_watched else names.look_up(name)

        text = self.options.condition
        return truth(Binder(look_up).bind(parse(text))) if text else ALWAYS

    def stop_for(self, access: WatchedAccess) -> Stop | None:
        execution, memory = self._inspector.execution, self._inspector.memory_of(access.warp)
        evaluator, note = Evaluator(memory, access.lanes, {"old": access.old, "new": access.new}), ""
        try:
            condition = self._condition_at(execution.pc_map, access.position, access.type)
            rows = np.flatnonzero(evaluator.holds(condition))
        except DebugError as error:
            if access.warp is None:
                return None  # the condition is about a thread, and the host is none
            rows, note = np.arange(len(access.lanes)), f"; its condition cannot be tested here: {error}"
        return self._stop(access, rows, note) if len(rows) and self.hits.passes(execution.now.clock) else None

    def _stop(self, access: WatchedAccess, rows: Values, note: str) -> Stop:
        inspector, execution, target = self._inspector, self._inspector.execution, self.target
        # Where lanes write one element, the last one's value stays.
        row = rows[access.offsets[rows] == access.offsets[rows[0]]][-1 if access.is_write else 0]
        lane, thread, who, name, line = int(access.lanes[row]), None, access.writer, target.name, None
        if access.warp and access.position and execution.machine:
            thread = ThreadId(WarpId.of(access.warp), lane)
            place = inspector.place_of(access.position, Thread.of(execution.pc_map, access.warp, lane))
            who = f"{thread.describe(execution.machine.shape)} at {place}"
        if isinstance(target, MemoryTarget):
            name, line = target.element_at(int(access.offsets[row])), inspector.declaration_line(target.base)
        old, new = (
            format_bits(int(bits[row]) % (1 << TYPE_BITS[access.type]), access.type, inspector.as_hex)
            for bits in (access.old, access.new)
        )
        old = UNINITIALIZED if access.uninitialized >> lane & 1 else old
        what = f"was {old}, now {new}: written" if access.is_write else f"is {old}: read"
        others = f" (1 of {len(rows)} accesses at once)" if len(rows) > 1 else ""
        lanes = sum({1 << lane for lane in access.lanes.tolist()})
        description, numbers = f"{name} {what} by {who}{others}{note}", (access.number,)
        source = execution.host.calling_line if execution.host and not thread else None
        return Stop(
            "data breakpoint", description, thread, access.position, lanes, line, numbers, source=source
        )


class Waiting(NamedTuple):
    """A watchpoint from before a restart, whose target the program has yet to bring."""

    target: Target
    access: AccessType
    options: Options
    hits: HitCounter

    def __str__(self) -> str:
        return f"pending {_described(self.target, self.access, self.options)}"

    def remade(self, inspector: Inspector) -> "Watchpoint | Waiting":
        try:
            return watch_again(inspector, self.target, self.access, self.options)
        except DebugError:
            return self


def watch_again(
    inspector: Inspector, target: Target, access: AccessType, options: Options
) -> Watchpoint | Waiting:
    """For a target that may be from before a restart."""
    if not inspector.symbols:
        return Waiting(target, access, options, HitCounter(options.hit_condition))
    return Watchpoint(inspector, found_again(target, inspector), access, options)
