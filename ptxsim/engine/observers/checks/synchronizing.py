"""What each synchronising instruction means for the order of accesses, and the ways to misuse one."""

from ptxsim.engine.codegen.access import order_of, pointer
from ptxsim.engine.codegen.context import Context
from ptxsim.engine.codegen.hooks import Landing, Site
from ptxsim.engine.native.flow import each_bit, when
from ptxsim.engine.native.lanes import PRED, U32, U64, WARP, Value, lane_numbers, where
from ptxsim.engine.native.routines import routine
from ptxsim.engine.observers.checks import ordering
from ptxsim.engine.observers.checks.log import note, thread_of
from ptxsim.engine.observers.checks.records import (
    SET_UPS,
    THREAD_SHIFT,
    BlockChecks,
    FenceScope,
    Intent,
    LaunchChecks,
    Symptom,
)
from ptxsim.engine.semantics.barriers import barrier_operands
from ptxsim.engine.semantics.matrices.warpgroup import WARPS
from ptxsim.engine.state.records import Space, Warp, generic_base
from ptxsim.engine.state.steps import Sum
from ptxsim.isa import Effects


def _is_warp_wide(effects: Effects) -> bool:
    """Whether the lanes of a warp make its accesses together, for each other."""
    return effects.collective and bool(effects.loads or effects.stores or effects.asynchronous)


def _scope(c: Context) -> FenceScope:
    """A proxy fence has no scope, and orders nothing between threads, unless it also releases."""
    is_proxy_only = any(word.startswith("proxy") for word in c.opcode.modifiers) and not c.has("release")
    return (
        FenceScope.BLOCK
        if c.has("cta") or is_proxy_only
        else FenceScope.CLUSTER
        if c.has("cluster")
        else FenceScope.DEVICE
    )


