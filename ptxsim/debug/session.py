"""One debugged run of a launch file. Each motion returns the stop that it came to."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from typing import Literal, NamedTuple

from ptxsim.debug.breakpoints import Options
from ptxsim.debug.code import lines_of
from ptxsim.debug.compiled.watching import Watcher
from ptxsim.debug.editing import assign
from ptxsim.debug.errors import DebugError
from ptxsim.debug.execution import NEXT_INSTRUCTION, Execution, Moment, Phase, Trace
from ptxsim.debug.expressions.terms import Bound
from ptxsim.debug.history import DEFAULT_BUDGET, History
from ptxsim.debug.inspection import Inspector
from ptxsim.debug.listing import Listing
from ptxsim.debug.scope import Scope
from ptxsim.debug.stepping import Step, Stride, first_thread, line_starts
from ptxsim.debug.stops import Reason, Stop, View
from ptxsim.debug.targets import Target
from ptxsim.debug.threads import ThreadId
from ptxsim.debug.triggers import Triggers
from ptxsim.engine import checks
from ptxsim.engine.machine import SLICE
from ptxsim.engine.memory import Bytes
from ptxsim.engine.observers import Mode
from ptxsim.launch.plan import Plan
from ptxsim.launch.reading import Launch

Channel = Literal["stdout", "console"]


class _Footprint(NamedTuple):
    """A step forward, so that a step back can undo just that."""

    start: Moment
    stop: Stop
    focus: ThreadId | None
    end: Moment


class Session:
    """`poll` is called every few milliseconds of a motion, and may `pause` it or change breakpoints."""

    def __init__(
        self,
        launch: Launch,
        say: Callable[[Channel, str], None],
        poll: Callable[[], None] = lambda: None,
        *,
        view: View | None = None,
        history_bytes: int = DEFAULT_BUDGET,
        numbers: Iterator[int] | None = None,
    ) -> None:
        observers = checks.observers() if launch.spec.checks else []
        self.launch, self._say = launch, say
        self.plan = plan = Plan(launch, Mode((*map(type, observers), Watcher), debugging=True))
        self.execution = execution = Execution(plan.actions, observers, launch.spec.max_instructions)
        if not execution.codes:
            raise DebugError("the launch file launches no kernel")
        self.listing = Listing(plan.module, (f for code in execution.codes.values() for f in code.pcs))
        buffers = {name: buffer.allocation for name, buffer in plan.buffers.items()}
        view = view or ("source" if plan.module.is_compiled else "ptx")
        self.inspector = Inspector(execution, self.listing, buffers, view)
        self.history = History(execution, history_bytes, poll)
        self.triggers = Triggers(execution, self.history, self.inspector, numbers or count(1))
        self._pending: list[Stop] = []  # more stops at this moment
        self._trail: list[_Footprint] = []
        self._printed = 0
        self.is_pausing = False
        self.met_problem = False  # a fault or a finding, at any time

    def pause(self) -> None:
        self.is_pausing = True

    def _arrive(self, stop: Stop, *others: Stop) -> Stop:
        self._pending, self.is_pausing = list(others), False
        self.met_problem |= any(one.kind for one in (stop, *others))
        self.inspector.show(stop)
        return stop

    def _here(self, reason: Reason, description: str = "") -> Stop:
        execution = self.execution
        return Stop(reason, description, first_thread(execution.running) if execution.machine else None)

    # Forward

    def enter(self) -> Stop:
        """Runs to the first instruction."""
        return self._run(halt="entry")

    def resume(self) -> Stop:
        return self._arrive(*self._pending) if self._pending else self._run()

    def step(self, stride: Stride, *, by_instruction: bool = False) -> Stop:
        execution, inspector = self.execution, self.inspector
        if self._pending:
            return self.resume()
        start, thread = (execution.now, inspector.stop, inspector.focus), inspector.thread(inspector.focus)
        if thread is None or execution.is_over or not thread.warp.record.live >> thread.lane & 1:
            stop = self._run(halt="step")
        elif (lines := () if by_instruction else inspector.visible_lines(thread)) and (
            stride == "into" and len(lines) < len(lines_of(thread.position))
        ):
            stop = self._arrive(
                replace(
                    inspector.stop,
                    reason="step",
                    description="",
                    thread=thread.id,
                    breakpoints=(),
                    inline_depth=len(lines) + 1,
                )
            )
        else:
            is_running = thread.warp.address == execution.running.address
            has_arrived = (
                is_running
                and execution.now.phase == Phase.ARRIVED
                and thread.warp.record.suspended >> thread.lane & 1
            )
            stop = self._run(Step(thread, stride, lines, has_arrived=bool(has_arrived)))
        if start[0].phase != Phase.FAULTED:
            self._trail.append(_Footprint(*start, execution.now))
        return stop

    def _run(self, step: Step | None = None, halt: Reason | None = None) -> Stop:
        """With `halt`, only as far as the next instruction."""
        execution, triggers = self.execution, self.triggers
        while not execution.is_over:
            halt = halt or ("pause" if self.is_pausing else None)
            trace = NEXT_INSTRUCTION if halt else step.trace if step else None
            watched, may_have_findings = triggers.advance(trace=trace)
            stops = [watched] if watched else []
            if may_have_findings:
                stops += triggers.finding_stops()
            if stops and execution.now.phase == Phase.BETWEEN:
                self.history.settle()
                stops += triggers.finding_stops()
            self._flush_output()
            if execution.fault:
                stops.append(triggers.fault_stop())
            elif execution.machine is None and step:
                step, halt = None, "step"
            elif not stops and (stop := self._at_instruction(step, halt)):
                stops.append(stop)
            if stops:
                return self._arrive(*stops)
        return self._arrive(Stop("end"))

    def _at_instruction(self, step: Step | None, halt: Reason | None) -> Stop | None:
        execution = self.execution
        machine, phase = execution.machine, execution.now.phase
        if machine is None or phase == Phase.BETWEEN:
            return None
        if halt:
            return self._here(halt)
        if phase != Phase.ARRIVED:
            return None
        if step is None:
            return self.triggers.breakpoint_stop(self._log)
        warp = execution.running
        is_own, is_leaving = step.is_at(warp), step.is_arriving and step.is_at(warp)
        breakpoint = self.triggers.breakpoint_stop(self._log, passing=not is_own)
        return step.stop_at(machine, warp) or (None if is_leaving else breakpoint)

    def _log(self, text: str) -> None:
        self._flush_output()
        self._say("console", text + "\n")

    def _flush_output(self) -> None:
        """What the kernel prints again in a replay is not shown again."""
        output = self.execution.output
        if len(output) > self._printed:
            self._say("stdout", "".join(output[self._printed :]))
            self._printed = len(output)

    # Backward

    def step_back(self, *, by_instruction: bool = False) -> Stop:
        """Undoes the last step, if that is what led here; or else goes to the thread's previous instruction."""
        execution, inspector = self.execution, self.inspector
        origin, earliest = execution.now, self.history.earliest
        if self._trail and self._trail[-1].end == origin and inspector.focus == inspector.stop.thread:
            start, stop, focus, _ = self._trail.pop()
            if start >= earliest:
                self.history.seek(start)
                return self._arrive(
                    replace(
                        stop, reason="step", description="", breakpoints=(), view=None, kind="", thread=focus
                    )
                    if focus == stop.thread
                    else Stop("step", thread=focus)
                )
        self._trail.clear()
        thread = inspector.thread(inspector.focus)
        if thread:
            lines = () if by_instruction else inspector.visible_lines(thread)
            if self._seek_previous(thread.id, line_starts(thread.code, lines)):
                return self._arrive(Stop("step", thread=thread.id, inline_depth=len(lines) or None))
            self.history.seek(min(origin, origin._replace(phase=Phase.ARRIVED)))
        if self.is_pausing:
            return self._arrive(self._here("pause"))
        if self._seek_previous(None, None):
            return self._arrive(self._here("step"))
        return self._to_start(origin)

    def _seek_previous(self, thread: ThreadId | None, wanted: Bytes | None) -> bool:
        """Goes to the last wanted instruction of a thread of this launch, or to the last of any thread."""
        execution, history = self.execution, self.history
        origin, launch = execution.now, execution.machine and execution.launch_start
        before = origin.clock + (origin.phase == Phase.FAULTED)
        for end in history.windows():
            until, found = min(end.clock + 1, before), None
            has_started = execution.launch_start == launch and thread and self.inspector.view_of(thread.warp)
            with history.disarmed():
                while execution.now.clock < until and not execution.is_over:
                    is_relevant = thread is None or execution.launch_start == launch
                    flags = line_starts(execution.code, ()) if wanted is None else wanted
                    history.advance(trace=Trace(until, True, flags if is_relevant else None, thread))
                    found = found if execution.last_wanted is None else execution.last_wanted
            if found is not None:
                history.seek(Moment(found, Phase.ARRIVED))
                return True
            if self.is_pausing or (thread and not has_started):
                break
        return False

    def _to_start(self, origin: Moment) -> Stop:
        """As far back as history goes, and then on to the first instruction, if that is not ahead of us."""
        execution, history = self.execution, self.history
        history.seek(history.earliest)
        with history.disarmed():
            while execution.now < origin and (
                execution.machine is None or execution.now.phase == Phase.BETWEEN
            ):
                history.advance(trace=NEXT_INSTRUCTION)
        return self._arrive(self._here("entry", "history goes back no further"))

    def reverse(self) -> Stop:
        """Goes back to the last breakpoint or watchpoint."""
        origin = self.execution.now
        found = self._search_back()
        self._trail.clear()
        if found:
            self.history.seek(found[0])
            return self._arrive(found[1])
        if self.is_pausing:
            self.history.seek(
                min(origin._replace(phase=Phase.HALTED), Moment(self.execution.now.clock, Phase.HALTED))
            )
            return self._arrive(self._here("pause"))
        return self._to_start(origin)

    def _search_back(self, *, inclusive: bool = False) -> tuple[Moment, Stop] | None:
        execution, triggers, origin = self.execution, self.triggers, self.execution.now
        if self.history.earliest >= origin or not (triggers.breakpoints.all or triggers.watchpoints.all):
            return None
        for end in self.history.windows():
            found, last = None, min(end.clock, origin.clock)
            while execution.now.clock <= last and execution.now < origin and not execution.is_over:
                stop, _ = triggers.advance(min(last + 1 - execution.now.clock, SLICE))
                if stop and execution.now.phase == Phase.BETWEEN:
                    self.history.settle()
                stop = stop or triggers.breakpoint_stop(None)
                if stop and (execution.now < origin or (inclusive and execution.now == origin)):
                    found = execution.now, stop
                if self.is_pausing:
                    return None
            if found:
                return found
        return None

    def last_write(self, target: Target) -> Stop | None:
        """Searches history with a watchpoint on the target, and with no other."""
        triggers = self.triggers
        kept = triggers.breakpoints.all, triggers.watchpoints.all
        with self.history.excursion():
            triggers.breakpoints.all, triggers.watchpoints.all = {}, {}
            try:
                triggers.watchpoints.add(target, "write", Options(), number=0)
                triggers.install()
                found = self._search_back(inclusive=True)
            finally:
                triggers.breakpoints.all, triggers.watchpoints.all = kept
                triggers.install()
        if self.is_pausing:
            self.is_pausing = False
            raise DebugError("the search was interrupted")
        return found[1] if found else None

    # Changing values

    def assign(self, scope: Scope, target: Bound | None, value: str) -> None:
        self._edit(lambda: assign(scope, target, value))

    def write_memory(self, scope: Scope, address: int, content: bytes) -> None:
        self._edit(lambda: scope.memory.write(address, content))

    def _edit(self, change: Callable[[], None]) -> None:
        execution = self.execution
        if execution.fault:
            raise DebugError("the launch has ended in a fault; step back first, to change a value and go on")
        change()
        self.history.note_edit()
        self.triggers.forget_after(execution.now.clock)
        self._printed = len(execution.output)
