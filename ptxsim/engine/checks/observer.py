"""Joins the checks to a launch."""

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np

from ptxsim.engine.checks import definedness, excuses, filtering, ordering, races, sources, synchronizing
from ptxsim.engine.checks.footprint import Footprint
from ptxsim.engine.checks.records import (
    EPOCH,
    LAST_EPOCH,
    LOG_LENGTH,
    SYNC_BUCKETS,
    SYNC_OBJECTS,
    BlockChecks,
    Clock,
    Entry,
    LaunchChecks,
    Origin,
    Problem,
    Shadow,
    SyncObject,
    WarpChecks,
)
from ptxsim.engine.checks.shadows import Stamps
from ptxsim.engine.checks.wording import Wording
from ptxsim.engine.codegen.context import Context
from ptxsim.engine.memory import Allocation, Bytes, zeroed
from ptxsim.engine.native.flow import each_bit, when
from ptxsim.engine.native.lanes import U32, U64, Value, where
from ptxsim.engine.observers import HALF, Access, Observer, Place, Site
from ptxsim.engine.seats import Seat
from ptxsim.engine.semantics.matrices.warpgroup import OPERAND_READ
from ptxsim.engine.state import ROW, Barrier, Block, Core, Space
from ptxsim.engine.steps import Reg
from ptxsim.engine.views import WarpView

if TYPE_CHECKING:
    from ptxsim.engine.machine import Machine

_UNCHECKED = ("const", "param")


def _order_by(site: Site, access: Access, host: Value) -> None:
    ordering.strong_access(site.warp, host, reads=access.kind != "write", writes=access.kind != "read")


