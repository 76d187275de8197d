"""Breakpoints: where they are, and whether one that a probe has matched really stops."""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Mapping
from itertools import compress, islice, product
from pathlib import Path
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
from ptxsim.sources.programs import is_host_code

IN_HOST_CODE = "this is host code, and the simulator stops only in kernels"
_HIT_CONDITION = re.compile(r"\s*(==?|!=|<=?|>=?|%|)\s*(\d{1,18})\s*")
_INTERPOLATION = re.compile(r"\{([^{}]*)\}")


class Options(NamedTuple):
    condition: str = ""
    hit_condition: str = ""
    log_message: str = ""

    def __str__(self) -> str:
        named = zip(("if", "hits", "log"), self, strict=True)
        return "".join(f" {keyword} {value}" for keyword, value in named if value)


class Line(NamedTuple):
    file: str | int  # a number stands for that module's PTX
    line: int


Where = Line | str | int  # or a function's name, or an address


class Placement(NamedTuple):
    listing: Listing
    label: str
    positions: Mapping[Position, int | None]  # and how deeply the line or function is inlined at each
    line: int  # in the file that was asked for, or else in the PTX
    reason: Reason = "breakpoint"
    view: View | None = None


def _placed(listing: Listing, where: Where) -> Placement:
    if isinstance(where, str):
        starts = listing.at_function(where)
        return Placement(listing, where, starts, next(iter(starts)).line, "function breakpoint")
    if isinstance(where, int):
        if (start := listing.at_address(where)) is None:
            raise DebugError(f"no instruction starts at address {where:#x}")
        return Placement(listing, f"{where:#x}", {start: None}, start.line, "instruction breakpoint")
    file, line = where
    if file == listing.number or (isinstance(file, str) and listing.is_ptx(file)):
        start = listing.at_ptx_line(line)
        return Placement(listing, f"{listing.path.name}:{start.line}", {start: None}, start.line, view="ptx")
    if files := listing.source_files(str(file)):
        line, starts = listing.at_source_line(files, line)
        return Placement(listing, f"{listing.files[min(files)].name}:{line}", starts, line, view="source")
    if listing.files:
        raise DebugError(f"no code of this launch comes from {file}")
    raise DebugError(f"{listing.path.name} has no line information for {file}: compile with `-lineinfo`")


def _is_in_host_code(where: Where, inspector: Inspector) -> bool:
    if not (isinstance(where, Line) and isinstance(where.file, str)):
        return where == "main"
    host = inspector.execution.host
    assert host is not None
    named = [host.invocation.folder / word for word in (where.file, *host.invocation.words)]
    known = (file for listing in inspector.listings.values() for file in listing.files.values())
    files = (file for file in (*named, *known) if file.name == Path(where.file).name and os.path.isfile(file))  # noqa: PTH113
    return any(is_host_code(file, where.line) for file in islice(files, 1))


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
    """It is set if it has `conditions`. If not, `note` says why, and a live run may yet bring its code."""

    def __init__(self, inspector: Inspector, where: Where, options: Options) -> None:
        self._inspector, self._where, self.options = inspector, where, options
        self.hits = HitCounter(options.hit_condition)
        self.on_change: Callable[[], None] = lambda: None  # told when a new kernel binds it
        self.is_in_host_code = bool(inspector.execution.host) and _is_in_host_code(where, inspector)
        self._bind()

    def _bind(self) -> None:
        """To all the code that is known now."""
        self.placements: dict[Listing, Placement] = {}
        self.conditions: dict[tuple[PcMap, int], Term] = {}  # by pc
        self.note, self.complaint = "no kernel has been launched yet", ""
        errors: dict[int, DebugError] = {}  # by line of the PTX
        symbols_of = self._inspector.symbols.items()
        for listing in self._inspector.listings.values():
            try:
                placement = self.placements[listing] = _placed(listing, self._where)
            except DebugError as error:
                self.note = str(error)
                continue
            for (pc_map, symbols), (position, depth) in product(symbols_of, placement.positions.items()):
                if (pc := pc_map.pc_of(position)) is not None:
                    names = Names(symbols, Activation(position, False, None, depth))
                    try:
                        self.conditions[pc_map, pc] = _bound(self.options, names)
                    except DebugError as error:
                        errors[position.line] = error
        if errors:
            # A source line may be inlined into functions that lack the names, or start before a variable.
            partly = f"not set at {numbers('line', sorted(errors))} of the PTX: " if self.conditions else ""
            self.note = self.complaint = f"{partly}{errors[min(errors)]}"
        elif placed := self.placement:
            asked = self._where.line if isinstance(self._where, Line) else placed.line
            moved = f"line {asked} has no instruction, so the breakpoint moved to line {placed.line}"
            self.note = moved if placed.line > asked else ""
        elif self.is_in_host_code:
            self.note = IN_HOST_CODE
        elif self._inspector.execution.host and all(one.files for one in self._inspector.listings.values()):
            self.note = "it waits for a kernel that has this code"

    def bind_again(self) -> None:
        before = str(self), self.complaint
        self._bind()
        if (str(self), self.complaint) != before:
            self.on_change()

    @property
    def placement(self) -> Placement | None:
        return next(iter(self.placements.values()), None)

    @property
    def is_refused(self) -> bool:
        return not (self.conditions or self._inspector.execution.is_live)

    def __str__(self) -> str:
        asked = "{}:{}".format(*self._where) if isinstance(self._where, Line) else self._where
        state = "at" if self.conditions else "pending at"
        return f"{state} {self.placement.label if self.placement else asked}{self.options}"

    def remade(self, inspector: Inspector) -> "Breakpoint":
        if (again := Breakpoint(inspector, self._where, self.options)).is_refused:
            raise DebugError(again.note)
        return again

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
        position, placement = execution.pc_map.owner_of(pc), self.placements[self._inspector.listing]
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
