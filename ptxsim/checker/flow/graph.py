"""The control flow of one function, and the registers that each instruction names."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Sequence
from functools import cache, cached_property
from itertools import chain, compress, count, pairwise
from operator import attrgetter, call

from ptxsim.checker.model.declarations import declared
from ptxsim.checker.model.forms import StatementForm
from ptxsim.checker.model.kinds import LABEL
from ptxsim.checker.model.module import Scope, Span, Unit
from ptxsim.checker.model.work import SLICE, Work
from ptxsim.graphs import postorder
from ptxsim.syntax.statement import words_of
from ptxsim.syntax.tokens import DIGITS

Step = tuple[
    int, StatementForm, Sequence[str]
]  # an instruction's index among the statements, its form and its keys


class Flow:
    """Blocks are numbered in the order of the text."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.forms = unit.forms
        self.distinct_forms = [form for form in set(self.forms) if form.is_instruction]
        # Each statement's words, with the registers of inner braces renamed, so that one key is one register.
        self.keys: list[Sequence[str]] = list(map(words_of, unit.statements))
        self.starts = [0]  # each block's first statement
        self.blocks: list[list[Step]] = []
        self.successors: list[list[int]] = []
        self.predecessors: list[list[int]] = []
        self.order: list[int] = []  # the blocks that can be reached, each before its successors but for loops
        self.results: dict[str, object] = {}  # shared between rules
        self._listed = cache(unit.listed_targets)

    def block_of(self, index: int) -> int:
        return bisect_right(self.starts, index) - 1

    def where(self, wanted: Callable[[StatementForm], object]) -> list[int]:
        """The instructions whose form is wanted."""
        forms = set(filter(wanted, self.distinct_forms))
        return list(compress(count(), map(forms.__contains__, self.forms))) if forms else []

    def word_span(self, index: int, position: int) -> Span:
        token = self.unit.statements[index].shape.slots[position]
        return Span(self.unit, index, token, token + 1)

    @cached_property
    def rewritten(self) -> set[str]:
        """The registers with more than one write. A parameter counts as written on entry."""
        pickers = map(attrgetter("pick_writes"), self.forms)
        counts = Counter(chain.from_iterable(map(call, pickers, self.keys)))
        counts.update(self.register_parameters)
        return {key for key, writes in counts.items() if writes > 1}

    @cached_property
    def readers(self) -> dict[str, list[int]]:
        """The reachable instructions that read each register."""
        readers = defaultdict(list)
        for block in self.order:
            for index, form, keys in self.blocks[block]:
                for key in form.pick_reads(keys):
                    readers[key].append(index)
        return readers

    @cached_property
    def register_parameters(self) -> list[str]:
        function = self.unit.function
        parameters = declared(self.unit.statements[0]).parameters if function else ()
        return [parameter.name for parameter in parameters if parameter.kind.space == "reg"]

    def rename(self) -> Work:
        outline = self.unit.outline
        inner = [scope for scope in dict.fromkeys(outline.scopes) if scope.depth > 1 and scope.closed]
        # Innermost first, so that the braces around pass over what has been renamed.
        for number, scope in enumerate(reversed(inner)):
            names = {name for name, symbol in scope.names.items() if symbol.kind.space == "reg"}
            if scope.closed and (names or scope.ranges):
                for index in range(outline.marks[scope.opened - 1], outline.marks[scope.closed - 1]):
                    form, keys = self.forms[index], self.keys[index]
                    if form.is_instruction and (scope.ranges or not names.isdisjoint(keys)):
                        self.keys[index] = [self._key(key, scope, index) for key in keys]
            if number % 200 == 199:
                yield

    def connect(self) -> Generator[None, None, bool]:
        """Returns whether every jump has a target."""
        targets: dict[int, list[int]] = {}
        for number, index in enumerate(self.where(attrgetter("is_jump"))):
            if (found := self._targets(index)) is None:
                return False
            targets[index] = found
            if number % SLICE == SLICE - 1:
                yield
        stop = len(self.forms)
        self.starts = sorted({0, *[index + 1 for index in targets], *chain.from_iterable(targets.values())})
        block_at = dict(zip(self.starts, count()))
        self.predecessors = [[] for _ in self.starts]
        for block, end in enumerate([*self.starts[1:], stop]):
            successors = [block_at[target] for target in targets[end - 1]] if end - 1 in targets else []
            last = self.forms[end - 1]
            if end < stop and (last.is_guarded or not (last.is_jump and last.name)):
                successors.append(block + 1)
            self.successors.append(successors)
            for successor in successors:
                self.predecessors[successor].append(block)
        yield
        is_instruction = list(map(attrgetter("is_instruction"), self.forms))
        steps = list(compress(zip(count(), self.forms, self.keys), is_instruction))
        indices = list(compress(count(), is_instruction))
        cuts = [bisect_left(indices, start) for start in (*self.starts, stop)]
        self.blocks = [steps[first:end] for first, end in pairwise(cuts)]
        yield
        self.order = postorder(0, self.successors.__getitem__, set())[::-1]
        return True

    def _key(self, name: str, scope: Scope, index: int) -> str:
        if name not in scope.names and name.rstrip(DIGITS) not in scope.ranges:
            return name
        symbol = self.unit.lookup(name, index)
        if symbol and symbol.kind.space == "reg" and symbol.unit is self.unit:
            return f"{name}@{scope.opened}" if self.unit.outline.scopes[symbol.rank] is scope else name
        return name

    def _targets(self, index: int) -> list[int] | None:
        form, unit = self.forms[index], self.unit
        rank, labels = unit.rank_of(index), []
        for position in form.labels:
            symbol = unit.outline.scopes[rank].find(self.keys[index][position], rank)
            labels += self._listed(symbol) if symbol and symbol.kind is not LABEL else [symbol]
        targets = [label.statement_index for label in labels if label and label.kind is LABEL]
        return None if form.effects.branches and not 0 < len(targets) == len(labels) else targets


def build_flow(unit: Unit) -> Generator[None, None, Flow | None]:
    """None for what is not a function, and for one in which a mistake may hide a jump or a write."""
    outline = unit.outline
    if outline.body is None or outline.body.context != "body" or outline.is_unclosed or outline.stray_braces:
        return None
    yield from unit.classify()
    flow = Flow(unit)
    if any(form.is_garbled for form in set(flow.forms)):
        return None
    yield from flow.rename()
    return flow if (yield from flow.connect()) else None
