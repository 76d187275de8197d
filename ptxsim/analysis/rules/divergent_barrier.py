"""A barrier for the whole block lies under a branch that depends on the thread index, and the other threads
go round it and carry on.

They then wait at some other barrier, or at none, so the block hangs or loses the ordering that the barrier
was for. Threads that exit instead are no problem. Nor is a barrier with a thread count, one on each side, or
one in a loop, whose bounds often depend on the thread while its trip count does not.
"""

from collections.abc import Iterator, Sequence

from ptxsim.analysis.dominators import backwards, post_dominators
from ptxsim.analysis.flow import Flow, reverse_postorder
from ptxsim.analysis.forms import Form
from ptxsim.analysis.rule import Finding, Review, Rule
from ptxsim.analysis.tracking import Tracker
from ptxsim.analysis.unit import Span

rule = Rule(
    "divergent-barrier",
    "warning",
    __doc__,
    example="setp.gt.u32 %p1, %r1, 15; @%p1 bra DONE; bar.sync 0; DONE: bar.sync 1;",
)

_THREAD_INDICES = ("%tid", "%laneid", "%warpid")
# What these make of the thread index still differs between threads. A load or a shuffle may not.
_PASSES_ON = frozenset(
    {"mov", "cvt", "add", "sub", "mul", "mad", "shl", "shr", "and", "or", "xor", "not", "rem", "setp"}
)
_ENDS = ("ret", "exit", "trap")
_MAX_STEPS = 200_000  # blocks visited in one function


@rule.on_flow
def check(flow: Flow) -> Iterator[Finding | None]:
    barriers = flow.where(_is_full_barrier)
    if not barriers:
        return
    tracker = _ThreadDependence(flow)
    yield from tracker.run(_reads_thread_index)
    guarded = set(tracker.guarded)
    # Guarded barriers often come in pairs, one for each value of the predicate.
    if len(lone := [index for index in barriers if flow.forms[index].is_guarded]) == 1 and lone[0] in guarded:
        yield _finding(
            flow, lone[0], lone[0], "its guard depends on the thread index, so some threads skip it"
        )
    branches = [index for index in tracker.guarded if flow.forms[index].name == "bra"]
    if branches:
        yield from _check_branches(flow, branches, barriers)


def _check_branches(flow: Flow, branches: list[int], barriers: list[int]) -> Iterator[Finding | None]:
    barrier_in = {flow.block_of(index): index for index in reversed(barriers)}
    may_wait = set(map(flow.block_of, flow.where(lambda form: form.name in ("bar", "barrier", "call"))))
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
        if (
            len(successors[block]) != 2
            or join == len(successors)
            or _only_exits(flow, join)
            or steps > _MAX_STEPS
        ):
            continue
        sides = [_region(successors, start, join) for start in successors[block]]
        steps += len(sides[0]) + len(sides[1])
        for side, other in (sides, sides[::-1]):
            loops = any(
                place[following] <= place[one]
                for one in side
                for following in successors[one]
                if following in side
            )
            if loops or block in side or not may_wait.isdisjoint(other):
                continue
            for barrier in sorted(barrier_in[one] for one in side if one in barrier_in)[:1]:
                if barrier not in reported:
                    reported.add(barrier)
                    yield _finding(flow, barrier, branch, "some threads go round it, by their thread index")
        yield None


def _finding(flow: Flow, barrier: int, branch: int, reason: str) -> Finding:
    review = Review(flow.unit, barrier)
    related = (
        [(Span(flow.unit, branch), "this branch depends on the thread index")] if branch != barrier else []
    )
    return rule.at(
        review.span(review.operands.opcode),
        f"this barrier waits for the whole block, but {reason}",
        related=related,
    )


class _ThreadDependence(Tracker[bool]):
    def __init__(self, flow: Flow) -> None:
        super().__init__(flow)
        self.guarded: list[int] = []  # instructions whose guard depends on the thread index

    def visit(self, index: int, form: Form, keys: Sequence[str]) -> bool | None:
        if form.is_guarded and keys[0] in self.facts:
            self.guarded.append(index)
        if form.name not in _PASSES_ON:
            return None
        return not self.facts.keys().isdisjoint(form.pick_reads(keys)) or _reads_thread_index(form) or None


def _reads_thread_index(form: Form) -> bool:
    return "special" in form.categories and any(kind.type in _THREAD_INDICES for kind in form.kinds)


def _is_full_barrier(form: Form) -> bool:
    if form.name not in ("bar", "barrier") or not form.operands or "arrive" in form.modifiers:
        return False
    return len(form.operands.terms) == (3 if "red" in form.modifiers else 1)


def _without_exits(flow: Flow) -> list[list[int]]:
    """Threads that leave the kernel take no part in its barriers."""
    leaving = {
        block for block, following in enumerate(flow.successors) if not following and _only_exits(flow, block)
    }
    staying = [[one for one in following if one not in leaving] for following in flow.successors]
    staying = [kept or following for kept, following in zip(staying, flow.successors, strict=True)]
    # The way out of a last loop stays, or its blocks would have no end in common.
    ending = set(reverse_postorder(len(staying), backwards(staying)))
    return [kept if block in ending else flow.successors[block] for block, kept in enumerate(staying)]


def _only_exits(flow: Flow, block: int) -> bool:
    """Through any few jumps."""
    for _ in range(8):
        if (
            any(form.name not in (*_ENDS, "bra") for _, form, _ in flow.blocks[block])
            or len(flow.successors[block]) > 1
        ):
            return False
        if not flow.successors[block]:
            return True
        (block,) = flow.successors[block]
    return False


def _region(successors: list[list[int]], start: int, join: int) -> set[int]:
    seen, pending = {join}, [start]
    while pending:
        block = pending.pop()
        if block not in seen:
            seen.add(block)
            pending += successors[block]
    return seen - {join}
