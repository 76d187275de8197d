"""Breakpoints: where they are, and whether one that a probe has matched really stops."""

import re
from bisect import bisect_left
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import numpy as np

from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.binding import Binder, truth
from ptxsim.debug.expressions.evaluating import Evaluator
from ptxsim.debug.expressions.syntax import parse
from ptxsim.debug.expressions.terms import ALWAYS, OPERATORS, Term
from ptxsim.debug.inspection.inspector import Inspector
from ptxsim.debug.inspection.names import Names
from ptxsim.debug.inspection.scope import Scope
from ptxsim.debug.listing import Listing, Position
from ptxsim.debug.pc_map import PcMap
from ptxsim.debug.running.stops import Reason, Stop, View
from ptxsim.debug.running.threads import Activation, ThreadId, WarpId
from ptxsim.engine.codegen.special import CLOCKS
from ptxsim.engine.running.explain import numbers
from ptxsim.engine.state.views import WarpView, lanes_in

_HIT_CONDITION = re.compile(r"\s*(==?|!=|<=?|>=?|%|)\s*(\d{1,18})\s*")
_INTERPOLATION = re.compile(r"\{([^{}]*)\}")


class Options(NamedTuple):
    condition: str = ""
    hit_condition: str = ""
    log_message: str = ""

    def __str__(self) -> str:
        named = zip(("if", "hits", "log"), self, strict=True)
        return "".join(f" {keyword} {value}" for keyword, value in named if value)


class Placement(NamedTuple):
    label: str
    positions: dict[Position, int | None]  # and how deeply the line or function is inlined at each
    line: int  # in the file that was asked for, or else in the PTX
    reason: Reason = "breakpoint"
    view: View | None = None
    note: str = ""


def at_line(listing: Listing, file: str | None, line: int) -> Placement:
    """With no file, a line of the PTX."""
    view: View
    positions: dict[Position, int | None]
    if file is None or listing.is_ptx(file):
        position = listing.at_ptx_line(line)
        name, found, positions, view = listing.path.name, position.line, {position: None}, "ptx"
    elif files := listing.source_files(file):
        found, depths = listing.at_source_line(files, line)
        name, positions, view = listing.files[min(files)].name, {**depths}, "source"
    elif listing.files:
        raise DebugError(f"no code of this launch comes from {file}")
    else:
        raise DebugError(f"{listing.path.name} has no line information for {file}: compile with `-lineinfo`")
    note = f"line {line} has no instruction, so the breakpoint moved to line {found}" if found > line else ""
    return Placement(f"{name}:{found}", positions, found, "breakpoint", view, note)


def at_function(listing: Listing, name: str) -> Placement:
    positions = listing.at_function(name)
    return Placement(name, {**positions}, next(iter(positions)).line, "function breakpoint")


def at_address(listing: Listing, address: int) -> Placement:
    position = listing.at_address(address)
    if position is None:
        raise DebugError(f"no instruction starts at address {address:#x}")
    return Placement(f"{address:#x}", {position: None}, position.line, "instruction breakpoint")


class HitCounter:
    """Counts hits by their time, so that going back and forth counts none twice."""

    def __init__(self, condition: str) -> None:
        self.times: list[int] = []
        parsed = _HIT_CONDITION.fullmatch(condition or ">=1")
        if parsed is None or (parsed[1] == "%" and not int(parsed[2])):
            raise DebugError(f"`{condition}` is no hit count: write 5, >= 5, < 5 or % 5")
        self._operator, self._number = parsed[1] if parsed[1] not in ("", "=") else "==", int(parsed[2])

    def passes(self, clock: int) -> bool:
        earlier = bisect_left(self.times, clock)
        if self.times[earlier : earlier + 1] != [clock]:
            self.times.insert(earlier, clock)
        if self._operator == "%":
            return (earlier + 1) % self._number == 0
        return bool(OPERATORS[self._operator](earlier + 1, self._number))

    def forget_after(self, clock: int) -> None:
        del self.times[bisect_left(self.times, clock + 1) :]


def _interpolated(message: str, scope: Scope) -> str:
    def shown(match: re.Match[str]) -> str:
        try:
            return scope.show(scope.bind(match[1]), with_number=False)
        except DebugError as error:
            return f"<{error}>"

    return _INTERPOLATION.sub(shown, message)


class Breakpoint:
    def __init__(
        self, inspector: Inspector, locate: Callable[[Listing], Placement], options: Options
    ) -> None:
        self._inspector, self._locate, self.options = inspector, locate, options
        self.placement, self.hits = locate(inspector.listing), HitCounter(options.hit_condition)
        self.conditions: dict[tuple[PcMap, int], Term] = {}  # by pc
        errors: dict[int, DebugError] = {}  # by line of the PTX
        for pc_map, symbols in inspector.symbols.items():
            for position, depth in self.placement.positions.items():
                if (pc := pc_map.pc_of(position)) is not None:
                    names = Names(symbols, Activation(position, False, None, depth))
                    try:
                        self.conditions[pc_map, pc] = _bound(options, names)
                    except DebugError as error:
                        errors[position.line] = error
        # A source line may be inlined into functions that lack the names, or start before a variable does.
        first = errors[min(errors)] if errors else None
        if first and not self.conditions:
            raise first
        self.warning = f"not set at {numbers('line', sorted(errors))} of the PTX: {first}" if first else ""

    def __str__(self) -> str:
        return f"at {self.placement.label}{self.options}"

    def remade(self, inspector: Inspector) -> "Breakpoint":
        return Breakpoint(inspector, self._locate, self.options)

    def stop_for(self, warp: WarpView, log: Callable[[str], None] | None, *, passing: bool) -> Stop | None:
        """For the group that has just arrived. One that is `passing` stops only at a condition or a count."""
        execution, pc = self._inspector.execution, warp.record.suspended_pc
        condition, arrivals = self.conditions.get((execution.pc_map, pc)), warp.record.suspended
        lanes = lanes_in(arrivals & ~warp.record.retrying) if condition else []
        if condition and condition is not ALWAYS and lanes:
            holds = Evaluator(self._inspector.memory_of(warp), np.array(lanes)).holds(condition)
            lanes = [*compress(lanes, holds)]
        if not lanes or not self.hits.passes(execution.now.clock):
            return None
        position, placement = execution.pc_map.owner_of(pc), self.placement
        depth = placement.positions[position]
        if self.options.log_message and log:
            scope = self._inspector.scope_of(warp, lanes[0], Activation(position, False, None, depth))
            log(_interpolated(self.options.log_message, scope))
        if self.options.log_message or (passing and not any(self.options)):
            return None
        thread = ThreadId(WarpId.of(warp), lanes[0])
        return Stop(placement.reason, thread=thread, view=placement.view, inline_depth=depth)


def _bound(options: Options, names: Names) -> Term:
    for expression in _INTERPOLATION.findall(options.log_message):
        for name in parse(expression).names():
            names.look_up(name)
    if not options.condition:
        return ALWAYS
    node = parse(options.condition)
    # A fused run brings the clock up to date only at its end.
    if clocks := node.names() & {*CLOCKS}:
        raise DebugError(f"a breakpoint's condition cannot test `{min(clocks)}`")
    return truth(Binder(names.look_up).bind(node))
