"""From a device address to the host's memory, with bounds and alignment checked, lane by lane if need be."""

from functools import cache

from ptxsim.engine.native.flow import Variable, each_bit, leave, load, store, when
from ptxsim.engine.native.lanes import PRED, U32, U64, Type, Value, intrinsic, minimum, where
from ptxsim.engine.native.routines import Routine, routine
from ptxsim.engine.observers import Access, Mode, Place, Site
from ptxsim.engine.state import (
    GRANULE_SHIFT,
    RANK_SHIFT,
    ROW,
    WINDOW_OFFSET,
    WINDOW_SHIFT,
    Block,
    Core,
    Region,
    Space,
    Trouble,
    Warp,
)


def space_of(access: Access, address: Value) -> tuple[Value, Value]:
    """The space that a scalar address is in, and what to subtract to get its address there."""
    if access.space != "generic":
        return U64(Space[access.space.upper()]), U64(0)
    window = address >> WINDOW_SHIFT
    is_near = window - 1 < len(Space) - 1
    return where(is_near, window, Space.GLOBAL), where(is_near, (window << WINDOW_SHIFT) + WINDOW_OFFSET, 0)


def region_near(core: Core, space: Value, address: Value) -> Region:
    table = core.tables.after(space)
    granule = address >> where(space == Space.GLOBAL, U64(WINDOW_SHIFT), GRANULE_SHIFT)
    return Region(load(table.entries + minimum(granule, table.last) * 8, U64, fixed=True))


def within(access: Access, region: Region, offset: Value, size: Value | int) -> Value:
    limit = region.readable if access.kind == "read" else region.writable
    return offset < intrinsic("usub.sat", limit + 1, size)


def fits(access: Access, region: Region, offset: Value, size: Value | int) -> Value:
    """Regions start on a boundary of any access, so the offset tells the alignment."""
    return within(access, region, offset, size) & (offset & access.size - 1 == 0)


def place_in(warp: Warp, space: Value, region: Region, offset: Value) -> Place:
    relative = space.known is None or space.known == Space.SHARED
    host = region.host + offset + (warp.bases[space] if relative else 0)
    return Place(space, region, offset, host, warp.block)


def local_host(warp: Warp, region: Region, offset: Value) -> Value:
    """Local memory is interleaved by the word, as on a GPU, so that a warp's access is one row."""
    position = region.host + offset
    return warp.bases[Space.LOCAL] + (position >> 2) * ROW + (position & 3)


def may_be_local(access: Access) -> bool:
    return access.space in ("local", "generic")


@cache
def locate_lane(access: Access, mode: Mode) -> Routine:
    """(warp, pc, address, size, lane) -> the host address, or 0 once the fault is recorded."""

    @routine(Warp, U32, U64, U64, U32, result=U64, variant=(access, mode))
    def locate(warp: Warp, pc: Value, address: Value, size: Value, lane: Value) -> Value:
        core, block = warp.core, warp.block
        space, base = space_of(access, address)
        address -= base
        rank = (address >> RANK_SHIFT) - 1
        is_remote = (space == Space.SHARED) & (rank < U64(core.cluster_size))
        address = where(is_remote, address & (1 << RANK_SHIFT) - 1, address)
        owner = Block(where(is_remote, block.cluster.blocks.after(rank).address, block.address))
        region = region_near(core, space, address)
        offset = address - region.start
        # Only plain loads and stores know that local memory is interleaved.
        is_plain = PRED(access.kind != "update" and access.order != "async") & (size == access.size)
        inside = within(access, region, offset, size) & ((space != Space.LOCAL) | is_plain)
        with when(~inside | (offset & access.size - 1 != 0), likely=False):
            fault = core.fault
            fault.trouble = where(inside, U32(Trouble.MISALIGNED), Trouble.OUT_OF_BOUNDS)
            fault.lane, fault.space, fault.is_write = lane, space, access.kind != "read"
            fault.target, fault.length, fault.alignment = address, size, access.size
            leave(U64(0))
        host = region.host + offset + where(space == Space.SHARED, owner.shared, 0)
        host = where(space == Space.LOCAL, local_host(warp, region, offset) + U64(lane) * 4, host)
        for observer in mode.observers:
            observer.lane_access(
                Site(core, warp, pc), access, Place(space, region, offset, host, owner), size, lane
            )
        return host

    return locate


@cache
def locate_lanes(access: Access, mode: Mode) -> Routine:
    """(warp, pc, lanes) -> whether it faulted. Turns `core.addresses` into `core.hosts`."""

    @routine(Warp, U32, U32, result=U32, variant=(access, mode))
    def locate(warp: Warp, pc: Value, lanes: Value) -> Value:
        core = warp.core
        if access.space != "local":
            first = core.addresses[lanes.trailing_zeros() & 31]
            space, base = space_of(access, first)
            region = region_near(core, space, first - base)
            offsets = core.addresses.vector - (base + region.start)
            strays = (~fits(access, region, offsets, access.size)).bits() & lanes
            with when((strays == 0) & (space != Space.LOCAL), likely=True):
                start = place_in(warp, space, region, U64(0))
                core.hosts.vector = offsets + start.host
                for observer in mode.observers:
                    observer.scattered_access(Site(core, warp, pc), access, start, lanes)
                leave(U32(0))
        with each_bit(lanes) as lane:
            host = locate_lane(access, mode)(warp, pc, core.addresses[lane], access.size, lane)
            with when(host == 0, likely=False):
                leave(U32(1))
            core.hosts[lane] = host
        return U32(0)

    return locate


@cache
def transfer_lanes(access: Access, mode: Mode) -> Routine:
    """(warp, pc, lanes) -> whether it faulted. Moves data between `core.addresses` and `core.staging`."""

    def move(host: Value, staged: Value, piece: Type) -> None:
        target, source = (staged, host) if access.kind == "read" else (host, staged)
        store(target, load(source, piece))

    @routine(Warp, U32, U32, result=U32, variant=(access, mode))
    def transfer(warp: Warp, pc: Value, lanes: Value) -> Value:
        core = warp.core
        with when(locate_lanes(access, mode)(warp, pc, lanes) != 0, likely=False):
            leave(U32(1))
        whole = Variable(lanes)
        if may_be_local(access) and access.size > 4:
            local = lanes
            if access.space == "generic":
                local &= (core.addresses.vector >> WINDOW_SHIFT == Space.LOCAL).bits()
            whole.value = lanes & ~local
            with each_bit(local) as lane:
                for word in range(access.size // 4):
                    staged = core.staging.address + U64(lane) * access.size + 4 * word
                    move(core.hosts[lane] + word * ROW, staged, U32)
        with each_bit(whole.value) as lane:
            move(core.hosts[lane], core.staging.address + U64(lane) * access.size, Type("u", 8 * access.size))
        return U32(0)

    return transfer
