"""One forward pass that carries facts about registers, for as long as they are certain.

A fact outlives its block only if its register is written nowhere else, or if the next block can be entered
only from this one. So no loop needs a second pass.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from ptxsim.checker.flow.graph import Flow
from ptxsim.checker.model.forms import StatementForm
from ptxsim.checker.model.work import Work

Fact = TypeVar("Fact")
_VISITS_BETWEEN_PAUSES = 500


class Tracker(ABC, Generic[Fact]):
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.facts: dict[str, Fact] = {}

    @abstractmethod
    def visit(self, index: int, form: StatementForm, keys: Sequence[str]) -> Fact | None:
        """Sees each source, and whatever names a register with a fact. Returns the fact that it writes."""

    def run(self, is_source: Callable[[StatementForm], bool]) -> Work:
        flow, facts, visit = self.flow, self.facts, self.visit
        sources = set(filter(is_source, flow.distinct_forms))
        is_unrelated = facts.keys().isdisjoint
        fleeting: list[str] = []  # registers with several writes, whose facts end where paths join
        previous, visits = -1, 0
        for block in flow.order if sources else ():
            if fleeting and flow.predecessors[block] != [previous]:
                for key in fleeting:
                    facts.pop(key, None)
                fleeting.clear()
            previous = block
            for index, form, keys in flow.blocks[block]:
                if form in sources or not is_unrelated(keys):
                    fact = visit(index, form, keys)
                    for key in form.pick_writes(keys):
                        if fact is None or (form.is_guarded and key in flow.rewritten):
                            facts.pop(key, None)
                        else:
                            facts[key] = fact
                            if key in flow.rewritten:
                                fleeting.append(key)
                    if (visits := visits + 1) % _VISITS_BETWEEN_PAUSES == 0:
                        yield
