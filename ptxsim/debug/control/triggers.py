"""Runs on a little, and says what stops that led to."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain

from ptxsim.debug.compiled.probes import AnyOf
from ptxsim.debug.control.accesses import Touches
from ptxsim.debug.control.breakpoints import Breakpoints, Options
from ptxsim.debug.control.targets import Target
from ptxsim.debug.control.watchpoints import Watchpoints
from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.terms import Term
from ptxsim.debug.inspection.inspector import Inspector
from ptxsim.debug.pc_map import PcMap
from ptxsim.debug.running.execution import Execution, Phase, Trace
from ptxsim.debug.running.history import History
from ptxsim.debug.running.stops import Stop
from ptxsim.debug.running.threads import ThreadId, WarpId
from ptxsim.engine.machine import SLICE
from ptxsim.engine.state import Event
from ptxsim.report import Finding

_LOOK_AHEAD = 10 * SLICE


class Triggers:
    """Breakpoints and watchpoints share one series of numbers. Call `install` after changing either."""

    def __init__(
        self, execution: Execution, history: History, inspector: Inspector, numbers: Iterator[int]
    ) -> None:
        self._execution, self._history, self._inspector = execution, history, inspector
        self.breakpoints = Breakpoints(inspector, numbers)
        self.watchpoints = Watchpoints(execution, inspector, numbers)
        self._touches = Touches(execution)
        self._installed: dict[PcMap, dict[int, AnyOf]] = {}

    def __contains__(self, number: int) -> bool:
        return number in self.breakpoints.all or number in self.watchpoints.all

    def remove(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.breakpoints.all.pop(number, None)
            self.watchpoints.all.pop(number, None)

    def install(self) -> None:
        self._touches.install(watchpoint.watch for watchpoint in self.watchpoints.all.values())
        conditions: defaultdict[tuple[PcMap, int], list[Term]] = defaultdict(list)
        for place, condition in chain(self.breakpoints.conditions(), self._touches.conditions()):
            conditions[place].append(condition)
        for pc_map in self._execution.pc_maps.values():
            probes = {pc: AnyOf(tuple(terms)) for (owner, pc), terms in conditions.items() if owner is pc_map}
            if probes != self._installed.get(pc_map, {}):
                pc_map.kernel.set_probes(probes)
                self._installed[pc_map] = probes

    @contextmanager
    def only_watching(self, target: Target) -> Iterator[None]:
        kept = self.breakpoints.all, self.watchpoints.all
        self.breakpoints.all, self.watchpoints.all = {}, {}
        try:
            self.watchpoints.add(target, "write", Options(), number=0)
            self.install()
            yield
        finally:
            self.breakpoints.all, self.watchpoints.all = kept
            self.install()

    def forget_after(self, clock: int) -> None:
        for breakpoint in self.breakpoints.all.values():
            breakpoint.hits.forget_after(clock)
        for watchpoint in self.watchpoints.all.values():
            watchpoint.hits.forget_after(clock)

    def advance(self, instructions: int = SLICE, trace: Trace | None = None) -> tuple[Stop | None, bool]:
        """Returns a watchpoint's stop, and whether there may be new findings. It may end BETWEEN, too."""
        touches = self._touches.ahead() if self.watchpoints.all else []
        if touches and self._execution.machine:
            self._history.settle()
            touches, event = [*map(self._touches.completed, touches)], Event.ATTENTION
        else:
            event = self._history.advance(instructions, trace)
        touches += self._touches.logged()
        return self.watchpoints.stop_for(touches) if touches else None, event not in (
            Event.PROBE,
            Event.SLICE,
        )

    def breakpoint_stop(self, log: Callable[[str], None] | None, *, passing: bool = False) -> Stop | None:
        execution = self._execution
        if execution.now.phase != Phase.ARRIVED or not self.breakpoints.all:
            return None
        return self.breakpoints.stop_at(
            execution.pc_map, execution.running, execution.now.clock, log, passing=passing
        )

    def finding_stops(self) -> list[Stop]:
        findings = self._execution.take_findings()
        if self._execution.machine and any(finding.kind == "uninitialized" for finding in findings):
            with suppress(DebugError):  # with no memory to look ahead, they all stop
                findings = self._lasting(findings)
        return [*map(self._finding_stop, findings)]

    def _lasting(self, findings: list[Finding]) -> list[Finding]:
        """An undefined value that the launch goes on to overwrite was only a copy, so this looks ahead."""
        execution, history = self._execution, self._history
        with history.excursion(), history.disarmed():
            end = execution.now.clock + _LOOK_AHEAD
            while execution.machine and not execution.fault and execution.now.clock < end:
                execution.advance()
            lasting = {(finding.kind, finding.line) for finding in execution.report.findings}
        return [finding for finding in findings if (finding.kind, finding.line) in lasting]

    def _finding_stop(self, finding: Finding) -> Stop:
        machine = self._execution.machine
        description = self._inspector.listing.module.origins.describe(finding)
        if machine is None:
            return Stop("exception", description, line=finding.line, kind=finding.kind)
        thread = ThreadId.at(finding.block, finding.thread, machine.shape)
        position = self._inspector.listing.at_ptx_line(finding.line)
        # The lanes that ran with it are shown on the same line.
        warp, own = thread.warp.find(machine), 1 << thread.lane
        lanes = next((lanes for _, lanes in (warp.groups() if warp else ()) if lanes & own), own)
        return Stop("exception", description, thread, position, lanes, finding.line, kind=finding.kind)

    def fault_stop(self) -> Stop:
        machine, fault = self._execution.machine, self._execution.fault
        assert machine is not None and machine.culprit is not None and fault is not None
        warp, lane, pc = machine.culprit
        thread, pc_map = ThreadId(WarpId.of(warp), lane), self._execution.pc_map
        # At the limit, the thread has not begun the step at `pc`.
        position = pc_map.next_at(pc)[0] if fault.kind == "limit" else pc_map.owner_of(pc)
        description = self._inspector.listing.module.origins.describe(fault)
        return Stop("exception", description, thread, position, 1 << lane, fault.line, kind=fault.kind)
