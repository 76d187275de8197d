"""Which accesses happen before which, by PTX's memory model. Each warp keeps one clock."""

from ptxsim.engine.codegen.scheduler import warp_of
from ptxsim.engine.codegen.special import block_number
from ptxsim.engine.native.flow import Variable, each_bit, fill_bytes, leave, loop, when
from ptxsim.engine.native.lanes import U8, U16, U32, U64, Value, maximum, where
from ptxsim.engine.native.records import Elements
from ptxsim.engine.native.routines import routine
from ptxsim.engine.observers.checks.records import (
    ASYNC,
    EPOCH,
    EPOCH_SHIFT,
    FLAG_BITS,
    LAST_EPOCH,
    SYNC_BUCKETS,
    SYNC_OBJECTS,
    THREAD_BITS,
    THREAD_SHIFT,
    BlockChecks,
    Clock,
    FenceScope,
    Intent,
    LaunchChecks,
    SyncObject,
    WarpChecks,
)
from ptxsim.engine.state.records import Barrier, Block, Core, Warp

_HASH_FACTOR = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio


def new_epoch(core: Core, block: Block) -> Value:
    checks, own = LaunchChecks.of(core), BlockChecks.of(block)
    now = checks.now
    with when(now >= LAST_EPOCH - EPOCH, likely=False):
        core.schedule.deadline = 0  # Python starts the count again. Until then no race is reported.
    now = where(now == LAST_EPOCH, now, now + EPOCH)
    own.oldest_own = where((checks.is_crowded != 0) & (own.now != checks.now), now, own.oldest_own)
    checks.now = own.now = now
    Elements(checks.owners, U32)[now >> EPOCH_SHIFT] = own.number
    return now


def start_block(core: Core, block: Block) -> None:
    """Most of what the last block here knew may stay: it is older than anything that this one does."""
    own = BlockChecks.of(block)
    own.number = block_number(core, block)
    own.first = own.settled = own.oldest_own = new_epoch(core, block)
    own.common.other_blocks = own.common.cluster = own.has_news = own.fenced = own.fenced_for_all = 0
    with each_bit(block.live) as index:
        warp = WarpChecks.of(warp_of(core, block, index))
        warp.known.other_blocks = warp.known.cluster = warp.has_fenced = warp.groups = warp.commits_differ = 0


def _merge(target: Clock, source: Clock) -> None:
    target.warps.vector = maximum(target.warps.vector, source.warps.vector)
    target.copies.vector = maximum(target.copies.vector, source.copies.vector)
    target.cluster = maximum(target.cluster, source.cluster)
    target.other_blocks = maximum(target.other_blocks, source.other_blocks)


@routine(Core, U64, U32, result=U64)
def _find_object(core: Core, key: Value, may_add: Value) -> None:
    """Object 0 stands for all that found no room, which only makes more accesses look ordered."""
    checks, position = LaunchChecks.of(core), Variable(key * _HASH_FACTOR >> 40)
    buckets, objects = Elements(checks.sync_buckets, U16), checks.sync_objects
    with loop() as is_absent:
        number = buckets[position.value % SYNC_BUCKETS]
        is_absent.jump_if(number == 0)
        with when(objects.after(number).key == key):
            leave(objects.after(number).address)
        position.value += 1
    with when((may_add == 0) | (checks.published == SYNC_OBJECTS)):
        leave(objects.address)
    checks.published += 1
    buckets[position.value % SYNC_BUCKETS] = checks.published
    added = objects.after(checks.published)
    added.key = key
    fill_bytes(added.clock.address, U8(0), Clock.size)
    leave(added.address)


def _clock_of(core: Core, key: Value, *, releasing: bool) -> Clock:
    return SyncObject(_find_object(core, key, releasing)).clock


def sync_warp(warp: Warp) -> None:
    WarpChecks.of(warp).known.warps[warp.index] = new_epoch(warp.core, warp.block)


def _start_fencing(own: WarpChecks) -> None:
    with when(own.has_fenced == 0):
        fill_bytes(own.fenced.address, U8(0), Clock.size)
    own.has_fenced = 1


@routine(Warp, U32)
def fence(warp: Warp, scope: Value) -> None:
    own, now = WarpChecks.of(warp), new_epoch(warp.core, warp.block)
    _start_fencing(own)
    _merge(own.fenced, own.known)
    _merge(own.fenced, BlockChecks.of(warp.block).common)
    own.fenced.warps[warp.index] = now
    with when(scope != FenceScope.BLOCK):
        own.fenced.cluster = BlockChecks.of(warp.block).fenced = now
    with when(scope == FenceScope.DEVICE):
        own.fenced.other_blocks = BlockChecks.of(warp.block).fenced_for_all = now


@routine(Warp, U64)
def release(warp: Warp, key: Value) -> None:
    _merge(_clock_of(warp.core, key, releasing=True), WarpChecks.of(warp).fenced)


@routine(Warp, U64)
def acquire(warp: Warp, key: Value) -> None:
    _merge(WarpChecks.of(warp).known, _clock_of(warp.core, key, releasing=False))
    BlockChecks.of(warp.block).has_news = 1


