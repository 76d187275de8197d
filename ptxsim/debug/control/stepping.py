"""Where a step ends. The other lanes and warps run as the schedule has it, so stepping changes no result."""

from typing import Literal

import numpy as np

from ptxsim.debug.compiled.controls import UNLESS_DEEPER
from ptxsim.debug.running.execution import Tracing
from ptxsim.debug.running.stops import Stop
from ptxsim.debug.running.threads import Thread, ThreadId, WarpId
from ptxsim.engine.linking.layout import FRAME_BASE
from ptxsim.engine.running.machine import Machine
from ptxsim.engine.state.memory import Bytes
from ptxsim.engine.state.views import WarpView, lanes_in
from ptxsim.program.model import Function
from ptxsim.sources.source_map import Lines, lines_of

Stride = Literal["into", "over", "out"]
_ELSEWHERE = ((-1, -1),)  # stands for any source line but the thread's


def first_thread(warp: WarpView) -> ThreadId:
    """Of the group that stands at a probe."""
    return ThreadId(WarpId.of(warp), lanes_in(warp.record.suspended)[0])


def _shared_depth(first: Lines, second: Lines) -> int:
    differences = (depth for depth, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


class Stepper:
    """With `lines`, the thread's place in the source, it goes by source lines; with none, by instructions."""

    def __init__(self, thread: Thread, stride: Stride, lines: Lines, *, has_arrived: bool) -> None:
        self.thread, self._pc_map, self._stride, self._lines = thread.id, thread.pc_map, stride, lines
        self._function = thread.position.function
        stack = [activation.position.function for activation in thread.activations()]
        self._depth, self._callers = len(stack), set(stack[1:])
        # A thread that is shown in front of an instruction must first come to it.
        self.is_arriving = not (thread.has_begun or has_arrived)
        self._exits = set(thread.pc_map.exits)
        own = thread.pc_map.pc_of(thread.position) if thread.position.instruction else None
        self._may_be_gone = own is None or (own in self._exits and not self.is_arriving)
        wanted = self._possible_ends()
        wanted[own or 0] = 1
        self._trace = Tracing(wanted=wanted, thread=self.thread, stops_if_wanted=True)
        frame, pcs = thread.pc_map.kernel.layout.frames[self._function], thread.pc_map.pcs[self._function]
        if frame.is_recursive and stride != "into" and thread.pc >= pcs[0]:
            # Generated code passes over the calls within, of which there may be millions.
            wanted[pcs[0] : max(pcs) + 1] *= UNLESS_DEEPER
            home = frame.registers[FRAME_BASE]
            activation = home.offset + 4 * thread.lane, thread.warp.get(home, thread.lane)
            self._trace = self._trace._replace(activation=activation)
        wanted[[*self._exits]] = 1

    def _possible_ends(self) -> Bytes:
        """Flags the pcs where the step may end: by whole functions, then for this line and for no line."""
        pc_map, start = self._pc_map, self._lines
        wanted = np.zeros(len(pc_map.kernel.steps), np.uint8)
        for function, pcs in pc_map.pcs.items():
            if pcs:
                wanted[pcs[0] : max(pcs) + 1] = self._may_end(function, _ELSEWHERE)
        for outermost in ((), start[:1]) if start else ():
            for place, pcs in pc_map.by_outermost_line.get(outermost, {}).items():
                wanted[pcs] = self._may_end(*place)
        return wanted

    def _may_end(self, function: Function, lines: Lines) -> bool:
        is_own = function is self._function
        may_be_deeper = not is_own or self._pc_map.kernel.layout.frames[function].is_recursive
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
    def trace(self) -> Tracing:
        return Tracing(until=0) if self._may_be_gone else self._trace

    def is_at(self, warp: WarpView) -> bool:
        record = warp.record
        arrivals = record.suspended & ~record.retrying
        return bool(arrivals >> self.thread.lane & 1) and WarpId.of(warp) == self.thread.warp

    def _is_live(self, machine: Machine) -> bool:
        warp = self.thread.warp.find(machine)
        return bool(warp and warp.record.live >> self.thread.lane & 1)

    def stop_at(self, machine: Machine, warp: WarpView) -> Stop | None:
        """Called at each probe."""
        if not self.is_at(warp):
            if self._may_be_gone and not self._is_live(machine):
                return Stop("step", f"{self.thread.describe(machine.shape)} has exited", first_thread(warp))
            return None
        self._may_be_gone = warp.record.suspended_pc in self._exits
        if self.is_arriving:
            self.is_arriving = False
            return None
        thread = Thread.of(self._pc_map, warp, self.thread.lane)
        assert thread is not None
        lines, deeper = lines_of(thread.position.source), len(thread.activations()) - self._depth
        if not self._ends(lines, deeper):
            return None
        if deeper < 0 or not self._lines:
            return Stop("step", thread=self.thread)
        entered = 0 if deeper else _shared_depth(self._lines, lines)
        return Stop("step", thread=self.thread, inline_depth=entered + 1)
