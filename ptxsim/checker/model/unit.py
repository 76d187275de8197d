"""A unit is what an edit redoes: a function or section, and all that follows it up to the next."""

import sys
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress, count, islice, repeat
from operator import contains, itemgetter, not_
from typing import TYPE_CHECKING, NamedTuple

from ptxsim.checker.diagnostics import Range
from ptxsim.checker.model.declarations import TARGET_LISTS, declared, listed_names, mentions
from ptxsim.checker.model.forms import Form, form_of
from ptxsim.checker.model.kinds import Kind
from ptxsim.checker.model.landmarks import Landmarks
from ptxsim.checker.model.lookup import Kinds
from ptxsim.checker.model.scopes import UNMARKED, Outline, Scope, Symbol
from ptxsim.syntax.statement import Statement

if TYPE_CHECKING:
    from ptxsim.checker.model.module import Module

Work = Iterator[None]  # yields whenever it may be paused or dropped
SLICE = 2000  # statements between pauses


class Span(NamedTuple):
    """Tokens of one statement. An empty span lies just after the token before it."""

    unit: "Unit"
    statement: int
    first: int = 0
    stop: int | None = None
    last: int | None = None  # if given, the span runs on to the end of this statement

    @property
    def words(self) -> tuple[str, ...]:
        """Of the whole statement."""
        return self.unit.statements[self.statement].words

    @property
    def range(self) -> Range:
        places = self.unit.places(self.statement)
        chosen = places[self.first : self.stop]
        if self.last is not None:
            chosen += self.unit.places(self.last)
        if not chosen:
            line, _, column = places[min(self.first, len(places)) - 1]
            chosen = [(line, column, column)]
        return Range(chosen[0][0] + 1, chosen[0][1] + 1, chosen[-1][0] + 1, chosen[-1][2] + 1)


def span_of(symbol: Symbol) -> Span:
    return Span(symbol.unit, symbol.statement_index, symbol.token, symbol.token + 1)


