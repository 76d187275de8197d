"""The observer that logs accesses to watched memory."""

from collections.abc import Callable

from ptxsim.debug.compiled.controls import MOST_HITS, READS, WRITES, Controls, Extent, Hit, Range
from ptxsim.debug.compiled.probes import is_block
from ptxsim.engine.addressing import local_host
from ptxsim.engine.context import Context
from ptxsim.engine.emitters import Needs, emitter_for
from ptxsim.engine.machine import Machine
from ptxsim.engine.memory import Allocation
from ptxsim.engine.native.flow import Variable, count_to, each_bit, load, loop, when
from ptxsim.engine.native.lanes import U8, U32, U64, WARP, Value, maximum, minimum, where
from ptxsim.engine.native.routines import routine
from ptxsim.engine.observers import HALF, Access, Observer, Place, Site
from ptxsim.engine.state import ROW, Block, Region, Space, Warp

_KINDS = {"read": READS, "write": WRITES, "update": READS | WRITES}


def _value_of(hit: Hit) -> Value:
    bits = Variable(U64(0))
    with count_to(hit.length) as byte:
        bits.value |= U64(load(hit.host + U64((byte >> 2) * hit.word_gap + (byte & 3)), U8)) << byte * 8
    return bits.value


@routine(Controls)
def read_new_values(controls: Controls) -> None:
    with count_to(controls.hit_count) as index:
        hit = Hit(controls.hits).after(index)
        hit.new_bits = _value_of(hit)


@routine(Warp, U32, U32, U64, Region, Block, U64, U64, U32)
def _log_lane(
    warp: Warp,
    pc: Value,
    kind: Value,
    space: Value,
    region: Region,
    owner: Block,
    offset: Value,
    size: Value,
    lane: Value,
) -> None:
    controls, following = Controls(warp.core.debugger), Variable(Extent(region.debugger).first)
    is_local = space == Space.LOCAL
    with loop() as all_seen:
        all_seen.jump_if(following.value == 0)
        watched = Range(following.value)
        following.value = watched.next
        is_wanted = kind & watched.kinds != 0
        is_wanted &= (watched.has_block == 0) | is_block(owner, watched.block)
        is_wanted &= (watched.has_thread == 0) | (warp.index * WARP + lane == watched.thread)
        start, end = maximum(offset, watched.start), minimum(offset + size, watched.end)
        with when(is_wanted & (start < end)):
            position = Variable(start - (start - watched.start) % watched.element)
            with loop() as logged:
                logged.jump_if((position.value >= end) | (controls.hit_count >= MOST_HITS))
                at, hit = position.value, Hit(controls.hits).after(controls.hit_count)
                host = region.host + at + where(space == Space.SHARED, owner.shared, 0)
                hit.host = where(is_local, local_host(warp, region, at) + U64(lane) * 4, host)
                hit.word_gap, hit.length = where(is_local, U32(ROW), 4), watched.element
                hit.warp, hit.pc, hit.lane, hit.offset = warp.address, pc, lane, at
                hit.number, hit.is_write, hit.old_bits = watched.number, kind & WRITES != 0, _value_of(hit)
                controls.hit_count += 1
                warp.core.attention = 1
                position.value = at + watched.element


@routine(Warp, U32, U32, U64, Region, U64, U64, U64, U64, U32)
def _log_warp(
    warp: Warp,
    pc: Value,
    kind: Value,
    space: Value,
    region: Region,
    low: Value,
    high: Value,
    stride: Value,
    size: Value,
    lanes: Value,
) -> None:
    with each_bit(lanes) as lane:
        offset = where(lane < HALF, low, high) + U64(lane & HALF - 1) * stride
        _log_lane(warp, pc, kind, space, region, warp.block, offset, size, lane)


def _if_near(
    site: Site, access: Access, region: Region, start: Value, end: Value, log: Callable[[], object]
) -> None:
    with when(region.debugger != 0, likely=False):
        extent, writes = Extent(region.debugger), access.kind != "read"
        overlaps = (start < extent.ends[writes]) & (end > extent.starts[writes])
        with when(overlaps, likely=False), when(Controls(site.core.debugger).armed != 0):
            log()


class Watcher(Observer):
    def __init__(self) -> None:
        self.on_allocated: Callable[[Allocation], None] = lambda allocation: None

    def allocated(self, machine: Machine, allocation: Allocation) -> None:
        self.on_allocated(allocation)

    @classmethod
    def before_step(cls, c: Context) -> None:
        if emitter_for(c.opcode.name, c.opcode.types).needs != Needs.NOTHING and c.opcode.name != "head":
            c.warp.retrying &= ~c.mask

    @classmethod
    def lane_access(cls, site: Site, access: Access, place: Place, size: Value, lane: Value) -> None:
        who = site.warp, site.pc, _KINDS[access.kind]
        what = place.space, place.region, place.block, place.offset, size, lane
        _if_near(
            site, access, place.region, place.offset, place.offset + size, lambda: _log_lane(*who, *what)
        )

    @classmethod
    def warp_access(
        cls, site: Site, access: Access, halves: tuple[Place, Place], stride: int, lanes: Value
    ) -> None:
        space, region, low, high = halves[0].space, halves[0].region, halves[0].offset, halves[1].offset
        who = site.warp, site.pc, _KINDS[access.kind]
        what = space, region, low, high, stride, access.size, lanes
        end = maximum(low, high) + max(HALF * stride, access.size)
        _if_near(site, access, region, minimum(low, high), end, lambda: _log_warp(*who, *what))

    @classmethod
    def local_access(cls, site: Site, access: Access, place: Place, lanes: Value) -> None:
        cls.warp_access(site, access, (place, place), 0, lanes)
