"""A barrier for the whole block lies under a branch that depends on the thread index, and the other threads
go round it and carry on.

They then wait at some other barrier, or at none, so the block hangs or loses the ordering that the barrier
was for. Threads that exit instead are no problem. Nor is a barrier with a thread count, or one on each side.

A loop's bounds often depend on the thread while its trip count does not, as when it strides by the block's
size. So a loop that threads may leave at different times counts only if it compares the thread index itself
with a value that all threads share.
"""

from collections import defaultdict
from collections.abc import Iterator

from ptxsim.checker.flow.divergence import ThreadDependence, reads_thread_index
from ptxsim.checker.flow.dominators import backwards, post_dominators
from ptxsim.checker.flow.graph import Flow
from ptxsim.checker.model.forms import StatementForm
from ptxsim.checker.model.module import Span
from ptxsim.checker.rule import Mistake, Review, Rule
from ptxsim.graphs import postorder

rule = Rule(
    "divergent-barrier",
    "warning",
    __doc__,
    example="setp.gt.u32 %p1, %r1, 15; @%p1 bra DONE; bar.sync 0; DONE: bar.sync 1;",
)

_MAX_STEPS = 200_000  # blocks visited in one function
_MAX_LOOPS = 20  # told apart under one branch


@rule.on_flow
def check(flow: Flow) -> Iterator[Mistake | None]:
    barriers = flow.where(_is_full_barrier)
    if not barriers:
        return
    tracker = ThreadDependence(flow)
    yield from tracker.run(reads_thread_index)
    guarded = set(tracker.guarded)
    # Guarded barriers often come in pairs, one for each value of the predicate.
    if len(lone := [index for index in barriers if flow.forms[index].is_guarded]) == 1 and lone[0] in guarded:
        reason = "its guard depends on the thread index, so some threads skip it"
        yield _finding(flow, lone[0], lone[0], reason)
    branches = [index for index in tracker.guarded if flow.forms[index].effects.branches]
    if branches:
        yield from _check_branches(tracker, branches, barriers)


def _check_branches(
    tracker: ThreadDependence, branches: list[int], barriers: list[int]
) -> Iterator[Mistake | None]:
    flow = tracker.flow
    barrier_in = {flow.block_of(index): index for index in reversed(barriers)}
    waiting = flow.where(lambda form: form.effects.block_barrier or form.effects.calls)
    may_wait = set(map(flow.block_of, waiting))
    successors = _without_exits(flow)
    yield None
    joins = post_dominators(successors)
    yield None
    place = {block: number for number, block in enumerate(flow.order)}
    reported: set[int] = set()
    steps = 0
    for branch in branches:
        block = flow.block_of(branch)
        join = joins.get(block, len(successors))
        has_join = join < len(successors) and not _only_exits(flow, join)
        if len(successors[block]) != 2 or not has_join or steps > _MAX_STEPS:
            continue
        sides = [_region(successors, [start], join) for start in successors[block]]
        steps += len(sides[0]) + len(sides[1])
        for side, other in (sides, sides[::-1]):
            barrier = min((barrier_in[one] for one in side if one in barrier_in), default=None)
            if barrier is None or barrier in reported or not may_wait.isdisjoint(other):
                continue
            if block in side:
                is_certain = tracker.compares_index(branch)
                reason = "threads leave its loop at different times, by their thread index"
            else:
                # The branch may be the first test of a loop, which a compiler has put before it.
                exits = _loop_exits(flow, side, place)
                is_certain = not any(tracker.may_diverge(flow.blocks[one][-1][0]) for one in exits)
                reason = "some threads go round it, by their thread index"
            if is_certain:
                reported.add(barrier)
                yield _finding(flow, barrier, branch, reason)
        yield None


def _loop_exits(flow: Flow, blocks: set[int], place: dict[int, int]) -> set[int]:
    """The blocks that decide whether a loop among `blocks` goes on."""
    latches: dict[int, list[int]] = defaultdict(list)
    for block in blocks:
        for head in flow.successors[block]:
            if head in blocks and place[head] <= place[block]:
                latches[head].append(block)
    if len(latches) > _MAX_LOOPS:
        return {block for block in blocks if len(flow.successors[block]) > 1}
    loops = (_region(flow.predecessors, ends, head) | {head} for head, ends in latches.items())
    return {
        block
        for loop in loops
        for block in loop
        if flow.successors[block][1:] and not loop.issuperset(flow.successors[block])
    }


def _finding(flow: Flow, barrier: int, branch: int, reason: str) -> Mistake:
    review, message = Review(flow.unit, barrier), f"this barrier waits for the whole block, but {reason}"
    related = [(Span(flow.unit, branch), "this branch depends on the thread index")]
    return rule.at(review.span(review.operands.opcode), message, related=related if branch != barrier else [])


def _is_full_barrier(form: StatementForm) -> bool:
    if not (form.operands and form.effects.block_barrier and form.effects.waits):
        return False
    return len(form.operands.terms) == (3 if "red" in form.modifiers else 1)


def _without_exits(flow: Flow) -> list[list[int]]:
    """Threads that leave the kernel take no part in its barriers."""
    leaving = {at for at, after in enumerate(flow.successors) if not after and _only_exits(flow, at)}
    staying = [[one for one in following if one not in leaving] for following in flow.successors]
    staying = [kept or following for kept, following in zip(staying, flow.successors, strict=True)]
    # The way out of a last loop stays, or its blocks would have no end in common.
    ending = set(postorder(len(staying), backwards(staying).__getitem__, set()))
    return [kept if block in ending else flow.successors[block] for block, kept in enumerate(staying)]


def _only_exits(flow: Flow, block: int) -> bool:
    """Through any few jumps."""
    for _ in range(8):
        if len(flow.successors[block]) > 1 or not all(form.is_jump for _, form, _ in flow.blocks[block]):
            return False
        if not flow.successors[block]:
            return True
        (block,) = flow.successors[block]
    return False


def _region(successors: list[list[int]], starts: list[int], join: int) -> set[int]:
    """The blocks that `starts` lead to, short of `join`."""
    seen = {join}
    return {
        one for start in starts if start not in seen for one in postorder(start, successors.__getitem__, seen)
    }
