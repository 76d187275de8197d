"""Stamps global and shared memory. A vector filter passes what is plainly in order, and the rest is decided
lane by lane."""

from functools import cache

from ptxsim.engine.checks import ordering
from ptxsim.engine.checks.log import note, note_origin, thread_of
from ptxsim.engine.checks.records import (
    ASYNC,
    EPOCH,
    EPOCH_SHIFT,
    FLAG_BITS,
    LAST_EPOCH,
    SEVERAL,
    STRONG,
    THREAD_BITS,
    THREAD_SHIFT,
    UNDEFINED,
    BlockChecks,
    Intent,
    LaunchChecks,
    Problem,
    Shadow,
    WarpChecks,
)
from ptxsim.engine.native.flow import Label, Variable, count_to, each_bit, load, section, store, when
from ptxsim.engine.native.lanes import PRED, U16, U32, U64, WARP, Type, Value, any_lane, constants, where
from ptxsim.engine.native.records import Elements
from ptxsim.engine.native.routines import Routine, routine
from ptxsim.engine.observers import HALF, Access, Place, Site
from ptxsim.engine.state import Block, Region, Space, Warp


def shadow_of(place: Place) -> Value:
    """0 where there is nothing to check. A shared region has a shadow in each block."""
    if place.space.known == Space.GLOBAL:
        return place.region.checks
    return place.region.checks + where(place.space == Space.SHARED, place.block.checks, 0)


def _stamp(warp: Warp, lane: Value, access: Access, space: Value) -> Value:
    flags = U32(STRONG if access.order == "strong" else 0)
    if access.order == "async" and access.kind == "write":
        flags = where(space == Space.SHARED, U32(ASYNC), 0)
    elif access.order == "async" and access.kind == "update":
        flags = U32(STRONG)
    return BlockChecks(warp.block.checks).now | thread_of(warp, lane) << THREAD_SHIFT | flags


def _is_same_thread(stamp: Value, mine: Value) -> Value:
    return (stamp ^ mine) & THREAD_BITS == 0


def _next_reader(old: Value, mine: Value, block: BlockChecks, is_shared: Value) -> tuple[Value, Value]:
    """A reader that may not be ordered before this one stays. Returns whether it does, and the new stamp."""
    of_other_block = ~is_shared & (old != 0) & (old < block.oldest_own)
    stays = ((old >= block.now) | of_other_block) & ((old & STRONG == 0) | (mine & STRONG != 0))
    is_mine = _is_same_thread(old, mine) & ~of_other_block
    return stays, where(stays, old | where(is_mine | (mine & STRONG != 0), U32(0), SEVERAL), mine)


