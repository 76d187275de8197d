"""No path leads to these instructions.

What compilers leave behind is not marked: a lone jump or return, and in a function with generated labels, the
code after an `exit` or `trap` that was inline assembly to them.
"""

from collections.abc import Iterator
from itertools import groupby

from ptxsim.checker.flow.graph import Flow, reverse_postorder
from ptxsim.checker.model.module import Span
from ptxsim.checker.rule import Finding, Rule

rule = Rule("unreachable-code", "hint", __doc__, example="exit; add.u32 %r2, %r1, 1;")


@rule.on_flow
def check(flow: Flow) -> Iterator[Finding]:
    reachable = set(flow.order)
    if len(reachable) == len(flow.starts):
        return
    reachable.update(_after_inline_exits(flow))
    for is_reachable, blocks in groupby(range(len(flow.starts)), reachable.__contains__):
        steps = [] if is_reachable else [step for block in blocks for step in flow.blocks[block]]
        if any(not form.is_jump for _, form, _ in steps):
            yield rule.at(Span(flow.unit, steps[0][0], last=steps[-1][0]), "this code is never reached")


def _after_inline_exits(flow: Flow) -> list[int]:
    if not any(symbol.name.startswith("$L__") for symbol in flow.unit.outline.symbols):
        return []
    successors = [list(following) for following in flow.successors]
    for index in flow.where(lambda form: form.name in ("exit", "trap")):
        if (block := flow.block_of(index)) + 1 < len(successors):
            successors[block].append(block + 1)
    return reverse_postorder(0, successors)
