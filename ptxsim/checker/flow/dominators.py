"""Where the paths from a branch meet again."""

from collections.abc import Sequence
from functools import reduce

from ptxsim.graphs import postorder


def backwards(successors: Sequence[Sequence[int]]) -> list[list[int]]:
    """The graph reversed, with one more block that stands for the exit."""
    predecessors: list[list[int]] = [[] for _ in range(len(successors) + 1)]
    for block, following in enumerate(successors):
        for successor in following or [-1]:
            predecessors[successor].append(block)
    return predecessors


def post_dominators(successors: Sequence[Sequence[int]]) -> dict[int, int]:
    """Each block's nearest, by Cooper, Harvey and Kennedy's method. `len(successors)` stands for the exit."""
    exit_block = len(successors)
    onward = [following or [exit_block] for following in successors]
    order = postorder(exit_block, backwards(successors).__getitem__, set())[::-1]
    place = {block: number for number, block in enumerate(order)}
    nearest = {exit_block: exit_block}

    def meet(first: int, second: int) -> int:
        while first != second:
            if place[first] > place[second]:
                first = nearest[first]
            else:
                second = nearest[second]
        return first

    pending, is_settled = order[1:], False
    while not is_settled:
        is_settled = True
        for block in pending:
            found = reduce(meet, filter(nearest.__contains__, onward[block]))
            is_settled &= nearest.get(block) == found
            nearest[block] = found
        # A block with one successor is settled at once.
        pending = [block for block in pending if len(onward[block]) > 1]
    return nearest