def _warpgroup(c: Context) -> Value:
    """The key of the clock that its warps share."""
    return c.warp.block.address + U64(c.warp.index // WARPS)


def _intent(c: Context) -> int | None:
    effects = c.opcode.effects
    if effects.mbarrier and effects.asynchronous:
        return Intent.COMPLETES_COPIES | Intent.REPLACES
    if effects.mbarrier:
        return Intent.REPLACES | (Intent.ACQUIRES if effects.waits else 0)
    if effects.is_atomic or (effects.data and order_of(c) == "strong"):
        # `and` and `or` may set just the bits that will be looked at, as cooperative groups' barriers do.
        replaces = Intent.REPLACES if c.has("exch", "and", "or") else 0
        return Intent.ACQUIRES | replaces | (Intent.BLOCK_ONLY if _scope(c) == FenceScope.BLOCK else 0)
    if c.has("bulk_group"):
        return Intent.HOLDS_SOURCE
    return 0 if effects.accumulates else None


def before_step(c: Context) -> None:
    effects = c.opcode.effects
    if (intent := _intent(c)) is not None:
        LaunchChecks.of(c.core).intent = intent
    if effects.mbarrier and not effects.asynchronous:
        _follow_set_up(c)
    if (effects.mbarrier and effects.arrives) or (
        effects.asynchronous and (effects.mbarrier or effects.data)
    ):
        with when(c.active != 0):
            ordering.fence(
                c.warp, where(c.core.launch.cluster_size > 1, U32(FenceScope.CLUSTER), FenceScope.BLOCK)
            )
    elif effects.fences or (effects.data and effects.stores and c.has("release", "acq_rel")):
        with when(c.active != 0):
            ordering.fence(c.warp, U32(_scope(c)))
    elif _is_warp_wide(effects):
        ordering.sync_warp(c.warp)
        if effects.asynchronous:
            ordering.acquire(c.warp, _warpgroup(c))
    elif effects.block_barrier:
        _check_barrier(c)
    elif effects.has_members:
        _check_members(c)


def after_step(c: Context) -> None:
    name, effects = c.opcode.name, c.opcode.effects
    if (effects.has_members and effects.waits) or _is_warp_wide(effects):
        ordering.sync_warp(c.warp)
    elif name in ("wgmma.fence", "wgmma.commit_group", "wgmma.wait_group"):
        ordering.arrive(c.warp, _warpgroup(c))
        if name == "wgmma.wait_group":
            ordering.acquire(c.warp, _warpgroup(c))
    elif effects.data and not (effects.loads or effects.asynchronous or c.has("local")):
        checks = LaunchChecks.of(c.core)
        with when(checks.repeated != 0, likely=False):
            checks.repeated = 0
            ordering.sync_warp(c.warp)
    elif name == "barrier.cluster":
        phase = c.warp.block.cluster.address + U64(c.warp.cluster_arrivals & 1)
        if c.has("arrive"):
            ordering.arrive(c.warp, phase, FenceScope.CLUSTER)
            with when(c.warp.released != 0):  # the lanes still to come will start the next phase
                ordering.release(c.warp, phase ^ 1)
        else:
            ordering.acquire(c.warp, phase)
    elif name in ("cp.async.commit_group", "cp.async.wait_all", "cp.async.wait_group"):
        with when(c.active != 0):
            if name != "cp.async.wait_group":
                ordering.commit_copies(c.warp, c.active)
            if name != "cp.async.commit_group":
                ordering.await_copies(c.warp, c.operand(0, U32) if c.operands else 0)


def check_owner(site: Site, place: Landing, lane: Value) -> None:
    """A block's shared memory goes when the block exits, even if its cluster runs on."""
    with when(place.block.live == 0, likely=False):
        incident = note(site, Symptom.BLOCK_HAS_EXITED, lane)
        incident.space, incident.target = place.space, place.region.start + place.offset
        incident.other_block = BlockChecks.of(place.block).number


@routine(Warp, U32, U32, U32, U32)
def _check_set_up(warp: Warp, pc: Value, lane: Value, offset: Value, is_write: Value) -> None:
    block = BlockChecks.of(warp.block)
    set_up = block.set_ups.after(offset // 8 % SET_UPS)
    with when((set_up.offset == offset) & (set_up.stamp >= block.first)):
        with when(~ordering.is_ordered(warp, lane, set_up.stamp, is_write=True), likely=False):
            incident = note(Site(warp.core, warp, pc), Symptom.RACE, lane)
            incident.is_write, incident.space, incident.target = is_write, Space.SHARED, offset
            incident.other, incident.other_pc = set_up.stamp, set_up.pc
            incident.other_is_write, incident.other_block = 1, block.number


def _follow_set_up(c: Context) -> None:
    """Each use of an mbarrier must come after its `init`, whose stamp the first arrival replaces."""
    address = next((operand for operand in c.operands if isinstance(operand, Sum)), None)
    if address is None:
        return
    at, block = pointer(c, address), BlockChecks.of(c.warp.block)
    offsets = U32(at.address - (generic_base(Space.SHARED) if at.space == "generic" else 0))
    if c.opcode.name == "mbarrier.init":
        with each_bit(c.active) as lane:
            set_up = block.set_ups.after(offsets[lane] // 8 % SET_UPS)
            set_up.offset, set_up.pc = offsets[lane], c.pc
            set_up.stamp = block.now | thread_of(c.warp, lane) << THREAD_SHIFT
        return
    with when(c.active != 0):
        lane = c.active.trailing_zeros()
        _check_set_up(c.warp, c.pc, lane, offsets[lane], U32(not c.opcode.effects.waits))


def _check_members(c: Context) -> None:
    members = c.operand(-1, U32)
    outsiders = (members >> lane_numbers() & 1 == 0).bits() & c.mask
    with when(outsiders != 0, likely=False):
        lane = outsiders.trailing_zeros()
        note(c.site, Symptom.NOT_A_MEMBER, lane).other = members[lane]
    if not members.width:
        return
    with when((members != members[c.mask.trailing_zeros()]).bits() & c.mask != 0, likely=False):
        with each_bit(c.mask & ~outsiders) as lane:
            dissenters = (members != members[lane]).bits() & members[lane] & c.mask & ~outsiders
            with when(dissenters != 0):
                incident = note(c.site, Symptom.MASKS_DIFFER, lane)
                incident.other, incident.target = members[lane], members[dissenters.trailing_zeros()]


def _check_barrier(c: Context) -> None:
    number, expected = barrier_operands(c)
    number &= 15
    barrier, pcs = c.warp.block.barriers.after(number), BlockChecks.of(c.warp.block).barrier_pcs
    lane = c.mask.trailing_zeros()
    has_begun = barrier.arrived != 0
    if c.has("arrive"):
        ordering.arrive(c.warp, barrier.address)
    # A count of 0 stands for the whole block.
    differs = has_begun & (barrier.expected != expected) & (barrier.expected != 0) & (expected != 0)
    with when(differs | (expected % WARP != 0), likely=False):
        incident = note(c.site, Symptom.BARRIER_COUNT, lane)
        incident.other, incident.target = where(differs, barrier.expected, 0), expected
    if not c.whole_warp:
        has_begun |= (
            (c.warp.arrived & ~c.mask != 0) & (c.warp.released == 0) & (pcs[number] >> 24 == c.warp.index + 1)
        )
    is_aligned = PRED(c.opcode.name == "bar" or c.has("aligned")) & (expected == 0)
    other_pc = pcs[number] & 0xFFFFFF
    with when(is_aligned & has_begun & (other_pc != 0) & (other_pc != c.pc), likely=False):
        note(c.site, Symptom.SPLIT_BARRIER, lane).other_pc = other_pc
    with when(~has_begun):
        pcs[number] = where(is_aligned, c.pc | c.warp.index + 1 << 24, 0)
