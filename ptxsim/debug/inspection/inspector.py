"""What there is to see at a stop: warps, the lane in focus in each, and its frames."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.memory import Memory
from ptxsim.debug.inspection.names import Names
from ptxsim.debug.inspection.scope import Scope
from ptxsim.debug.inspection.symbols import Symbols
from ptxsim.debug.listing import Listing, Position, readable
from ptxsim.debug.pc_map import PcMap
from ptxsim.debug.running.execution import Execution
from ptxsim.debug.running.stops import Stop, View
from ptxsim.debug.running.threads import Activation, Thread, ThreadId, WarpId
from ptxsim.engine.state.memory import Allocation
from ptxsim.engine.state.views import WarpView, lanes_in
from ptxsim.sources.source_map import Lines, SourceMap, inline_chain, lines_of

MOST_WARPS = 256  # in a list


class Frame(NamedTuple):
    name: str
    file: Path | None  # None for the PTX
    line: int
    column: int
    activation: Activation


class Inspector:
    def __init__(self, execution: Execution, buffers: Mapping[str, Allocation], view: View) -> None:
        self.execution, self._buffers, self.view = execution, buffers, view
        self.listings: dict[SourceMap, Listing] = {}
        self.symbols: dict[PcMap, Symbols] = {}
        self.as_hex = False
        self.stop = Stop("entry")
        self.focus: ThreadId | None = None
        self._lanes: dict[WarpId, int] = {}

    def learn_kernels(self) -> bool:
        """Takes in those that the execution has met since the last call, and says if there were any."""
        new = [*islice(self.execution.pc_maps.values(), len(self.symbols), None)]
        for pc_map in new:
            sources, added = pc_map.kernel.module.sources, sorted(pc_map.pcs, key=lambda one: one.line)
            known = self.listings.get(sources) or Listing(sources, len(self.listings) + 1, ())
            listing = self.listings[sources] = Listing(sources, known.number, [*known.functions, *added])
            self.symbols[pc_map] = Symbols(pc_map, self._buffers, listing.scopes)
        return bool(new)

    @property
    def listing(self) -> Listing:
        return self.listings[self.execution.pc_map.kernel.module.sources]

    def show(self, stop: Stop) -> None:
        self.stop, self.view = stop, stop.view or self.view
        self.set_focus(stop.thread)

    def set_focus(self, thread: ThreadId | None) -> None:
        self.focus = thread
        if thread:
            self._lanes[thread.warp] = thread.lane

    # Threads

    def warps(self) -> list[WarpId]:
        """The first live ones, and the one in focus."""
        machine = self.execution.machine
        live = [WarpId.of(warp) for warp in islice(machine.live_warps(), MOST_WARPS)] if machine else []
        return live if self.focus is None or self.focus.warp in live else [*live, self.focus.warp]

    def view_of(self, warp: WarpId) -> WarpView | None:
        return warp.find(self.execution.machine) if self.execution.machine else None

    def thread_in(self, warp: WarpId) -> ThreadId:
        """The lane that last had the focus, if it lives; or else the first to run next."""
        if self.focus and self.focus.warp == warp:
            return self.focus
        view, lane = self.view_of(warp), self._lanes.get(warp)
        if view and view.groups() and (lane is None or not view.record.live >> lane & 1):
            lane = lanes_in(view.groups()[0][1])[0]
        return ThreadId(warp, lane or 0)

    def thread(self, id: ThreadId | None) -> Thread | None:
        """As the user is to see it. None for one that is not running."""
        if id is None or (warp := self.view_of(id.warp)) is None:
            return None
        pc_map, stop = self.execution.pc_map, self.stop
        thread = Thread.of(pc_map, warp, id.lane)
        if not (stop.position and stop.thread and stop.thread.warp == id.warp and stop.lanes >> id.lane & 1):
            return thread
        if thread is None or thread.position.function is not stop.position.function:
            return Thread(pc_map, warp, id.lane, pc_map.pc_of(stop.position) or 0, stop.position, True)
        return replace(thread, position=stop.position, has_begun=self.execution.fault is None)

    @property
    def focused(self) -> Thread | None:
        return self.thread(self.focus)

    def need_thread(self) -> Thread:
        thread = self.focused
        if thread is None:
            raise DebugError("no thread is running here")
        return thread

    # Frames

    def visible_lines(self, thread: Thread) -> Lines:
        """Empty where the PTX is shown."""
        is_stopped = self.stop.thread is not None and self.stop.thread.warp == thread.id.warp
        lines = lines_of(thread.position.source) if self.view == "source" else ()
        return lines[: self.stop.inline_depth] if is_stopped else lines

    def frames(self, thread: Thread) -> list[Frame]:
        """The innermost first."""
        frames: list[Frame] = []
        for activation in thread.activations():
            instruction, name = activation.position.instruction, readable(activation.position.function.name)
            chain = inline_chain(instruction.source) if instruction and self.view == "source" else []
            if not frames:
                chain = chain[: len(self.visible_lines(thread))]
            if not chain or any(location.file not in self.listing.files for location in chain):
                column = instruction.column if instruction else 1
                frames.append(Frame(name, None, activation.position.line, column, activation))
                continue
            for depth, location in reversed([*enumerate(chain, 1)]):
                own = f"{readable(location.function or '?')} [inlined]" if location.inlined_at else name
                file = self.listing.files[location.file]
                inlined = activation._replace(inline_depth=depth)
                frames.append(Frame(own, file, location.line, max(location.column, 1), inlined))
        return frames

    def place_of(self, position: Position, thread: Thread | None) -> str:
        """`line 40`, with the line of the user's code that the thread is in."""
        sources = self.listing.sources
        source = sources.place_of(position.function, position.instruction).source
        for call, *_ in thread.activations() if thread and not source else ():
            source = source or sources.place_of(call.function, call.instruction).source
        return f"line {position.line}" + (f" ({source.brief})" if source else "")

    def declaration_line(self, address: int) -> int | None:
        allocations = self.symbols[self.execution.pc_map].allocations
        return next((v.line for v, home in allocations.items() if home.generic_address == address), None)

    # Scopes

    def memory_of(self, warp: WarpView | None, lane: int = 0) -> Memory:
        pc_map = self.execution.pc_map
        return Memory(pc_map.kernel, self.symbols[pc_map].labels, warp, lane)

    def scope_of(self, warp: WarpView | None, lane: int, activation: Activation | None) -> Scope:
        names = Names(self.symbols[self.execution.pc_map], activation)
        return Scope(names, self.memory_of(warp, lane), self.as_hex)

    def scope(self, id: ThreadId | None, depth: int = 0) -> Scope:
        """That of one of a thread's frames, or the host's."""
        thread = self.thread(id)
        if thread is None:
            return self.scope_of(None, 0, None)
        if depth == 0:
            inline_depth = len(self.visible_lines(thread)) or None
            innermost = Activation(thread.position, thread.has_begun, None, inline_depth)
            return self.scope_of(thread.warp, thread.lane, innermost)
        frames = self.frames(thread)
        if depth >= len(frames):
            raise DebugError(f"the thread has no frame {depth}")
        return self.scope_of(thread.warp, thread.lane, frames[depth].activation)
