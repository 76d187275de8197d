"""The control flow of one function, and the registers that each statement names."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cached_property
from itertools import chain, compress
from operator import attrgetter, call, itemgetter
from typing import cast

from ptxsim.analysis.forms import Form
from ptxsim.analysis.kinds import LABEL
from ptxsim.analysis.scopes import DIGITS, Scope
from ptxsim.analysis.unit import SLICE, Span, Unit, Work

Step = tuple[int, Form, Sequence[str]]  # a statement's index, form and keys


class Flow:
    """Blocks are numbered in the order of the text, and hold statement indices."""

    def __init__(self, unit: Unit, body: Scope) -> None:
        self.unit = unit
        self.forms = unit.forms
        self.stop = unit.outline.marks[body.closed - 1] + 1 if body.closed else len(unit.statements)
        # Each statement's words, with the registers of inner braces renamed, so that one key is one register.
        self.keys: list[Sequence[str]] = list(map(itemgetter(1), unit.statements))
        self.starts = [0]
        self.successors: list[list[int]] = []
        self.order: list[int] = []  # the blocks that can be reached, each before its successors but for loops
        self.is_trusted = body.closed is not None  # no mistake in the text hides an edge or a write
        self.results: dict[str, object] = {}  # shared between rules

    def block_of(self, index: int) -> int:
        return bisect_right(self.starts, index) - 1

    def indices(self, block: int) -> range:
        return range(
            self.starts[block], self.starts[block + 1] if block + 1 < len(self.starts) else self.stop
        )

    def steps(self, block: int) -> Iterator[Step]:
        """The block's instructions."""
        indices = self.indices(block)
        forms, keys = self.forms[indices.start : indices.stop], self.keys[indices.start : indices.stop]
        return compress(zip(indices, forms, keys, strict=True), map(_is_instruction, forms))

    def where(self, wanted: Callable[[Form], object]) -> list[int]:
        """The statements whose form is wanted."""
        forms = set(filter(wanted, self.distinct_forms))
        return list(compress(range(self.stop), map(forms.__contains__, self.forms))) if forms else []

    def word_span(self, index: int, position: int) -> Span:
        token = self.unit.statements[index].shape.slots[position]
        return Span(self.unit, index, token, token + 1)

    @cached_property
    def distinct_forms(self) -> list[Form]:
        return list(filter(_is_instruction, set(self.forms)))

    @cached_property
    def predecessors(self) -> list[list[int]]:
        predecessors: list[list[int]] = [[] for _ in self.starts]
        for block, successors in enumerate(self.successors):
            for successor in successors:
                predecessors[successor].append(block)
        return predecessors

    @cached_property
    def write_counts(self) -> Counter[str]:
        """A register parameter counts as written once, on entry."""
        counts = Counter(
            chain.from_iterable(map(call, map(attrgetter("pick_writes"), self.forms), self.keys))
        )
        counts.update(self.register_parameters)
        return counts

    @cached_property
    def register_parameters(self) -> list[str]:
        outline = self.unit.outline
        signature = (symbol for symbol in outline.symbols if symbol.rank == 1)
        return [
            name
            for one in signature
            if one.kind.space == "reg" and one.kind.role != "result"
            for name in one.names
        ]

    def _rename(self) -> Work:
        outline = self.unit.outline
        inner = (symbol for symbol in outline.symbols if symbol.kind.category == "register")
        scopes = {outline.scopes[symbol.rank]: None for symbol in inner}
        for count, scope in enumerate(scope for scope in scopes if scope.depth > 1):
            stop = outline.marks[scope.closed - 1] if scope.closed else self.stop
            for index in range(outline.marks[scope.opened - 1], stop):
                form, keys = self.forms[index], self.keys[index]
                if (form.reads or form.writes) and (scope.ranges or not scope.names.keys().isdisjoint(keys)):
                    self.keys[index] = [self._key(key, scope, index) for key in keys]
            if count % 100 == 99:
                yield

    def _key(self, name: str, scope: Scope, index: int) -> str:
        if name not in scope.names and name.rstrip(DIGITS) not in scope.ranges:
            return name
        symbol = self.unit.lookup(name, index)
        is_own = symbol and symbol.unit is self.unit and self.unit.outline.scopes[symbol.rank] is scope
        return f"{name}@{scope.opened}" if is_own else name

    def _connect(self) -> Work:
        targets: dict[int, list[int]] = {}
        for count, index in enumerate(compress(range(self.stop), map(attrgetter("is_jump"), self.forms))):
            targets[index] = self._targets(index)
            if count % SLICE == SLICE - 1:
                yield
        after = (index + 1 for index in targets if index + 1 < self.stop)
        self.starts = sorted({0, *after, *chain.from_iterable(targets.values())})
        block_at = {start: block for block, start in enumerate(self.starts)}
        for block, stop in enumerate([*self.starts[1:], self.stop]):
            successors = [block_at[target] for target in targets.get(stop - 1, ()) if target in block_at]
            last = self.forms[stop - 1]
            if stop < self.stop and (last.is_guarded or not (last.is_jump and last.name)):
                successors.append(block + 1)
            self.successors.append(successors)
        self.order = reverse_postorder(0, self.successors)

    def _targets(self, index: int) -> list[int]:
        form, unit = self.forms[index], self.unit
        labels = []
        for word, kind in zip(self.keys[index], form.kinds, strict=True):
            if kind is LABEL or kind.category == "targets":
                symbol = unit.lookup(word, index)
                labels += [symbol] if symbol is None or kind is LABEL else unit.listed_targets(symbol)
        if form.name in ("bra", "brx.idx") and not (labels and all(labels)):
            self.is_trusted = False
        return [label.statement_index for label in labels if label and label.kind is LABEL]


_is_instruction = attrgetter("is_instruction")


def build_flow(unit: Unit) -> Generator[None, None, Flow | None]:
    """None for a unit that is not a function."""
    body = unit.outline.body
    if "flow" not in unit.results and body and body.context == "body":
        yield from unit.classify()
        flow = Flow(unit, body)
        yield from flow._rename()
        yield from flow._connect()
        flow.is_trusted &= not unit.outline.stray_braces and not any(
            form.is_garbled for form in set(flow.forms)
        )
        unit.results["flow"] = flow
    return cast(Flow | None, unit.results.get("flow"))


def flow_of(unit: Unit) -> Flow | None:
    for _ in build_flow(unit):
        pass
    return cast(Flow | None, unit.results.get("flow"))


def reverse_postorder(root: int, successors: Sequence[Sequence[int]]) -> list[int]:
    order, seen = [], {root}
    stack = [(root, iter(successors[root]))]
    while stack:
        for successor in stack[-1][1]:
            if successor not in seen:
                seen.add(successor)
                stack.append((successor, iter(successors[successor])))
                break
        else:
            order.append(stack.pop()[0])
    return order[::-1]
