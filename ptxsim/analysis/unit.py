"""A unit is what an edit redoes: a function or section, and all that follows it up to the next."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple, cast

from ptxsim.analysis.declarations import TARGET_LISTS, Declaration, declared, listed_names, mentions
from ptxsim.analysis.diagnostics import Range
from ptxsim.analysis.forms import KNOWN, Form, form_of
from ptxsim.analysis.kinds import Kind, builtin_kind, number_kind
from ptxsim.analysis.scopes import DIGITS, UNMARKED, Outline, Scope, Symbol
from ptxsim.syntax.statement import Statement

if TYPE_CHECKING:
    from ptxsim.analysis.module import Module

Work = Iterator[None]  # yields whenever it may be paused or dropped
SLICE = 2000  # statements between pauses
_NUMBER_STARTS = frozenset('0123456789."')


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
        # Names looked up outside its braces, and what earlier units made of them.
        self.imports: dict[str, Kind | None] = {}
        # Whatever is derived from this unit, by whoever derives it. Emptied when the unit changes.
        self.results: dict[str, object] = {}
        self._forms: list[Form | None] | None = None
        self._new_statements = 0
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

    def kinds_at(self, index: int) -> "Kinds":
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
            self.offsets[stop:] = array("i", map(shift.__add__, self.offsets[stop:]))
        self.offsets[first:stop] = array("i", map(self.line.__rsub__, lines))
        removed = self.statements[first:stop]
        before, after = shared_ends(removed, statements)
        removed, added = removed[before : len(removed) - after], statements[before : len(statements) - after]
        if removed or added:
            self._replace(first + before, removed, added)

    def _replace(self, first: int, removed: list[Statement], added: list[Statement]) -> None:
        stop = first + len(removed)
        self.statements[first:stop] = added
        self.results = {}
        if "outline" not in vars(self) or any(one[0].kind not in UNMARKED for one in (*removed, *added)):
            vars(self).pop("outline", None)
            self.forget()
            self.module.is_stale = True
            return
        if growth := len(added) - len(removed):
            marks = self.outline.marks
            moved = bisect_left(marks, first)
            marks[moved:] = [mark + growth for mark in marks[moved:]]
        self._new_statements += len(added)
        if self._forms is None or self._new_statements > SLICE:
            self.forget()
        else:
            self._forms[first:stop] = [None] * len(added)
            self._doubted_imports.update(
                word for one in removed for word in one.words if word in self.imports
            )

    def classify(self) -> Work:
        """Finds the form of each statement that has none."""
        if self._forms is None:
            yield from self._classify_all()
            return
        index, imported = -1, len(self.imports)
        while self._new_statements and None in self._forms[index + 1 :]:
            index = self._forms.index(None, index + 1)
            rank = self.rank_of(index)
            scope = self.outline.scopes[rank]
            kinds = Kinds(self, scope, rank, self.imports)
            self._forms[index] = form_of(self.statements[index], scope.context, kinds.__getitem__)
            self._new_statements -= 1
        self._new_statements = 0
        if len(self.imports) != imported:
            self.module.results.clear()
        while self._doubted_imports:
            if not self._still_imports(name := self._doubted_imports.pop()):
                del self.imports[name]
                self.module.results.clear()

    def _still_imports(self, name: str) -> bool:
        return any(
            name in statement[1]
            and statement[0].kind not in ("loc", "data")
            and any(statement.tokens[token] == name for token in mentions(statement))
            and not self.scope_of(index).find(name, self.rank_of(index))
            for index, statement in enumerate(self.statements)
        )

    def _classify_all(self) -> Work:
        forms: list[Form | None] = []
        imports: dict[str, Kind | None] = {}
        outline, statements = self.outline, self.statements
        open_kinds = [Kinds(self, outline.scopes[0], 0, imports)]
        # Between two marks that are not labels, every word keeps its meaning.
        turns = [
            (index, rank)
            for rank, index in enumerate(outline.marks, 1)
            if statements[index][0].kind != "label"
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
                elif statements[index][0].kind in TARGET_LISTS:
                    kinds.clear()
                kinds.rank = open_kinds[-1].rank = rank
                forms.append(form_of(statements[index], kinds.scope.context, kinds.__getitem__))
                pause = max(pause - 4, len(forms) + 1)
        self._forms, self.imports = forms, imports
        self.module.results.clear()
        self._new_statements = 0
        self._doubted_imports.clear()


class Kinds(dict[str, Kind]):
    """The kind of any word at one place."""

    __slots__ = ("imports", "rank", "scope", "unit")

    def __init__(self, unit: Unit, scope: Scope, rank: int, imports: dict[str, Kind | None]) -> None:
        self.unit, self.scope, self.rank, self.imports = unit, scope, rank, imports

    def classify(self, statements: list[Statement]) -> list[Form]:
        context, kind_of = self.scope.context, self.__getitem__
        known = KNOWN[context].get
        if context == "section":
            forms = list(map(known, map(itemgetter(0), statements)))
            if all(forms):
                return cast(list[Form], forms)
        return [
            known((shape, *map(kind_of, statement[1])) if (shape := statement[0]).mnemonic else shape)
            or form_of(statement, context, kind_of)
            for statement in statements
        ]

    def declare(self, declarations: Sequence[Declaration], spare_names: int) -> int:
        """Drops what they hide, and spells out ranges, which beats looking up each name. Says how many."""
        spelt = 0
        is_plain = self.scope.context == "body" and not self.unit.outline.clashes
        for one in declarations:
            if one.size is None:
                self.pop(one.name, None)
            elif is_plain and spelt + one.size <= spare_names and one.name[-1] not in DIGITS:
                # Whatever has been looked up outside may be hidden now, and `%r01` is not spelt out.
                if self.scope.depth > 1 or self.imports:
                    self.clear()
                self.update(
                    dict.fromkeys(_spelt_out(one.name, 1 << one.size.bit_length())[: one.size], one.kind)
                )
                spelt += one.size
            else:
                self.clear()
        return spelt

    def __missing__(self, word: str) -> Kind:
        if word[0] in _NUMBER_STARTS:
            kind = number_kind(word)
        elif symbol := self.scope.find(word, self.rank):
            kind = symbol.kind
        else:
            module = self.unit.module
            self.imports[word] = module.kind_before(word, self.unit)
            symbol = module.find(word, self.unit, self.rank)
            kind = symbol.kind if symbol else builtin_kind(word)
        self[word] = kind
        return kind


@lru_cache(maxsize=64)
def _spelt_out(stem: str, count: int) -> list[str]:
    return [f"{stem}{number}" for number in range(count)]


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
