"""Where a step ends. The other lanes and warps run as the schedule has it, so stepping changes no result."""

from typing import Literal

import numpy as np

from ptxsim.analysis.program import Function
from ptxsim.debug.code import Code, Lines, lines_of
from ptxsim.debug.execution import Trace
from ptxsim.debug.stops import Stop
from ptxsim.debug.threads import Thread, ThreadId, WarpId
from ptxsim.engine.machine import Machine
from ptxsim.engine.memory import Bytes
from ptxsim.engine.views import WarpView, lanes_in

Stride = Literal["into", "over", "out"]


def first_thread(warp: WarpView) -> ThreadId:
    """Of the group that stands at a probe."""
    return ThreadId(WarpId.of(warp), lanes_in(warp.record.suspended)[0])


def _shared_depth(first: Lines, second: Lines) -> int:
    differences = (depth for depth, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def line_starts(code: Code, lines: Lines) -> Bytes:
    """Where a step back from `lines` may end: at the start of a source line, or with none anywhere."""
    wanted = np.ones(len(code.kernel.steps), np.uint8)
    if lines:
        places, by_pc = code.places
        numbers: dict[Lines, int] = {(): -1}
        visible = np.array([numbers.setdefault(other[: len(lines)], len(numbers)) for _, other in places])
        pcs = np.array(sorted(pc for pcs in code.pcs.values() for pc in pcs))
        pcs = pcs[visible[by_pc[pcs]] >= 0]
        wanted[:] = 0
        wanted[pcs[np.diff(visible[by_pc[pcs]], prepend=-1) != 0]] = 1
    return wanted


class Step:
    """With `lines`, the thread's place in the source, it goes by source lines; with none, by instructions."""

    def __init__(self, thread: Thread, stride: Stride, lines: Lines, *, has_arrived: bool) -> None:
        self.thread, self._code, self._stride, self._lines = thread.id, thread.code, stride, lines
        self._function = thread.position.function
        stack = [activation.position.function for activation in thread.activations()]
        self._depth, self._callers = len(stack), set(stack[1:])
        # A thread that is shown in front of an instruction must first come to it.
        self.is_arriving = not (thread.has_begun or has_arrived)
        self._exits, own = (
            set(self._code.exits),
            self._code.pc_of(thread.position) if thread.position.instruction else None,
        )
        self._may_be_gone = own is None or (own in self._exits and not self.is_arriving)
        places, by_pc = self._code.places
        self._wanted = np.array([self._may_end(*place) for place in places], np.uint8)[by_pc]
        self._wanted[[*self._exits, own or 0]] = 1

    def _may_end(self, function: Function, lines: Lines) -> bool:
        is_own = function is self._function
        may_be_deeper = not is_own or self._code.kernel.layout.frames[function].is_recursive
        possible = {1: may_be_deeper, 0: is_own, -1: function in self._callers}
        return any(self._ends(lines, deeper) for deeper, is_possible in possible.items() if is_possible)

    def _ends(self, lines: Lines, deeper: int) -> bool:
        start = self._lines
        if start and not lines:
            return deeper < 0
        if deeper:
            return deeper < 0 or self._stride == "into"
        if not start:
            return self._stride != "out"
        if self._stride == "out":
            return len(lines) < len(start) or lines[: len(start) - 1] != start[:-1]
        return (lines if self._stride == "into" else lines[: len(start)]) != start

    @property
    def trace(self) -> Trace:
        trace = Trace(wanted=self._wanted, thread=self.thread, stops_if_wanted=True)
        return Trace(until=0) if self._may_be_gone else trace

    def is_at(self, warp: WarpView) -> bool:
        record = warp.record
        return (
            bool((record.suspended & ~record.retrying) >> self.thread.lane & 1)
            and WarpId.of(warp) == self.thread.warp
        )

    def stop_at(self, machine: Machine, warp: WarpView) -> Stop | None:
        """Called at each probe."""
        if not self.is_at(warp):
            own = self.thread.warp.find(machine) if self._may_be_gone else warp
            if self._may_be_gone and not (own and own.record.live >> self.thread.lane & 1):
                return Stop("step", f"{self.thread.describe(machine.shape)} has exited", first_thread(warp))
            return None
        self._may_be_gone = warp.record.suspended_pc in self._exits
        if self.is_arriving:
            self.is_arriving = False
            return None
        thread = Thread.of(self._code, warp, self.thread.lane)
        assert thread is not None
        lines, deeper = lines_of(thread.position), len(thread.activations()) - self._depth
        if not self._ends(lines, deeper):
            return None
        depth = (
            None if deeper < 0 or not self._lines else 1 if deeper else _shared_depth(self._lines, lines) + 1
        )
        return Stop("step", thread=self.thread, inline_depth=depth)