class Unit:
    def __init__(self, module: "Module") -> None:
        self.module = module
        self.number = 0  # its place among the module's units
        self.line = 0  # from 0
        self.statements: list[Statement] = []
        self.offsets = array("i")  # each statement's line, from the unit's
        self.landmarks = Landmarks(self.statements)
        # Names looked up outside its braces, and what earlier units made of them.
        self.imports: dict[str, Kind | None] = {}
        self.reused_labels: set[str] = set()  # those whose names may mean something else above them
        # Whatever is derived from this unit, by whoever derives it. Emptied when the unit changes.
        self.results: dict[str, object] = {}
        self._forms: list[Form | None] | None = None
        self._unclassified: set[int] = set()
        self._doubted_imports: set[str] = set()

    @cached_property
    def outline(self) -> Outline:
        return Outline(self)

    @property
    def function(self) -> Symbol | None:
        is_function = self.statements and self.statements[0].shape.kind == "definition"
        return next((symbol for symbol in self.outline.exports[:1] if is_function and symbol.rank == 1), None)

    def line_of(self, index: int) -> int:
        """From 1."""
        return self.line + self.offsets[index] + 1

    def places(self, index: int) -> list[tuple[int, int, int]]:
        """Line, first column and stop column of each token, from 0."""
        return self.module.source.places(self.statements[index], self.line + self.offsets[index])

    def rank_of(self, index: int) -> int:
        return bisect_right(self.outline.marks, index)

    def scope_of(self, index: int) -> Scope:
        return self.outline.scopes[self.rank_of(index)]

    def context_of(self, index: int) -> str:
        """Where the statement stands. A header stands outside the body that it opens."""
        return self.outline.scopes[self.rank_of(index - 1)].context

    def lookup(self, name: str, index: int) -> Symbol | None:
        rank = self.rank_of(index)
        return self.outline.scopes[rank].find(name, rank) or self.module.find(name, self, rank)

    def listed_targets(self, symbol: Symbol) -> list[Symbol | None]:
        """The labels or functions of the `.branchtargets` or `.calltargets` that `symbol` names."""
        index = self.outline.marks[symbol.rank]
        return [self.lookup(name, index) for _, name in listed_names(self.statements[index])]

    def kinds_at(self, index: int) -> Kinds:
        rank = self.rank_of(index)
        return Kinds(self, self.outline.scopes[rank], rank, {})

    @property
    def forms(self) -> Sequence[Form]:
        """One for each statement."""
        for _ in self.classify():
            pass
        return self._forms  # type: ignore[return-value]

    def form_at(self, index: int) -> Form:
        """Needs no pass over the unit."""
        known = self._forms[index] if self._forms else None
        return known or form_of(
            self.statements[index], self.context_of(index), self.kinds_at(index).__getitem__
        )

    def forget(self) -> None:
        """Names may mean something else now."""
        self._forms = None
        self.results = {}

    def splice(
        self, first: int, stop: int, statements: list[Statement], lines: list[int], growth: int
    ) -> None:
        """Replaces some statements, and moves those after them down by `growth` lines."""
        old_line = self.line
        if first == 0 and self is not self.module.units[0]:
            self.line = lines[0]
        shift = growth + old_line - self.line
        if shift:
            self.offsets[stop:] = _shifted(self.offsets[stop:], shift)
        self.offsets[first:stop] = _shifted(array("i", lines), -self.line)
        removed = self.statements[first:stop]
        before, after = shared_ends(removed, statements)
        removed, added = removed[before : len(removed) - after], statements[before : len(statements) - after]
        if removed or added:
            self._replace(first + before, removed, added)

    def _replace(self, first: int, removed: list[Statement], added: list[Statement]) -> None:
        stop, growth = first + len(removed), len(added) - len(removed)
        is_read = self._forms is not None or "outline" in vars(self)
        marked = [one for one in (*removed, *added) if one[0].kind not in UNMARKED] if is_read else []
        names = self._names_declared(marked, stop) if self._forms is not None and len(added) < SLICE else None
        self.statements[first:stop] = added
        self.landmarks.splice(first, stop, growth)
        self.results = {}
        if marked or "outline" not in vars(self):
            is_swap = (
                "outline" in vars(self)
                and not growth
                and [one[0].kind for one in removed + added] == ["variables"] * 2
            )
            if not (is_swap and self.outline.redeclare(self.rank_of(first), added[0])):
                vars(self).pop("outline", None)
            self.module.is_stale = True
        elif growth:
            marks = self.outline.marks
            moved = bisect_left(marks, first)
            marks[moved:] = map(growth.__add__, marks[moved:])
        if names is None or self._forms is None:
            self.forget()
            return
        self._forms[first:stop] = [None] * len(added)
        kept = [index + growth * (index >= stop) for index in self._unclassified if not first <= index < stop]
        self._unclassified = {*kept, *range(first, first + len(added)), *self._naming(names)}
        self._doubted_imports.update(names, *(statement.words for statement in removed))
        for index in self._unclassified:
            self._forms[index] = None
        if len(self._unclassified) > SLICE:
            self.forget()

    def _names_declared(self, marked: list[Statement], stop: int) -> set[str] | None:
        """The only names whose meaning these statements can change by coming or going, if that is known."""
        names: set[str] = set()
        for statement in marked:
            if statement.shape.kind == "label":
                names.add(statement.words[0])
            elif statement.shape.kind == "variables" and "<" not in statement.shape.template:
                names.update(one.name for one in declared(statement).outer)
            else:
                return None
        # A target list takes its name from the mark before it.
        following = (
            one[0].kind for one in islice(self.statements, stop, None) if one[0].kind not in UNMARKED
        )
        return None if marked and next(following, "") in TARGET_LISTS else names

    def _naming(self, names: set[str]) -> Iterator[int]:
        """The statements that have any of these among their words."""
        words = map(itemgetter(1), self.statements if names else ())
        if len(names) == 1:
            return compress(count(), map(contains, words, repeat(min(names))))
        return compress(count(), map(not_, map(names.isdisjoint, words)))

    def classify(self) -> Work:
        """Finds the form of each statement that has none."""
        if self._forms is None:
            yield from self._classify_all()
            return
        before = len(self.imports)
        for index in self._unclassified:
            rank = self.rank_of(index)
            kinds = Kinds(self, self.outline.scopes[rank], rank, self.imports)
            self._forms[index] = form_of(self.statements[index], self.context_of(index), kinds.__getitem__)
        gone = self._doubted_imports & self.imports.keys()
        # The statements just read are the likeliest to keep an import, and spare the search.
        for index in self._unclassified if gone else ():
            gone.difference_update(self._imported_by(index))
        for index in self._naming(set(gone)):
            gone.difference_update(self._imported_by(index))
            if not gone:
                break
        if gone or len(self.imports) != before:
            self.module.results.clear()
        for name in gone:
            del self.imports[name]
        self._unclassified, self._doubted_imports = set(), set()

    def _imported_by(self, index: int) -> list[str]:
        statement, scope, rank = self.statements[index], self.scope_of(index), self.rank_of(index)
        tokens = statement.tokens
        named = (
            []
            if statement.shape.kind in ("loc", "data")
            else [tokens[token] for token in mentions(statement)]
        )
        return [name for name in named if not scope.find(name, rank)]

    def _classify_all(self) -> Work:
        forms: list[Form | None] = []
        imports: dict[str, Kind | None] = {}
        outline, statements = self.outline, self.statements
        open_kinds = [Kinds(self, outline.scopes[0], 0, imports)]
        # Between two of these, every word keeps its meaning.
        turns = [
            (index, rank)
            for rank, index in enumerate(outline.marks, 1)
            if statements[index][0].kind != "label" or statements[index][1][0] in self.reused_labels
        ]
        spare_names, pause = 4 * len(statements), SLICE
        for index, rank in (*turns, (len(statements), 0)):
            kinds = open_kinds[-1]
            while len(forms) < index:
                forms += kinds.classify(statements[len(forms) : min(index, pause)])
                if len(forms) >= pause:
                    pause = len(forms) + SLICE
                    yield
            if rank:
                scope = outline.scopes[rank]
                if scope is not kinds.scope:
                    del open_kinds[scope.depth + 1 :]
                    if len(open_kinds) == scope.depth:
                        open_kinds.append(Kinds(self, scope, rank, imports))
                elif statements[index][0].kind in ("variables", "prototype"):
                    spare_names -= kinds.declare(declared(statements[index]).outer, spare_names)
                elif statements[index][0].kind == "label":
                    kinds.pop(statements[index][1][0], None)
                elif statements[index][0].kind in TARGET_LISTS:
                    kinds.clear()
                kinds.rank = open_kinds[-1].rank = rank
                forms.append(form_of(statements[index], kinds.scope.context, kinds.__getitem__))
                pause = max(pause - 4, len(forms) + 1)
        self._forms, self.imports = forms, imports
        self.module.results.clear()
        self._unclassified, self._doubted_imports = set(), set()


def _shifted(offsets: "array[int]", shift: int) -> "array[int]":
    """One sum of two huge integers is far faster than a loop. No offset is negative, so none borrows."""
    ones = array("i", [1]) * len(offsets)
    total = int.from_bytes(offsets, sys.byteorder) + shift * int.from_bytes(ones, sys.byteorder)
    return array("i", total.to_bytes(len(offsets) * offsets.itemsize, sys.byteorder))


def shared_ends(old: Sequence[object], new: Sequence[object]) -> tuple[int, int]:
    """How many items two sequences share at the start, and how many more at the end."""
    limit = min(len(old), len(new))
    before = _shared_start(old, new, limit)
    return before, _shared_start(old[::-1], new[::-1], limit - before)


def _shared_start(old: Sequence[object], new: Sequence[object], limit: int) -> int:
    count, stride = 0, 256
    while count + stride <= limit and old[count : count + stride] == new[count : count + stride]:
        count += stride
    while count < limit and old[count] == new[count]:
        count += 1
    return count
