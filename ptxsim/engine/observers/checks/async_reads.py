"""A bulk store or a `wgmma` may read its shared memory at any time until the wait for its group.

The read is checked when it is issued, and again at that wait. One read stands for each group.
"""

from ptxsim.engine.codegen.addressing import place_in
from ptxsim.engine.codegen.context import Context
from ptxsim.engine.codegen.hooks import Landing, Site
from ptxsim.engine.codegen.scheduler import warp_of
from ptxsim.engine.native.flow import count_to, leave, when
from ptxsim.engine.native.lanes import S32, U32, U64, Value
from ptxsim.engine.native.records import Elements
from ptxsim.engine.native.routines import routine
from ptxsim.engine.observers.checks import ordering
from ptxsim.engine.observers.checks.log import note
from ptxsim.engine.observers.checks.races import name_other, shadow_of, visit_lanes
from ptxsim.engine.observers.checks.records import (
    EPOCH,
    OPEN_READS,
    BlockChecks,
    Intent,
    LaunchChecks,
    OpenRead,
    Shadow,
    Symptom,
    WarpChecks,
)
from ptxsim.engine.semantics.matrices.warpgroup import OPERAND_READ, WARPS
from ptxsim.engine.state.records import Space, Warp


def _product_reads(warp: Warp) -> OpenRead:
    """A warpgroup has one list, so the first of its warps to wait ends a read for all."""
    return WarpChecks.of(warp_of(warp.core, warp.block, warp.index & -WARPS)).product_reads


def _open(reads: OpenRead, group: Value, site: Site, place: Landing, size: Value | int, lane: Value) -> None:
    read = reads.after(group % OPEN_READS)
    read.region, read.offset, read.length = place.region, place.offset, size
    read.pc, read.lane, read.group = site.pc, lane, group
    read.since = LaunchChecks.of(site.core).now + EPOCH


def store_reads(site: Site, place: Landing, size: Value, lane: Value) -> None:
    own = WarpChecks.of(site.warp)
    with when(LaunchChecks.of(site.core).intent & Intent.HOLDS_SOURCE != 0):
        _open(own.store_reads, own.store_groups[lane], site, place, size, lane)


def product_reads(site: Site, start: Landing) -> None:
    first = start._replace(offset=site.core.hosts[0] - start.host)
    _open(_product_reads(site.warp), site.warp.product_groups, site, first, OPERAND_READ.size, U32(0))


@routine(Warp, U32, OpenRead)
def _close(warp: Warp, pc: Value, read: OpenRead) -> None:
    place, since = place_in(warp, U64(Space.SHARED), read.region, read.offset), read.since
    shadow, read.since = Shadow(shadow_of(place)), 0
    with count_to(read.length >> shadow.shift) as step:
        granule = (place.offset >> shadow.shift) + step
        stamp = Elements(shadow.writes, U32)[granule]
        with when(stamp >= since, likely=False):
            incident = note(Site(warp.core, warp, pc), Symptom.EARLY_REUSE, read.lane)
            name_other(incident, warp, place, granule, stamp, wrote=True)
            leave()
    visit_lanes(Site(warp.core, warp, read.pc), OPERAND_READ, place, read.length, U32(1) << read.lane)
    ordering.sync_warp(warp)


def _close_older(c: Context, reads: OpenRead, groups: Value) -> None:
    """`groups` counts those that each lane has committed."""
    active, pending = c.active, c.operand(0, S32)
    with count_to(OPEN_READS) as index:
        read = reads.after(index)
        is_open = read.since > BlockChecks.of(c.warp.block).first
        is_awaited = S32(groups[read.lane] - read.group) > pending
        with when(is_open & is_awaited & (active >> read.lane & 1 != 0)):
            _close(c.warp, c.pc, read)


def after_step(c: Context) -> None:
    name, own = c.opcode.name, WarpChecks.of(c.warp)
    if name == "cp.async.bulk.commit_group":
        own.store_groups.vector += U32(c.active.lanes())
    elif name == "cp.async.bulk.wait_group":
        _close_older(c, own.store_reads, own.store_groups.vector)
    elif name == "wgmma.wait_group":
        _close_older(c, _product_reads(c.warp), c.warp.product_groups)
    elif c.has("bulk_group"):
        ordering.new_epoch(c.core, c.warp.block)
