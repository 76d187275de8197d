"""What each synchronising instruction means for the order of accesses, and the ways to misuse one."""

from ptxsim.engine.checks import ordering
from ptxsim.engine.checks.log import note, thread_of
from ptxsim.engine.checks.records import (
    SET_UPS,
    THREAD_SHIFT,
    BlockChecks,
    Intent,
    LaunchChecks,
    Problem,
    Scope,
)
from ptxsim.engine.codegen.access import order_of, pointer
from ptxsim.engine.codegen.context import Context
from ptxsim.engine.native.flow import each_bit, when
from ptxsim.engine.native.lanes import PRED, U32, U64, WARP, Value, lane_numbers, where
from ptxsim.engine.native.routines import routine
from ptxsim.engine.observers import Place, Site
from ptxsim.engine.semantics.barriers import barrier_operands
from ptxsim.engine.semantics.matrices.warpgroup import WARPS
from ptxsim.engine.state import Space, Warp, generic_base
from ptxsim.engine.steps import Sum

_WITH_MEMBERS = ("shfl", "vote", "match", "redux", "elect")
# The lanes of a warp make these accesses together, for each other.
_WARP_WIDE = ("ldmatrix", "stmatrix", "wmma.load", "wmma.store", "wgmma.mma_async")
_MBARRIER_WAITS = ("mbarrier.test_wait", "mbarrier.try_wait")
_MBARRIER_ARRIVALS = ("mbarrier.arrive", "mbarrier.arrive_drop", "st.async", "red.async")


def _completes_copies(c: Context) -> bool:
    return c.opcode.name == "cp.async.mbarrier.arrive" or c.has("mbarrier::complete_tx::bytes")


def _scope(c: Context) -> Scope:
    """A proxy fence has no scope, and orders nothing between threads, unless it also releases."""
    is_proxy_only = any(word.startswith("proxy") for word in c.opcode.modifiers) and not c.has("release")
    return (
        Scope.BLOCK if c.has("cta") or is_proxy_only else Scope.CLUSTER if c.has("cluster") else Scope.DEVICE
    )


