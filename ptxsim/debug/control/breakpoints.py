"""Breakpoints: where they are, and whether one that a probe has matched really stops."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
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
from ptxsim.engine.views import WarpView, lanes_in

_HIT_CONDITION = re.compile(r"\s*(==?|!=|<=?|>=?|%|)\s*(\d{1,18})\s*")
_INTERPOLATION = re.compile(r"\{([^{}]*)\}")


class Options(NamedTuple):
    condition: str = ""
    hit_condition: str = ""
    log_message: str = ""


class Place(NamedTuple):
    label: str
    positions: dict[Position, int | None]  # and how deeply the line or function is inlined at each
    line: int  # in the file that was asked for, or else in the PTX
    reason: Reason = "breakpoint"
    view: View | None = None
    note: str = ""


def at_line(listing: Listing, file: str | None, line: int) -> Place:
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
    return Place(f"{name}:{found}", positions, found, "breakpoint", view, note)


def at_function(listing: Listing, name: str) -> Place:
    positions = listing.at_function(name)
    return Place(name, {**positions}, next(iter(positions)).line, "function breakpoint")


def at_address(listing: Listing, address: int) -> Place:
    position = listing.at_address(address)
    if position is None:
        raise DebugError(f"no instruction starts at address {address:#x}")
    return Place(f"{address:#x}", {position: None}, position.line, "instruction breakpoint")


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


@dataclass(eq=False)
class Breakpoint:
    number: int
    place: Place
    options: Options
    hits: HitCounter
    conditions: dict[tuple[PcMap, int], Term] = field(default_factory=dict)  # by pc


def _interpolated(message: str, scope: Scope) -> str:
    def shown(match: re.Match[str]) -> str:
        try:
            return scope.show(scope.bind(match[1]), with_number=False)
        except DebugError as error:
            return f"<{error}>"

    return _INTERPOLATION.sub(shown, message)


class Breakpoints:
    def __init__(self, inspector: Inspector, numbers: Iterator[int]) -> None:
        self._inspector, self._numbers = inspector, numbers
        self.all: dict[int, Breakpoint] = {}

    def add(self, place: Place, options: Options, number: int | None = None) -> Breakpoint:
        hits, conditions, errors = HitCounter(options.hit_condition), {}, []
        for pc_map, symbols in self._inspector.symbols.items():
            for position, depth in place.positions.items():
                if (pc := pc_map.pc_of(position)) is not None:
                    names = Names(symbols, Activation(position, False, None, depth))
                    try:
                        conditions[pc_map, pc] = _bound(options, names)
                    except DebugError as error:
                        errors.append(error)
        # A source line may be inlined into functions that lack the registers named.
        if not conditions:
            raise errors[0]
        breakpoint = Breakpoint(number or next(self._numbers), place, options, hits, conditions)
        self.all[breakpoint.number] = breakpoint
        return breakpoint

    def conditions(self) -> Iterable[tuple[tuple[PcMap, int], Term]]:
        return (item for breakpoint in self.all.values() for item in breakpoint.conditions.items())

    def stop_at(
        self, pc_map: PcMap, warp: WarpView, clock: int, log: Callable[[str], None] | None, *, passing: bool
    ) -> Stop | None:
        """For the group that has just arrived. One that is `passing` stops only at a condition or a count."""
        record = warp.record
        pc, arrivals = record.suspended_pc, record.suspended & ~record.retrying
        fired: list[tuple[Breakpoint, int]] = []
        for breakpoint in self.all.values():
            condition, options = breakpoint.conditions.get((pc_map, pc)), breakpoint.options
            if condition is None or not (lanes := self._lanes_where(condition, warp, arrivals)):
                continue
            if not breakpoint.hits.passes(clock):
                continue
            if not options.log_message:
                fired += [(breakpoint, lanes[0])] if any(options) or not passing else []
            elif log:
                position = pc_map.owner_of(pc)
                activation = Activation(position, False, None, breakpoint.place.positions[position])
                scope = self._inspector.scope_of(warp, lanes[0], activation)
                log(_interpolated(options.log_message, scope))
        if not fired:
            return None
        first, lane = fired[0]
        return Stop(
            first.place.reason,
            f"breakpoint {first.number}",
            ThreadId(WarpId.of(warp), lane),
            breakpoints=tuple(breakpoint.number for breakpoint, _ in fired),
            view=first.place.view,
            inline_depth=first.place.positions[pc_map.owner_of(pc)],
        )

    def _lanes_where(self, condition: Term, warp: WarpView, mask: int) -> list[int]:
        if condition is ALWAYS or not mask:
            return lanes_in(mask & -mask)
        lanes = np.array(lanes_in(mask))
        return [*lanes[Evaluator(self._inspector.memory_of(warp), lanes).holds(condition)].tolist()]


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
