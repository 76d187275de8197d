"""Threads, where each one is, and the calls that brought it there."""

from dataclasses import dataclass
from typing import NamedTuple

from ptxsim.debug.listing import Position
from ptxsim.debug.pc_map import PcMap
from ptxsim.engine.linking.layout import FRAME_BASE, LINK, RETURN_PC
from ptxsim.engine.native.lanes import WARP
from ptxsim.engine.running.machine import Machine
from ptxsim.engine.state.shape import Shape, coordinates
from ptxsim.engine.state.views import WarpView
from ptxsim.program.model import Function
from ptxsim.report import Dim3


def shown(point: Dim3) -> str:
    return f"({point[0]},{point[1]},{point[2]})"


def linear(point: Dim3, extent: Dim3) -> int:
    return point[0] + extent[0] * (point[1] + extent[1] * point[2])


class WarpId(NamedTuple):
    block: Dim3
    number: int

    @classmethod
    def of(cls, warp: WarpView) -> "WarpId":
        return cls(warp.block_id, warp.record.index)

    def __str__(self) -> str:
        return f"block {shown(self.block)} warp {self.number}"

    def find(self, machine: Machine) -> WarpView | None:
        """None unless its block is resident."""
        for resident in machine.residents:
            for block, warps in zip(resident.blocks, resident.warps, strict=True):
                if tuple(block.id) == self.block and self.number < len(warps):
                    return WarpView.of(warps[self.number])
        return None


class ThreadId(NamedTuple):
    """Unlike a view of a warp, it means the same thread at any time of a launch."""

    warp: WarpId
    lane: int

    @classmethod
    def at(cls, block: Dim3, thread: Dim3, shape: Shape) -> "ThreadId":
        number, lane = divmod(linear(thread, shape.block), WARP)
        return cls(WarpId(block, number), lane)

    @property
    def number(self) -> int:
        """Within its block."""
        return self.warp.number * WARP + self.lane

    def describe(self, shape: Shape) -> str:
        return f"block {shown(self.warp.block)} thread {shown(coordinates(self.number, shape.block))}"


class Activation(NamedTuple):
    position: Position
    has_begun: bool
    # Where on the stack its registers are, while a recursive call has the function's own.
    saved_at: int | None = None
    inline_depth: int | None = None  # of the inlined call whose variables count; None for the innermost


@dataclass(frozen=True)
class Thread:
    pc_map: PcMap
    warp: WarpView
    lane: int
    pc: int
    position: Position
    has_begun: bool  # the instruction has had its effect, or waits to have it

    @classmethod
    def of(cls, pc_map: PcMap, warp: WarpView, lane: int) -> "Thread | None":
        """None once it has exited."""
        pc = next((pc for pc, lanes in warp.groups() if lanes >> lane & 1), None)
        if pc is None:
            return None
        if warp.block.sleeping >> warp.record.index & 1:
            return cls(pc_map, warp, lane, pc, pc_map.owner_of(pc - 1), True)
        position, has_begun = pc_map.next_at(pc)
        return cls(pc_map, warp, lane, pc, position, has_begun or bool(warp.record.retrying >> lane & 1))

    @property
    def id(self) -> ThreadId:
        return ThreadId(WarpId.of(self.warp), self.lane)

    def activations(self) -> list[Activation]:
        """The innermost first."""
        kernel, warp, lane = self.pc_map.kernel, self.warp, self.lane
        stack, layout = [Activation(self.position, self.has_begun)], kernel.layout
        frame_bases: dict[Function, int] = {}
        while not (function := stack[-1].position.function).is_kernel:
            frame, saved_at = layout.frames[function], stack[-1].saved_at
            homes = frame.registers[RETURN_PC], frame.registers[FRAME_BASE]
            if len(stack) == 1 and self._is_in_prologue():
                back = warp.get(LINK, lane)
            elif saved_at is None:
                back, frame_bases[function] = (warp.get(home, lane) for home in homes)
            else:
                back, frame_bases[function] = (self._stack_word(saved_at + frame.saved[h]) for h in homes)
            # A kernel may have overwritten its stack.
            if not 0 < back < len(kernel.steps) or len(stack) > layout.local_size + len(layout.frames):
                break
            call = self.pc_map.owner_of(back)
            is_recursive = layout.frames[call.function].is_recursive
            stack.append(Activation(call, False, frame_bases.get(call.function) if is_recursive else None))
        return stack

    def _is_in_prologue(self) -> bool:
        pcs = self.pc_map.pcs[self.position.function]
        return self.pc_map.kernel.steps[self.pc].instruction is None and (not pcs or self.pc < pcs[0])

    def _stack_word(self, address: int) -> int:
        stack = self.pc_map.kernel.layout.stack
        if stack is None or not 0 <= address - stack.address <= stack.size - 4:
            return 0
        return int.from_bytes(self.warp.peek(stack, address - stack.address, 4, self.lane), "little")