class _Visit:
    """The full decision, for lanes that touch the same bytes. Only reads come several at a time."""

    def __init__(self, access: Access, site: Site, place: Place, lanes: Value) -> None:
        self.access, self.site, self.place, self.lanes = access, site, place, lanes
        self.warp, self.shadow = site.warp, Shadow(shadow_of(place))
        self.checks, self.block = LaunchChecks(site.core.checks), BlockChecks(site.warp.block.checks)
        self.lane = lanes.trailing_zeros()
        self.mine = _stamp(site.warp, self.lane, access, place.space)
        self.is_shared = place.space == Space.SHARED
        self.is_strong = PRED(access.order == "strong" or access.kind == "update")
        self.reported = Variable(PRED(0))

    def _report(
        self, problem: Problem | Value, lane: Value, granule: Value, stamp: Value, *, wrote: bool
    ) -> None:
        with when(~self.reported.value):
            self.reported.value = PRED(1)
            entry, shadow = note(self.site, problem, lane), self.shadow
            entry.is_write, entry.space = self.access.kind != "read", self.place.space
            entry.target = self.place.region.start + (granule << shadow.shift)
            entry.other, entry.other_is_write = stamp, wrote
            entry.other_pc = Elements(shadow.write_sites if wrote else shadow.read_sites, U16)[granule]
            entry.other_block = Elements(self.checks.owners, U32)[stamp >> EPOCH_SHIFT]

    def _is_stale(self, stamp: Value) -> Value:
        return self.is_shared & (stamp < BlockChecks(self.place.block.checks).first)

    def _conflicts(self, lane: Value, stamp: Value, *, wrote: bool) -> Value:
        flags = stamp & (FLAG_BITS if wrote else STRONG)
        both_strong = self.is_strong & (flags == STRONG)
        if wrote:
            both_strong |= self.is_strong & (flags == UNDEFINED)  # which hides whether it was strong
            both_strong |= PRED(self.access.order == "async" and self.access.kind != "read") & (
                flags == ASYNC
            )
        return (
            ~both_strong
            & ~self._is_stale(stamp)
            & ~ordering.is_ordered(self.warp, lane, stamp, is_write=wrote)
        )

    def _writes_the_same(self, granule: Value, stamp: Value) -> Value:
        """As memory holds, or as the other lane of this very instruction is about to write."""
        access, staging = self.access, self.site.core.staging.address
        if not access.is_staged:
            return PRED(0)
        data = Type("u", 8 * access.size)
        new = load(staging + U64(self.lane) * access.size, data)
        other = (stamp & THREAD_BITS) >> THREAD_SHIFT
        is_this_step = Elements(self.shadow.write_sites, U16)[granule] == U16(self.site.pc)
        others = load(staging + U64(other % WARP) * access.size, data)
        return (new == load(self.place.host, data)) | is_this_step & (other >> 5 == self.warp.index) & (
            new == others
        )

    def _check_last_write(self, granule: Value, stamp: Value) -> None:
        lane = self.lane
        if self.access.kind == "read":
            # Of several readers, one who is not the writer.
            others = self.lanes & self.lanes - 1
            is_writer = _is_same_thread(stamp, self.mine) & (stamp >= self.block.first)
            lane = where(is_writer & (others != 0), others.trailing_zeros(), lane)
        with when(self._conflicts(lane, stamp, wrote=True), likely=False):
            with when(~self._writes_the_same(granule, stamp)):
                is_early = (stamp & FLAG_BITS == ASYNC) & PRED(self.access.kind == "read")
                problem = where(is_early, U32(Problem.UNFINISHED_COPY), Problem.RACE)
                self._report(problem, lane, granule, stamp, wrote=True)

    def _check_reader(self, granule: Value, stamp: Value) -> None:
        with when(self._conflicts(self.lane, stamp, wrote=False), likely=False):
            self._report(Problem.RACE, self.lane, granule, stamp, wrote=False)
        # Nothing in this block has synchronised since, so the reader who is not named cannot be ordered.
        knows_no_block = (
            WarpChecks(self.warp.checks).known.other_blocks | self.block.common.other_blocks
        ) == 0
        is_fresh = (stamp >= self.block.now) & knows_no_block
        with when((stamp & FLAG_BITS == SEVERAL) & is_fresh & (self.checks.now != LAST_EPOCH), likely=False):
            self._report(Problem.RACE_WITH_READERS, self.lane, granule, stamp, wrote=False)

    def run(self, size: Value) -> None:
        access, shadow, checks, offset = self.access, self.shadow, self.checks, self.place.offset
        writes, reads = Elements(shadow.writes, U32), Elements(shadow.reads, U32)
        first, granule_size = offset >> shadow.shift, U64(1) << shadow.shift
        count = (offset + size + granule_size - 1 >> shadow.shift) - first
        is_undefined, cleared = Variable(count != 0), Variable(U32(-1))
        # A write to part of a granule would seem to race with its neighbours.
        is_exact = PRED(access.kind == "read") | ((offset | size) & granule_size - 1 == 0)
        with when(self.place.block.address != self.warp.block.address, likely=False):
            shadow.filter_shift = U32.max
        with count_to(count) as step:
            stamp = writes[first + step]
            with when(stamp != cleared.value):
                cleared.value = stamp
                is_undefined.value &= (stamp & FLAG_BITS == UNDEFINED) | self._is_stale(stamp)
                with when(is_exact):
                    self._check_last_write(first + step, stamp)
        if access.kind != "write":
            ignores_old = checks.intent & Intent.REPLACES != 0 if access.kind == "update" else PRED(0)
            with when(is_undefined.value & ~ignores_old & ~self.reported.value, likely=False):
                checks.undefined |= self.lanes
                with when((writes[first] < EPOCH) | self._is_stale(writes[first])):
                    note_origin(self.site, self.lane, self.place.space, self.place.region.start + offset)
        if access.kind == "read":
            self._stamp_reads(first, count)
            return
        mine = self.mine
        if access.order != "async":
            stores_undefined = checks.undefined & self.lanes != 0
            mine = where(stores_undefined, mine & ~FLAG_BITS | UNDEFINED, mine)
            with when(stores_undefined & (shadow.is_result != 0), likely=False):
                entry = note(self.site, Problem.UNDEFINED_RESULT, self.lane)
                entry.space, entry.target = self.place.space, self.place.region.start + offset
        cleared.value = U32(0)
        with count_to(count) as step:
            granule = first + step
            with when(is_exact & (shadow.was_read != 0)), when(reads[granule] != cleared.value):
                cleared.value = reads[granule]
                self._check_reader(granule, reads[granule])
            # A thread's atomic does not make its earlier plain write safe for others.
            with when(writes[granule] != where(mine & FLAG_BITS == STRONG, mine & ~STRONG, U32(-1))):
                writes[granule] = where(is_exact, mine, where(self.is_shared, self.block.first, 0))
                Elements(shadow.write_sites, U16)[granule] = self.site.pc

    def _stamp_reads(self, first: Value, count: Value) -> None:
        shadow, lanes = self.shadow, self.lanes
        # The last of several readers is the least likely to be the next writer.
        mine = _stamp(self.warp, 31 - lanes.leading_zeros(), self.access, self.place.space)
        mine |= where(lanes & lanes - 1 != 0, U32(SEVERAL), 0)
        reads, sites = Elements(shadow.reads, U32), Elements(shadow.read_sites, U16)
        shadow.was_read = 1
        with count_to(count) as step:
            stays, reads[first + step] = _next_reader(reads[first + step], mine, self.block, self.is_shared)
            sites[first + step] = where(stays, sites[first + step], U16(self.site.pc))


