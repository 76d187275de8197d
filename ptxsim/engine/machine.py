"""One launch of one kernel. Python steps in only when generated code returns an event."""

import ctypes
from collections.abc import Iterator, Sequence
from math import prod
from operator import floordiv
from typing import Any, ClassVar, Self

from ptxsim.engine import explain
from ptxsim.engine.codegen.emitters import emitter_for
from ptxsim.engine.codegen.special import MULTIPROCESSORS
from ptxsim.engine.hostcall import HostCall
from ptxsim.engine.kernel import Kernel
from ptxsim.engine.memory import Allocation, GlobalSpace, NearSpace, aligned, zeroed
from ptxsim.engine.native.jit import from_python
from ptxsim.engine.native.lanes import WARP
from ptxsim.engine.observers import Observer
from ptxsim.engine.scheduler import scheduler, start_cluster
from ptxsim.engine.seats import Seat, warp_stride
from ptxsim.engine.shape import Shape
from ptxsim.engine.state import ALL_LANES, Block, Core, Event, Space, Trouble
from ptxsim.engine.views import WarpView, lanes_in
from ptxsim.report import Fault, Finding, Report

SLICE = 20_000_000  # instructions between two returns to the caller: some milliseconds
_RESIDENT_THREADS = MULTIPROCESSORS * 2048
_RESIDENT_BLOCKS = MULTIPROCESSORS * 32
_RESIDENT_BYTES = 4 << 30
_MOST_TIMEOUTS = 1000
_NO_LIMIT = 1 << 62


