"""Control flow within a function, and the order in which its blocks get their pcs.

Lanes at the lowest pc run first, so they meet again at a join only if all that leads to it comes before it.
Compilers do not keep to that: they put cold blocks last, and a loop's end in front of its start.
"""

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

from ptxsim.graphs import components, postorder
from ptxsim.program.model import Instruction, Label, Targets

_DEEPEST_LOOP = 64  # loops within more than this many others keep the order of the text
Edges = Mapping[int, Sequence[int]]  # a block goes by the index of its first instruction


def targets_of(instruction: Instruction) -> list[int]:
    if not instruction.opcode.effects.branches:
        return []
    last = instruction.operands[-1]
    targets = last.items if isinstance(last, Targets) else [last]
    return [target.index for target in targets if isinstance(target, Label)]


def falls_through(instruction: Instruction) -> bool:
    return instruction.guard is not None or not instruction.opcode.effects.jumps


def successors(instructions: Sequence[Instruction], number: int) -> list[int]:
    """The instructions that may come next. The function's length stands for its end."""
    instruction = instructions[number]
    return [*targets_of(instruction), *([number + 1] if falls_through(instruction) else [])]


def ordered_blocks(instructions: Sequence[Instruction]) -> list[range]:
    """Each block after those that lead to it, each loop in one piece, and otherwise as in the text."""
    end = len(instructions)
    borders = {0, end}
    for index, instruction in enumerate(instructions):
        if instruction.opcode.effects.jumps:
            borders.update((index + 1, *targets_of(instruction)))
    blocks = {start: range(start, stop) for start, stop in pairwise(sorted(borders))}
    edges = {start: [n for n in successors(instructions, blocks[start][-1]) if n < end] for start in blocks}
    if all(start < successor for start in blocks for successor in edges[start]):
        return list(blocks.values())
    reached: set[int] = set()
    order = _sorted(postorder(0, edges.__getitem__, reached), edges, 0)
    return [blocks[start] for start in (*order, *(start for start in blocks if start not in reached))]


def _sorted(starts: Sequence[int], edges: Edges, depth: int) -> list[int]:
    """Sorts loops and single blocks so that edges lead forward, then each loop's body in the same way.

    `starts` are in postorder. A loop goes by its head, the block by which it is entered.
    """
    groups = {group[-1]: group for group in components(starts, edges.__getitem__)}
    heads = {start: head for head, group in groups.items() for start in group}
    exits = {
        head: {heads[n] for start in group for n in edges[start] if n in heads} - {head}
        for head, group in groups.items()
    }
    awaited = Counter(other for others in exits.values() for other in others)
    ready, order = sorted(head for head in groups if not awaited[head]), []
    ranks = {start: rank for rank, start in enumerate(starts)}
    while ready:
        head = heapq.heappop(ready)
        order.append(head)
        if body := sorted(groups[head][:-1], key=ranks.__getitem__):
            order += _sorted(body, edges, depth + 1) if depth < _DEEPEST_LOOP else sorted(body)
        for other in exits[head]:
            awaited[other] -= 1
            if not awaited[other]:
                heapq.heappush(ready, other)
    return order