def _warpgroup(c: Context) -> Value:
    """The key of the clock that its warps share."""
    return c.warp.block.address + U64(c.warp.index // WARPS)


def _intent(c: Context) -> int | None:
    name = c.opcode.name
    if _completes_copies(c):
        return Intent.COMPLETES_COPIES | Intent.REPLACES
    if name.startswith("mbarrier."):
        return Intent.REPLACES | (Intent.ACQUIRES if name in _MBARRIER_WAITS else 0)
    if name in ("atom", "red") or (name in ("ld", "st") and order_of(c) == "strong"):
        # `and` and `or` may set just the bits that will be looked at, as cooperative groups' barriers do.
        replaces = Intent.REPLACES if c.has("exch", "and", "or") else 0
        return Intent.ACQUIRES | replaces | (Intent.BLOCK_ONLY if _scope(c) == Scope.BLOCK else 0)
    if c.has("bulk_group"):
        return Intent.HOLDS_SOURCE
    return 0 if name == "wgmma.mma_async" else None


def before_step(c: Context) -> None:
    name = c.opcode.name
    if (intent := _intent(c)) is not None:
        LaunchChecks(c.core.checks).intent = intent
    if name.startswith("mbarrier."):
        _follow_set_up(c)
    if name in ("fence", "membar") or (name in ("st", "atom", "red") and c.has("release", "acq_rel")):
        with when(c.active != 0):
            ordering.fence(c.warp, U32(_scope(c)))
    elif name in _MBARRIER_ARRIVALS or _completes_copies(c):
        with when(c.active != 0):
            ordering.fence(c.warp, where(c.core.cluster_size > 1, U32(Scope.CLUSTER), Scope.BLOCK))
    elif name in _WARP_WIDE:
        ordering.sync_warp(c.warp)
        if name == "wgmma.mma_async":
            ordering.acquire(c.warp, _warpgroup(c))
    elif name in ("bar", "barrier"):
        _check_barrier(c)
    elif name == "bar.warp.sync" or (name in _WITH_MEMBERS and c.has("sync")):
        _check_members(c)


def after_step(c: Context) -> None:
    name = c.opcode.name
    if name == "bar.warp.sync" or name in _WARP_WIDE:
        ordering.sync_warp(c.warp)
    elif name in ("wgmma.fence", "wgmma.commit_group", "wgmma.wait_group"):
        ordering.arrive(c.warp, _warpgroup(c))
        if name == "wgmma.wait_group":
            ordering.acquire(c.warp, _warpgroup(c))
    elif name == "st" and not c.has("local"):
        checks = LaunchChecks(c.core.checks)
        with when(checks.repeated != 0, likely=False):
            checks.repeated = 0
            ordering.sync_warp(c.warp)
    elif name == "barrier.cluster":
        phase = c.warp.block.cluster.address + U64(c.warp.cluster_arrivals & 1)
        if c.has("arrive"):
            ordering.arrive(c.warp, phase, Scope.CLUSTER)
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


def check_owner(site: Site, place: Place, lane: Value) -> None:
    """A block's shared memory goes when the block exits, even if its cluster runs on."""
    with when(place.block.live == 0, likely=False):
        entry = note(site, Problem.BLOCK_HAS_EXITED, lane)
        entry.space, entry.target = place.space, place.region.start + place.offset
        entry.other_block = BlockChecks(place.block.checks).number


@routine(Warp, U32, U32, U32, U32)
def _check_set_up(warp: Warp, pc: Value, lane: Value, offset: Value, is_write: Value) -> None:
    block = BlockChecks(warp.block.checks)
    set_up = block.set_ups.after(offset // 8 % SET_UPS)
    with when((set_up.offset == offset) & (set_up.stamp >= block.first)):
        with when(~ordering.is_ordered(warp, lane, set_up.stamp, is_write=True), likely=False):
            entry = note(Site(warp.core, warp, pc), Problem.RACE, lane)
            entry.is_write, entry.space, entry.target = is_write, Space.SHARED, offset
            entry.other, entry.other_pc = set_up.stamp, set_up.pc
            entry.other_is_write, entry.other_block = 1, block.number


def _follow_set_up(c: Context) -> None:
    """Each use of an mbarrier must come after its `init`, whose stamp the first arrival replaces."""
    address = next((operand for operand in c.operands if isinstance(operand, Sum)), None)
    if address is None:
        return
    at, block = pointer(c, address), BlockChecks(c.warp.block.checks)
    offsets = U32(at.address - (generic_base(Space.SHARED) if at.space == "generic" else 0))
    if c.opcode.name == "mbarrier.init":
        with each_bit(c.active) as lane:
            set_up = block.set_ups.after(offsets[lane] // 8 % SET_UPS)
            set_up.offset, set_up.pc = offsets[lane], c.pc
            set_up.stamp = block.now | thread_of(c.warp, lane) << THREAD_SHIFT
        return
    with when(c.active != 0):
        lane = c.active.trailing_zeros()
        _check_set_up(c.warp, c.pc, lane, offsets[lane], U32(c.opcode.name not in _MBARRIER_WAITS))


def _check_members(c: Context) -> None:
    members = c.operand(-1, U32)
    outsiders = (members >> lane_numbers() & 1 == 0).bits() & c.mask
    with when(outsiders != 0, likely=False):
        lane = outsiders.trailing_zeros()
        note(c.site, Problem.NOT_A_MEMBER, lane).other = members[lane]
    if not members.width:
        return
    with when((members != members[c.mask.trailing_zeros()]).bits() & c.mask != 0, likely=False):
        with each_bit(c.mask & ~outsiders) as lane:
            dissenters = (members != members[lane]).bits() & members[lane] & c.mask & ~outsiders
            with when(dissenters != 0):
                entry = note(c.site, Problem.MASKS_DIFFER, lane)
                entry.other, entry.target = members[lane], members[dissenters.trailing_zeros()]


def _check_barrier(c: Context) -> None:
    number, expected = barrier_operands(c)
    number &= 15
    barrier, pcs = c.warp.block.barriers.after(number), BlockChecks(c.warp.block.checks).barrier_pcs
    lane = c.mask.trailing_zeros()
    has_begun = barrier.arrived != 0
    if c.has("arrive"):
        ordering.arrive(c.warp, barrier.address)
    # A count of 0 stands for the whole block.
    differs = has_begun & (barrier.expected != expected) & (barrier.expected != 0) & (expected != 0)
    with when(differs | (expected % WARP != 0), likely=False):
        entry = note(c.site, Problem.BARRIER_COUNT, lane)
        entry.other, entry.target = where(differs, barrier.expected, 0), expected
    if not c.whole_warp:
        has_begun |= (
            (c.warp.arrived & ~c.mask != 0) & (c.warp.released == 0) & (pcs[number] >> 24 == c.warp.index + 1)
        )
    is_aligned = PRED(c.opcode.name == "bar" or c.has("aligned")) & (expected == 0)
    other_pc = pcs[number] & 0xFFFFFF
    with when(is_aligned & has_begun & (other_pc != 0) & (other_pc != c.pc), likely=False):
        note(c.site, Problem.SPLIT_BARRIER, lane).other_pc = other_pc
    with when(~has_begun):
        pcs[number] = where(is_aligned, c.pc | c.warp.index + 1 << 24, 0)