@routine(Warp, U64)
def _release_copies(warp: Warp, key: Value) -> None:
    clock, now = _clock_of(warp.core, key, releasing=True), new_epoch(warp.core, warp.block)
    clock.copies[warp.index] = now
    clock.cluster = where(warp.core.launch.cluster_size > 1, now, clock.cluster)


def may_synchronize(warp: Warp) -> Value:
    """Until there is a fence, strong accesses order nothing."""
    checks = LaunchChecks.of(warp.core)
    return checks.published | WarpChecks.of(warp).has_fenced | checks.intent & Intent.COMPLETES_COPIES != 0


def strong_access(warp: Warp, key: Value, *, reads: bool, writes: bool) -> None:
    """A strong write after a fence releases. Any strong read acquires: much real code omits that fence."""
    checks = LaunchChecks.of(warp.core)
    if reads:
        with when((checks.published != 0) & (checks.intent & Intent.ACQUIRES != 0)):
            acquire(warp, key)
    if writes:
        with when(WarpChecks.of(warp).has_fenced != 0):
            release(warp, key)
        with when(checks.intent & Intent.COMPLETES_COPIES != 0):
            _release_copies(warp, key)


def commit_copies(warp: Warp, lanes: Value) -> None:
    own = WarpChecks.of(warp)
    own.group_ends[own.groups % own.group_ends.length] = new_epoch(warp.core, warp.block)
    own.groups += 1
    own.commits_differ |= U32(lanes != warp.live)


@routine(Warp, U32)
def await_copies(warp: Warp, pending: Value) -> None:
    """All but the last `pending` groups have landed. If lanes count their groups apart, all have."""
    own = WarpChecks.of(warp)
    pending = where(own.commits_differ != 0, 0, pending)
    with when(own.groups <= pending):
        leave()
    landed = own.group_ends[(own.groups - pending - 1) % own.group_ends.length]
    own.known.copies[warp.index] = maximum(own.known.copies[warp.index], landed)
    BlockChecks.of(warp.block).has_news = 1


def arrive(warp: Warp, key: Value, scope: FenceScope = FenceScope.BLOCK) -> None:
    fence(warp, U32(scope))
    release(warp, key)


@routine(Core, Block)
def _share_fence(core: Core, block: Block) -> None:
    """The usual way to publish a block's writes: the writers fence, all meet, and any one sets the flag."""
    own = BlockChecks.of(block)
    with each_bit(block.live) as index:
        warp = WarpChecks.of(warp_of(core, block, index))
        _start_fencing(warp)
        warp.fenced.cluster = maximum(warp.fenced.cluster, own.fenced)
        warp.fenced.other_blocks = maximum(warp.fenced.other_blocks, own.fenced_for_all)
    own.fenced = 0


def open_barrier(core: Core, block: Block, barrier: Barrier) -> None:
    own, everyone = BlockChecks.of(block), U32(-1) >> 32 - core.launch.warp_count
    is_full = (barrier.sleepers == everyone) | (barrier.expected == 0) & (barrier.sleepers == block.live)
    with when(~is_full, likely=False):
        with each_bit(barrier.sleepers) as index:
            arrive(warp_of(core, block, index), barrier.address)
        with each_bit(barrier.sleepers) as index:
            acquire(warp_of(core, block, index), barrier.address)
    with when(is_full, likely=True):
        own.settled = new_epoch(core, block)
        with when(own.fenced != 0, likely=False):
            _share_fence(core, block)
        with when(own.has_news != 0):
            own.has_news = 0
            with each_bit(everyone) as index:
                _merge(own.common, WarpChecks.of(warp_of(core, block, index)).known)


def is_ordered(warp: Warp, lane: Value, stamp: Value, *, is_write: bool) -> Value:
    """Whether the access that left `stamp` happens before what this lane does now."""
    checks, block, known = (
        LaunchChecks.of(warp.core),
        BlockChecks.of(warp.block),
        WarpChecks.of(warp).known,
    )
    thread = (stamp & THREAD_BITS) >> THREAD_SHIFT
    index = thread >> 5
    owner = Elements(checks.owners, U32)[stamp >> EPOCH_SHIFT]
    horizon = maximum(maximum(known.warps[index], block.common.warps[index]), block.settled)
    horizon = where(thread == warp.index * 32 + lane, U32.max, horizon)
    if is_write:
        landed = maximum(known.copies[index], block.common.copies[index])
        horizon = where(stamp & FLAG_BITS == ASYNC, landed, horizon)
    is_neighbour = owner - (block.number - warp.block.rank) < warp.core.launch.cluster_size
    foreign = where(is_neighbour, maximum(known.cluster, block.common.cluster), 0)
    foreign = maximum(foreign, maximum(known.other_blocks, block.common.other_blocks))
    horizon = where(owner == block.number, horizon, foreign)
    return (stamp < maximum(horizon, 2 * EPOCH)) | (checks.now == LAST_EPOCH)