class Machine:
    """Use it in a `with` statement, after the kernel's parameters have been written."""

    # A head this hot is given its run if the cache has it; at the second mark, the run is compiled.
    heat_marks: ClassVar[tuple[int, int]] = (4096, 200_000)

    def __init__(
        self,
        kernel: Kernel,
        shape: Shape,
        observers: Sequence[Observer] = (),
        limit: int | None = None,
        spent: int = 0,
    ) -> None:
        """`limit` bounds this launch's instructions together with those `spent` by earlier ones."""
        self.kernel, self.shape, self.observers, self._limit = kernel, shape, observers, limit
        layout, device = kernel.layout, kernel.device
        self.spaces: dict[Space, GlobalSpace | NearSpace] = {
            Space.GLOBAL: device.globals,
            Space.SHARED: layout.shared,
            Space.LOCAL: layout.local,
            Space.CONST: device.constants,
            Space.PARAM: layout.parameters,
        }
        self.output: list[str] = []
        self.findings: list[Finding] = []
        self.seats: list[Seat] = []
        self.culprit: tuple[WarpView, int, int] | None = None  # the warp, lane and pc of the last fault
        self.core = self._new_core()
        self.core.limit = _NO_LIMIT if limit is None else int(min(max(limit - spent, 0), _NO_LIMIT))
        self._schedule = from_python(scheduler(kernel.mode))
        self._workspace = None
        if layout.dynamic_shared:
            layout.dynamic_shared.resize(shape.shared_bytes)
        if kernel.reads_grid_workspace:
            self._workspace = device.globals.add("the grid's workspace", zeroed(256))
            self.core.grid_workspace = self._workspace.address
        for space, allocations in self.spaces.items():
            allocations.publish(self.core.tables[space])
        for observer in observers:
            observer.launch_starts(self)
            for allocations in self.spaces.values():
                for allocation in allocations.allocations:
                    observer.allocated(self, allocation)
        self._add_seat()
        self.core.warp = self.seats[0].blocks[0].warps

    def _new_core(self) -> Any:
        kernel, shape, core = self.kernel, self.shape, Core.new()
        core.slots, core.pool = ctypes.addressof(kernel.slots), kernel.pool.ctypes.data
        core.entries, core.entry_count = kernel.entries.ctypes.data, len(kernel.entries)
        core.arguments = kernel.layout.arguments.ctypes.data
        core.entry = kernel.entry_pcs[kernel.function]
        core.slot_count = len(kernel.slots)
        core.grid[:], core.block_shape[:] = shape.grid, shape.block
        core.cluster_shape[:] = shape.cluster_shape
        core.cluster_grid[:] = list(map(floordiv, shape.grid, shape.cluster_shape))
        core.cluster_count, core.cluster_size = prod(core.cluster_grid), prod(shape.cluster_shape)
        core.explicit_cluster = shape.cluster is not None
        core.warp_count, core.warp_stride = aligned(shape.threads, WARP) // WARP, warp_stride(kernel.layout)
        core.static_shared, core.dynamic_shared = kernel.layout.static_shared, shape.shared_bytes
        if stack := kernel.layout.stack:
            core.stack_end = stack.address + stack.size
        return core

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for observer in self.observers:
            observer.launch_ends(self)
        if self._workspace:
            self.kernel.device.globals.remove(self._workspace)

    @property
    def report(self) -> Report:
        for observer in self.observers:
            observer.reporting(self)
        return Report(self.core.executed, "".join(self.output), list(self.findings))

    @property
    def progress(self) -> float:
        """The share of the grid that has finished."""
        return float((self.core.next_cluster - self.core.live_clusters) / self.core.cluster_count)

    def live_warps(self) -> Iterator[WarpView]:
        seats = sorted(self.seats, key=lambda seat: seat.cluster.serial)
        return (WarpView.of(warp) for seat in seats for warps in seat.warps for warp in warps if warp.live)

    def allocated(self, allocation: Allocation) -> None:
        """Makes known a global allocation that was added while the launch runs."""
        self.spaces[Space.GLOBAL].publish(self.core.tables[Space.GLOBAL])
        for observer in self.observers:
            observer.allocated(self, allocation)

    # Running

    def run(self, instructions: int = SLICE) -> Event:
        """Goes on until DONE, PROBE or ATTENTION, or SLICE at the first end of a turn past `instructions`."""
        core = self.core
        core.deadline = min(core.executed + instructions, core.limit + 1)
        core.tracing = self.kernel.is_tracing
        core.heat_marks[:] = self.heat_marks if self.kernel.has_cached_runs else [self.heat_marks[1]] * 2
        event = self._run_slice()
        if event == Event.SLICE and core.executed > core.limit and self.progress < 1:
            raise self.stopped(f"stopped at the limit of {self._limit:,} instructions")
        return event

    def _run_slice(self) -> Event:
        core = self.core
        while True:
            event = Event(self._schedule(ctypes.addressof(core)))
            match event:
                case Event.HOT:
                    self._fuse()
                case Event.HOST:
                    self._run_on_host()
                    # Such steps are slow, so they bring the deadline nearer without counting.
                    core.deadline -= min(core.deadline, SLICE // 200)
                    if core.executed >= core.deadline:
                        return Event.SLICE
                case Event.SPINNING:
                    self._admit_more()
                case Event.STUCK:
                    self._time_out()
                case Event.FAULT:
                    raise self.recorded_fault()
                case _:
                    for observer in self.observers:
                        observer.slice_ends(self)
                    core.skip_probe = event == Event.PROBE
                    return event

    def _fuse(self) -> None:
        warp = WarpView(self.core.warp).record
        pc, whole_warp = warp.suspended_pc, warp.suspended == ALL_LANES
        self.kernel.fuse(
            pc, whole_warp, may_compile=self.kernel.head(pc).heat[whole_warp] >= self.heat_marks[1]
        )

    def _run_on_host(self) -> None:
        call = HostCall(self, WarpView(self.core.warp))
        run = emitter_for(call.opcode.name, call.opcode.types).on_host
        assert run is not None
        run(call)
        self.core.executed += len(call.lanes) * call.step.weight
        call.warp.record.suspended_pc += 1

    def _add_seat(self) -> None:
        core, seat = self.core, Seat(self.core, self.kernel.layout, self.shape)
        if self.seats:
            self.seats[-1].blocks[-1].next = seat.cluster.blocks
        else:
            core.first_block = core.block = seat.cluster.blocks
        seat.blocks[-1].next = core.first_block
        self.seats.append(seat)
        for observer in self.observers:
            observer.seat_added(self, seat)
        from_python(start_cluster(self.kernel.mode))(ctypes.addressof(core), ctypes.addressof(seat.cluster))
        current = Block.at(core.block)
        current.pending = current.runnable

    def _admit_more(self) -> None:
        """Looping warps may be waiting for a block that has not started, so twice as many become resident."""
        core = self.core
        blocks = min(_RESIDENT_BLOCKS, _RESIDENT_THREADS // (core.warp_count * WARP))
        most = min(blocks // core.cluster_size, _RESIDENT_BYTES // len(self.seats[0].storage))
        has_synced_grid = self._workspace and self._workspace.data is not None and self._workspace.data.any()
        if has_synced_grid and core.cluster_count > most:
            fault = self.stopped(f"a grid sync needs every block resident, and only {blocks} such blocks fit")
            raise Fault("deadlock", *fault.args[1:])
        for _ in range(min(len(self.seats), most - len(self.seats), core.cluster_count - core.next_cluster)):
            self._add_seat()

    def _time_out(self) -> None:
        """Waits that have a time limit give up. If that never helps, it is a deadlock."""
        core = self.core
        core.timeouts += 1
        core.timed_out = 1
        is_hopeless = core.executed == core.executed_at_timeout
        core.executed_at_timeout = core.executed
        if is_hopeless or core.timeouts > _MOST_TIMEOUTS:
            warps = list(self.live_warps())
            pc, lanes = warps[0].groups()[0]
            is_asleep = not warps[0].block.runnable >> warps[0].record.index & 1
            message = explain.deadlock(self, warps)
            raise self.fault("deadlock", message, warps[0], lanes_in(lanes)[0], pc - is_asleep)

    # Faults

    def fault(self, kind: str, message: str, warp: WarpView, lane: int, pc: int) -> Fault:
        self.culprit = warp, lane, pc
        return Fault(
            kind, self.kernel.steps[pc].line, message, warp.block_id, warp.thread_id(lane), self.report
        )

    def recorded_fault(self) -> Fault:
        record, warp = self.core.fault, WarpView(self.core.warp)
        if record.trouble == Trouble.MESSAGE:
            kind, _, message = (
                bytes(record.message).partition(b"\0")[0].decode(errors="replace").partition(":")
            )
        else:
            kind, message = explain.memory_fault(self, record)
        return self.fault(kind, message, warp, record.lane, warp.record.suspended_pc)

    def stopped(self, reason: str) -> Fault:
        """A `limit` fault that says where an unfinished launch was."""
        last = WarpView(self.core.warp)
        warp = last if last.record.live else next(self.live_warps(), last)
        pc, lanes = next(iter(warp.groups()), (len(self.kernel.steps) - 1, 1))
        return self.fault("limit", reason, warp, lanes_in(lanes)[0], pc)