class Checks(Observer):
    @classmethod
    def before_step(cls, c: Context) -> None:
        definedness.before_step(c)
        synchronizing.before_step(c)

    @classmethod
    def after_step(cls, c: Context) -> None:
        definedness.after_step(c)
        sources.after_step(c)
        synchronizing.after_step(c)

    @classmethod
    def block_starts(cls, core: Core, block: Block) -> None:
        ordering.start_block(core, block)

    @classmethod
    def barrier_opens(cls, core: Core, block: Block, barrier: Barrier) -> None:
        ordering.open_barrier(core, block, barrier)

    @classmethod
    def lane_access(cls, site: Site, access: Access, place: Place, size: Value, lane: Value) -> None:
        if access.space in _UNCHECKED:
            return
        if access.space in ("local", "generic"):
            with when(place.space == Space.LOCAL):
                definedness.local_access(site, access, place, U32(1) << lane)
        if access.space in ("shared", "generic"):
            synchronizing.check_owner(site, place, lane)
        if access.order == "strong":
            _order_by(site, access, place.host)
        if access.space != "local":
            races.visit_lanes(site, access, place, size, U32(1) << lane)
        if (access.space, access.kind, access.order) == ("shared", "read", "async"):
            sources.store_reads(site, place, size, lane)

    @classmethod
    def warp_access(
        cls, site: Site, access: Access, halves: tuple[Place, Place], stride: int, lanes: Value
    ) -> None:
        if access.space in _UNCHECKED:
            return
        if access.order == "strong":
            with when(ordering.may_synchronize(site.warp)), each_bit(lanes) as lane:
                start = where(lane < HALF, halves[0].host, halves[1].host)
                _order_by(site, access, start + U64(lane % HALF) * stride)
        filtering.visit_halves(site, access, halves, stride, lanes)

    @classmethod
    def scattered_access(cls, site: Site, access: Access, start: Place, lanes: Value) -> None:
        if access.space in _UNCHECKED:
            return
        if access.order == "strong":
            with when(ordering.may_synchronize(site.warp)), each_bit(lanes) as lane:
                _order_by(site, access, site.core.hosts[lane])
        filtering.visit_scattered(site, access, start, lanes)
        if access == OPERAND_READ:
            sources.product_reads(site, start)

    @classmethod
    def local_access(cls, site: Site, access: Access, place: Place, lanes: Value) -> None:
        definedness.local_access(site, access, place, lanes)

    def _new(self, size: int) -> int:
        self._memory.append(zeroed(size))
        return int(self._memory[-1].ctypes.data)

    def launch_starts(self, machine: "Machine") -> None:
        self._memory: list[Bytes] = []
        self._footprint = Footprint(machine.kernel)
        self._stamps: list[tuple[Stamps, Any]] = []  # each with its block's record, if it is shared
        self._shared: list[Allocation] = []
        self._blocks: list[Any] = []
        self._warps: list[Any] = []
        checks = self._checks = LaunchChecks.at(self._new(LaunchChecks.size))
        machine.core.checks = ctypes.addressof(checks)
        checks.now = EPOCH  # stamps of this epoch and the one before are in order with everything
        checks.owners = self._new(4 * (LAST_EPOCH // EPOCH + 1))
        checks.counts = self._new(4 * len(Problem) * len(machine.kernel.steps))
        self._counts = self._memory[-1].view(np.uint32).reshape(-1, len(Problem))
        checks.sync_buckets = self._new(2 * SYNC_BUCKETS)
        checks.sync_objects = self._new((SYNC_OBJECTS + 1) * SyncObject.size)
        checks.log, checks.origins = (
            self._new((LOG_LENGTH + 1) * Entry.size),
            self._new(LOG_LENGTH * Origin.size),
        )

    def _add_stamps(self, address: int, allocation: Allocation, block: Any = None) -> Stamps:
        stamps = Stamps(Shadow.at(address), allocation, self._footprint.granule(allocation) or 4)
        self._stamps.append((stamps, block))
        self._memory.append(stamps.storage)
        return stamps

    def allocated(self, machine: "Machine", allocation: Allocation) -> None:
        allocation.region.checks = 0
        if allocation.is_freed:
            return
        if allocation.space == Space.SHARED:
            allocation.region.checks = BlockChecks.size + len(self._shared) * Shadow.size
            self._shared.append(allocation)
        elif allocation.space == Space.GLOBAL and (
            self._footprint.granule(allocation) or not allocation.is_defined
        ):
            allocation.region.checks = self._new(Shadow.size)
            stamps = self._add_stamps(allocation.region.checks, allocation)
            stamps.mark_undefined()
            is_variable = allocation in machine.kernel.device.variables.values()
            stamps.record.is_result = not machine.seats and not is_variable

    def seat_added(self, machine: "Machine", seat: Seat) -> None:
        self._checks.is_crowded = len(machine.seats) > 1 or len(seat.blocks) > 1
        for block, warps in zip(seat.blocks, seat.warps, strict=True):
            own_size = BlockChecks.size + len(self._shared) * Shadow.size
            block.checks = self._new(own_size + len(warps) * WarpChecks.size)
            self._blocks.append(BlockChecks.at(block.checks))
            for allocation in self._shared:
                self._add_stamps(block.checks + allocation.region.checks, allocation, self._blocks[-1])
            for index, warp in enumerate(warps):
                warp.checks = block.checks + own_size + index * WarpChecks.size
                self._warps.append(WarpChecks.at(warp.checks))

    def edited(self, warp: WarpView, lane: int, allocation: Allocation, offset: int, size: int) -> None:
        if allocation.space == Space.LOCAL:
            for word in range(offset - offset % 4, offset + size, 4):
                row = (
                    warp.record.bases[Space.LOCAL] - warp.address + (allocation.region.host + word) // 4 * ROW
                )
                warp.set(Reg(row, 32).companion, lane, 0)
        for stamps, block in self._stamps:
            if stamps.allocation is allocation and (
                not block or ctypes.addressof(block) == warp.block.checks
            ):
                stamps.mark_defined(offset, size, block.first if block else 0)

    def slice_ends(self, machine: "Machine") -> None:
        if self._checks.now >= LAST_EPOCH - EPOCH:
            self._restart_epochs()

    def _restart_epochs(self) -> None:
        """All that has happened so far counts as ordered from here on."""
        for stamps, block in self._stamps:
            stamps.forget_history(block.first if block else 0)
        checks = self._checks
        owners = (ctypes.c_uint32 * (len(self._blocks) + 2)).from_address(checks.owners)
        ctypes.memset(checks.sync_buckets, 0, 2 * SYNC_BUCKETS)
        ctypes.memset(checks.sync_objects, 0, SyncObject.size)
        checks.published = 0
        for warp in self._warps:
            ctypes.memset(ctypes.addressof(warp), 0, WarpChecks.size)
            warp.groups = warp.commits_differ = 1
        for epoch, block in enumerate(self._blocks, 2):
            ctypes.memset(ctypes.addressof(block.common), 0, Clock.size)
            ctypes.memset(ctypes.addressof(block.set_ups), 0, ctypes.sizeof(block.set_ups))
            checks.now = block.now = block.settled = block.oldest_own = epoch * EPOCH
            block.first, owners[epoch] = EPOCH, block.number
            block.fenced = block.fenced_for_all = 0

    def _is_still_true(self, entry: Any, machine: "Machine") -> bool:
        """An undefined value that is overwritten before the launch ends was only a copy."""
        steps = machine.kernel.steps
        if entry.problem != Problem.UNDEFINED_RESULT or machine.core.live_clusters:
            return not excuses.is_guess(steps, entry)
        fellows = excuses.fellow_stores(steps, entry.pc)
        results = (stamps for stamps, _ in self._stamps if stamps.record.is_result)
        return any(stamps.holds_undefined_from(entry.pc, fellows) for stamps in results)

    def reporting(self, machine: "Machine") -> None:
        log = [
            (entry, Origin.at(self._checks.origins + index * Origin.size))
            for index, entry in enumerate(self.entries())
            if self._is_still_true(entry, machine)
        ]
        machine.findings = Wording(machine).findings(
            log, lambda entry: int(self._counts[entry.pc, entry.problem])
        )

    def entries(self) -> list[Any]:
        """The log's entries, oldest first: each has the `pc`, `block` and linear `thread` of a problem."""
        return [Entry.at(self._checks.log + index * Entry.size) for index in range(self._checks.logged)]

    def launch_ends(self, machine: "Machine") -> None:
        for stamps, block in self._stamps:
            if block is None:
                stamps.keep_undefined()
                stamps.allocation.region.checks = 0
