"""Searches of the past: replay a stretch, note the last match, and try a longer stretch if there was none."""

from collections.abc import Callable

from ptxsim.debug.control.triggers import Triggers
from ptxsim.debug.running.execution import NEXT_INSTRUCTION, Execution, Moment, Phase, Tracing
from ptxsim.debug.running.history import History
from ptxsim.debug.running.stops import Stop
from ptxsim.debug.running.threads import ThreadId
from ptxsim.engine.running.machine import SLICE
from ptxsim.engine.state.memory import Bytes


class Rewinder:
    """A search leaves the run at some earlier time. It finds nothing once `is_interrupted`."""

    def __init__(
        self, execution: Execution, history: History, triggers: Triggers, is_interrupted: Callable[[], bool]
    ) -> None:
        self._execution, self._history, self._triggers = execution, history, triggers
        self._is_interrupted = is_interrupted

    def previous_instruction(self, thread: ThreadId | None, wanted: Bytes | None) -> Moment | None:
        """The last wanted instruction of a thread of this launch, or the last one of any thread."""
        execution, history = self._execution, self._history
        origin, launch = execution.now, execution.launch_start
        before = origin.clock + (origin.phase == Phase.FAULTED)
        for end in history.windows():
            until, found, machine = min(end.clock + 1, before), None, execution.machine
            is_same_launch = execution.launch_start == launch
            has_started = thread and machine and is_same_launch and thread.warp.find(machine)
            with history.disarmed():
                while execution.now.clock < until and not execution.is_over:
                    if self._is_interrupted():
                        return None
                    if thread is None:
                        wanted = execution.pc_map.line_starts(0)
                    is_relevant = thread is None or execution.launch_start == launch
                    history.advance(trace=Tracing(until, True, wanted if is_relevant else None, thread))
                    found = found if execution.last_wanted is None else execution.last_wanted
            if found is not None:
                return Moment(found, Phase.ARRIVED)
            if thread and not has_started:
                break
        return None

    def previous_stop(self, *, or_present: bool = False) -> tuple[Moment, Stop] | None:
        """The last stop that a breakpoint or a watchpoint would have made."""
        execution, history, triggers = self._execution, self._history, self._triggers
        origin = execution.now
        if not triggers.all:
            return None
        for end in history.windows():
            found = None
            while execution.now.clock <= end.clock and execution.now < origin and not execution.is_over:
                if self._is_interrupted():
                    return None
                stop, _ = triggers.advance(min(end.clock + 1 - execution.now.clock, SLICE))
                if stop and execution.now.phase == Phase.BETWEEN:
                    history.settle()
                if execution.now < origin or (or_present and execution.now == origin):
                    stop = stop or triggers.breakpoint_stop(None)
                    found = (execution.now, stop) if stop else found
            if found:
                return found
        return None

    def to_start(self, origin: Moment) -> None:
        """As far back as history goes, and from there to the first instruction, but not past `origin`."""
        execution, history = self._execution, self._history
        history.seek(history.earliest)
        with history.disarmed():
            while execution.now < origin and not (execution.machine and execution.now.phase != Phase.BETWEEN):
                history.advance(trace=NEXT_INSTRUCTION)