@cache
def _visit(access: Access) -> Routine:
    @routine(Warp, U32, U64, Region, U64, U64, Block, U64, U32, variant=access)
    def visit(
        warp: Warp, pc: Value, space: Value, region: Region, offset: Value, host: Value, owner: Block,
        size: Value, lanes: Value,
    ) -> None:  # fmt: skip
        _Visit(access, Site(warp.core, warp, pc), Place(space, region, offset, host, owner), lanes).run(size)

    return visit


def visit_lanes(site: Site, access: Access, place: Place, size: Value | int, lanes: Value) -> None:
    with when(place.region.checks != 0):
        _visit(access)(site.warp, site.pc, *place, size, lanes)


def _stamp_half(
    site: Site, access: Access, place: Place, stride: int, first_lane: int, lanes: Value, undecided: Label
) -> None:
    """Stamps a half-warp's granules. If a lane needs a decision, it jumps away having changed nothing."""
    warp, shadow, is_shared = site.warp, Shadow(shadow_of(place)), place.space == Space.SHARED
    shift = min(access.size, 4).bit_length() - 1
    per_lane = access.size >> shift
    width = per_lane * (HALF if stride else 1)
    undecided.jump_if(shadow.filter_shift != shift, likely=False)
    block, granule = BlockChecks(warp.block.checks), place.offset >> shift
    if stride:
        numbers = [index // per_lane for index in range(width)]
        mine = _stamp(warp, first_lane + constants(U32, numbers), access, place.space)
        chosen, is_several = lanes & constants(U32, [1 << number for number in numbers]) != 0, PRED(0)
    else:
        mine = _stamp(warp, first_lane + 31 - lanes.leading_zeros(), access, place.space)
        chosen, is_several = PRED(1), lanes & lanes - 1 != 0
    width = 0 if width == 1 else width
    at_writes, at_reads = shadow.writes + granule * 4, shadow.reads + granule * 4

    def require(passes: Value) -> None:
        undecided.jump_if(any_lane(chosen & ~passes), likely=False)

    def put(at: Value, new: Value, changed: Value) -> None:
        store(at, where(changed, new.spread(width), load(at, new.type, width)))

    # Plainly in order are the host, this block before its last full barrier, and this very thread.
    oldest = where(is_shared, block.first, block.oldest_own)
    writes = load(at_writes, U32, width)
    is_settled = (writes < block.settled) & (writes >= oldest)
    is_mine = (writes >= oldest) & (writes < block.now + EPOCH) & _is_same_thread(writes, mine)
    if access.kind == "read":
        require((is_settled | is_mine & ~is_several | ~is_shared & (writes == 0)) & (writes & UNDEFINED == 0))
        mine |= where(is_several, U32(SEVERAL), 0)
        stays, reader = _next_reader(load(at_reads, U32, width), mine, block, is_shared)
        put(at_reads, reader, chosen)
        put(shadow.read_sites + granule * 2, U16(site.pc), chosen & ~stays)
        shadow.was_read = 1
        return
    unused = where(is_shared, block.first, FLAG_BITS + 1)  # a stamp below this was left by nobody who matters
    require((is_settled | is_mine) & (writes & FLAG_BITS != ASYNC) | (writes < unused))
    with when(shadow.was_read != 0):
        reads = load(at_reads, U32, width)
        is_mine = _is_same_thread(reads, mine) & (reads & SEVERAL == 0) & (reads < block.now + EPOCH)
        require((reads >= oldest) & ((reads < block.settled) | is_mine) | (reads < unused))
    put(at_writes, mine, chosen)
    put(shadow.write_sites + granule * 2, U16(site.pc), chosen)


@cache
def _visit_warp(access: Access, stride: int) -> Routine:
    @routine(Warp, U32, U64, Region, U64, U64, U64, U32, variant=(access, stride))
    def visit(
        warp: Warp,
        pc: Value,
        space: Value,
        region: Region,
        low: Value,
        high: Value,
        start: Value,
        lanes: Value,
    ) -> None:
        site = Site(warp.core, warp, pc)
        if access.space != "generic":
            space = U64(Space[access.space.upper()])
        is_plain = PRED(access.kind == "read") | (LaunchChecks(site.core.checks).undefined & lanes == 0)
        for first_lane, offset in ((0, low), (HALF, high)):
            place, half = (
                Place(space, region, offset, start + offset, warp.block),
                lanes >> first_lane & 0xFFFF,
            )
            with section() as done:
                done.jump_if(half == 0, likely=False)
                with section() as undecided:
                    undecided.jump_if(~is_plain, likely=False)
                    _stamp_half(site, access, place, stride, first_lane, half, undecided)
                    done.jump()
                if not stride:
                    visit_lanes(site, access, place, access.size, half << first_lane)
                    done.jump()
                with each_bit(half) as lane:
                    moved = place._replace(
                        offset=offset + U64(lane) * stride, host=place.host + U64(lane) * stride
                    )
                    visit_lanes(site, access, moved, access.size, U32(1 << first_lane) << lane)

    return visit


def visit_warp(site: Site, access: Access, halves: tuple[Place, Place], stride: int, lanes: Value) -> None:
    low, high = halves
    with when(low.region.checks != 0):
        start = low.host - low.offset
        _visit_warp(access, stride)(
            site.warp, site.pc, low.space, low.region, low.offset, high.offset, start, lanes
        )
