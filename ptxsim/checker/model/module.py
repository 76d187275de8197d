"""A file as a list of units, and the places in it. A unit is what an edit redoes: a function or a section,
and all that follows it up to the next."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, compress, count, islice, repeat
from operator import attrgetter, contains, not_
from typing import NamedTuple, TypeVar, cast

from ptxsim.checker.diagnostics import Range
from ptxsim.checker.model.declarations import TARGET_LISTS, declared, listed_names, mentions
from ptxsim.checker.model.flow_index import FlowIndex
from ptxsim.checker.model.forms import StatementForm, form_of
from ptxsim.checker.model.header import Header, read_header
from ptxsim.checker.model.kinds import Kind, builtin_kind
from ptxsim.checker.model.lookup import Kinds, find_forms
from ptxsim.checker.model.outline import UNMARKED, Outline, ScopeIn, SymbolIn
from ptxsim.checker.model.work import SLICE, Work
from ptxsim.syntax.source import Source, shared_ends
from ptxsim.syntax.statement import Statement, shape_of, words_of
from ptxsim.syntax.tokens import DIGITS

Symbol = SymbolIn["Unit"]
Scope = ScopeIn["Unit"]
T = TypeVar("T")
_STARTS_UNIT = ("definition", "section")
_LONGEST_HEADER = 64  # marks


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
        return self.content.words

    @property
    def content(self) -> Statement:
        return self.unit.statements[self.statement]

    @property
    def first_token(self) -> str:
        return self.content.tokens[self.first]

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
    def __init__(self, module: "ParsedModule") -> None:
        self.module = module
        self.number = 0  # its place among the module's units
        self.line = 0  # from 0
        self.statements: list[Statement] = []
        self.offsets = array("i")  # each statement's line, from the unit's
        self.flow_index = FlowIndex(self.statements)
        # Names that it uses and does not declare in braces, each with its kind in the units above.
        self.imports: dict[str, Kind | None] = {}
        self.reused_labels: set[str] = set()  # those whose names may mean something else above them
        # Whatever is derived from this unit, by whoever derives it. Emptied when the unit changes.
        self.results: dict[object, object] = {}
        self._forms: list[StatementForm | None] | None = None
        self._unclassified: set[int] = set()
        self._doubted_imports: set[str] = set()  # an edit may have removed their last use

    @cached_property
    def outline(self) -> Outline["Unit"]:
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

    def marked(self, rank: int) -> int:
        """The index of the mark that has this rank."""
        return self.outline.marks[rank - 1]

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

    def kind_outside(self, name: str, rank: int) -> Kind:
        symbol = self.module.find(name, self, rank)
        return symbol.kind if symbol else builtin_kind(name)

    def _import(self, imports: dict[str, Kind | None], name: str, rank: int) -> Kind:
        imports[name] = self.module.kind_before(name, self)
        return self.kind_outside(name, rank)

    def kinds_at(self, index: int) -> Kinds:
        return Kinds(self.scope_of(index), self.rank_of(index), self.kind_outside)

    @property
    def forms(self) -> Sequence[StatementForm]:
        """One for each statement."""
        for _ in self.classify():
            pass
        return cast(list[StatementForm], self._forms)

    def form_at(self, index: int) -> StatementForm:
        """Needs no pass over the unit."""
        known = self._forms[index] if self._forms else None
        return known or self._find_form(index, self.kinds_at(index))

    def _find_form(self, index: int, kinds: Kinds) -> StatementForm:
        return form_of(self.statements[index], self.context_of(index), kinds.__getitem__)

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
            self.offsets[stop:] = array("i", [offset + shift for offset in self.offsets[stop:]])
        self.offsets[first:stop] = array("i", [line - self.line for line in lines])
        removed = self.statements[first:stop]
        before, after = shared_ends(removed, statements)
        removed, added = removed[before : len(removed) - after], statements[before : len(statements) - after]
        if removed or added:
            self._replace(first + before, removed, added)

    def _replace(self, first: int, removed: list[Statement], added: list[Statement]) -> None:
        stop, growth = first + len(removed), len(added) - len(removed)
        has_outline = "outline" in vars(self)
        is_read = has_outline or self._forms is not None
        marked = [one for one in (*removed, *added) if one.shape.kind not in UNMARKED] if is_read else []
        names = self._names_declared(marked, stop) if self._forms is not None and len(added) < SLICE else None
        self.statements[first:stop] = added
        self.flow_index.splice(first, stop, growth)
        self.results = {}
        if marked or not has_outline:
            is_swap = not growth and [one.shape.kind for one in removed + added] == ["variables"] * 2
            if not (is_swap and has_outline and self.outline.redeclare(self.rank_of(first), added[0])):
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
        kinds = (one.shape.kind for one in islice(self.statements, stop, None))
        is_list_next = marked and next((kind for kind in kinds if kind not in UNMARKED), "") in TARGET_LISTS
        return None if is_list_next else names

    def _naming(self, names: set[str]) -> Iterator[int]:
        """The statements that have any of these among their words."""
        words = map(words_of, self.statements if names else ())
        if len(names) == 1:
            return compress(count(), map(contains, words, repeat(min(names))))
        return compress(count(), map(not_, map(names.isdisjoint, words)))

    def classify(self) -> Work:
        """Finds the form of each statement that has none."""
        if self._forms is None:
            imports: dict[str, Kind | None] = {}
            self._forms = [*(yield from find_forms(self.outline, partial(self._import, imports)))]
            self.imports = imports
            self.module.results.clear()
        else:
            before, outside = len(self.imports), partial(self._import, self.imports)
            for index in self._unclassified:
                kinds = Kinds(self.scope_of(index), self.rank_of(index), outside)
                self._forms[index] = self._find_form(index, kinds)
            unused = self._unused_imports()
            if unused or len(self.imports) != before:
                self.module.results.clear()
            for name in unused:
                del self.imports[name]
        self._unclassified, self._doubted_imports = set(), set()

    def _unused_imports(self) -> set[str]:
        unused = self._doubted_imports & self.imports.keys()
        # The statements just edited are the likeliest to keep an import, and spare the search.
        for index in chain(self._unclassified, self._naming(set(unused))) if unused else ():
            statement, scope, rank = self.statements[index], self.scope_of(index), self.rank_of(index)
            if statement.shape.kind not in ("loc", "data"):
                tokens = statement.tokens
                unused -= {tokens[at] for at in mentions(statement) if not scope.find(tokens[at], rank)}
            if not unused:
                break
        return unused


def per_unit(compute: Callable[[Unit], T]) -> Callable[[Unit], T]:
    """Keeps the function's result until the unit changes."""

    def kept(unit: Unit) -> T:
        if compute not in unit.results:
            unit.results[compute] = compute(unit)
        return cast(T, unit.results[compute])

    return kept


class ParsedModule:
    def __init__(self) -> None:
        self.source = Source()
        self.units = [Unit(self)]  # the first holds what precedes any function, and may be empty
        self.is_stale = True  # the fields below are out of date until `link` has run
        self.header = Header()
        self.names: dict[str, Symbol] = {}  # the first declaration of each
        self.ranges: dict[str, Symbol] = {}
        self.redeclared: dict[str, list[Symbol]] = {}  # every declaration of a name that has several
        self.results: dict[object, object] = {}  # emptied when a declaration or a unit's imports change

    def unit_before(self, line: int) -> int:
        """The number of the last unit that begins above `line`, which counts from 0; or of the first unit."""
        return bisect_left(self.units, line, 1, key=attrgetter("line")) - 1

    def find(self, name: str, unit: Unit, rank: int) -> Symbol | None:
        symbol = self.first_declaration(name)
        is_visible = symbol and (symbol.unit.number, symbol.rank) <= (unit.number, rank)
        return symbol if is_visible else None

    def first_declaration(self, name: str) -> Symbol | None:
        symbol = self.names.get(name)
        if symbol is None and self.ranges:
            symbol = self.ranges.get(name.rstrip(DIGITS))
            return symbol if symbol and symbol.covers(name) else None
        return symbol

    def definition(self, symbol: Symbol) -> Symbol:
        """Of a name with several declarations, the one that has the body or the storage."""
        if self.names.get(symbol.name) is not symbol:
            return symbol
        return next(filter(is_definition, self.redeclared.get(symbol.name, ())), symbol)

    def kind_before(self, name: str, unit: Unit) -> Kind | None:
        symbol = self.first_declaration(name)
        return symbol.kind if symbol and symbol.unit.number < unit.number else None

    @property
    def kernels(self) -> list[Symbol]:
        functions = (unit.function for unit in self.units)
        return [function for function in functions if function and function.kind.category == "kernel"]

    def reached(self, kernels: list[Symbol]) -> tuple[list[Unit], list[Symbol]]:
        """The units of these kernels and of the functions that they reach, and the symbols named there."""
        units = [kernel.unit for kernel in kernels]
        named: dict[str, Symbol] = {}
        for unit in units:
            for name in sorted((unit.imports.keys() & self.names.keys()) - named.keys() - _listed(unit)):
                symbol = named[name] = self.definition(self.names[name])
                if symbol.kind.category == "function" and is_definition(symbol):
                    units.append(symbol.unit)
        return units, list(named.values())

    def directives(self, kind: str) -> list[Span]:
        """The `.version`, `.target` or `.address_size` statements above the first function."""
        return [span for span in self._opening() if span.content.shape.kind == kind]

    def _opening(self) -> list[Span]:
        return [Span(self.units[0], index) for index in self.units[0].outline.marks[:_LONGEST_HEADER]]

    def statements_of(self, kind: str) -> list[Span]:
        """The `.file` or `.alias` statements that parse."""
        shapes = ((unit, at, unit.statements[at].shape) for unit in self.units for at in unit.outline.tail)
        return [Span(unit, at) for unit, at, shape in shapes if shape.kind == kind and shape.tree]

    def link(self) -> Work:
        """Brings the header and the names up to date, and forgets what a change in them has spoilt."""
        if not self.is_stale:
            return
        for unit in self.units:
            if "outline" not in vars(unit):
                _ = unit.outline
                yield
        if self.is_stale:
            self._link()

    def _link(self) -> None:
        self.names, self.ranges, self.redeclared, self.results = {}, {}, {}, {}
        for number, unit in enumerate(self.units):
            unit.number = number
            for symbol in unit.outline.exports:
                first = (self.names if symbol.size is None else self.ranges).setdefault(symbol.name, symbol)
                if first is not symbol:
                    self.redeclared.setdefault(symbol.name, [first]).append(symbol)
        header = read_header(
            [span.content for span in self._opening()],
            (word for unit in self.units[1:] for word in unit.outline.targets),
        )
        for unit in self.units:
            reused = self._reused_labels(unit)
            changed = (self.kind_before(name, unit) is not kind for name, kind in unit.imports.items())
            if reused != unit.reused_labels or any(changed):
                unit.reused_labels = reused
                unit.forget()
            elif header != self.header:
                unit.results = {}
        if header != self.header:
            self.header = header
        self.is_stale = False

    def _reused_labels(self, unit: Unit) -> set[str]:
        labels = unit.outline.labels
        # With ranges in the module, a name need not be among `names` to be declared.
        candidates = labels if self.ranges else self.names.keys() & labels
        return unit.outline.reused_labels.union(name for name in candidates if self.find(name, unit, 1))

    def replace_lines(self, first_line: int, stop_line: int, text: Sequence[str]) -> None:
        change = self.source.replace(first_line, stop_line, text)
        growth = change.new_stop - change.old_stop
        low, high = self.unit_before(change.first), self.unit_before(change.old_stop) + 1
        touched = self.units[low:high]
        for unit in self.units[high:] if growth else ():
            unit.line += growth
        first = bisect_left(touched[0].offsets, change.first - touched[0].line)
        last = touched[-1]
        stop = bisect_left(last.offsets, change.old_stop - last.line)
        shapes = list(map(shape_of, change.statements))
        openers = {shape for shape in set(shapes) if shape.kind in _STARTS_UNIT}
        starts = list(compress(range(len(shapes)), map(openers.__contains__, shapes)))
        statements, lines = change.statements, change.lines
        if len(starts) != len(touched) - 1:
            # Functions have come or gone, so the rest of the last may now belong to another.
            statements = statements + last.statements[stop:]
            lines = lines + [last.line + offset + growth for offset in last.offsets[stop:]]
            touched[1:] = self._reuse(touched[1:], [statements[start] for start in starts])
            self.units[low:high] = touched
            self.is_stale = True
            stop = len(touched[-1].statements)
        for unit, start, end in zip(touched, [0, *starts], [*starts, len(statements)], strict=True):
            until = stop if unit is touched[-1] else len(unit.statements)
            begin = first if unit is touched[0] else 0
            unit.splice(begin, until, statements[start:end], lines[start:end], growth)

    def _reuse(self, units: list[Unit], headers: list[Statement]) -> list[Unit]:
        """A function that keeps its header keeps its unit, and its results if nothing else changed."""
        old = {unit.statements[0]: unit for unit in units}
        return [old.pop(header) if header in old else Unit(self) for header in headers]


def _listed(unit: Unit) -> set[str]:
    """What a table or an alias names is among the unit's imports, though its code may never reach it."""
    marked = map(unit.statements.__getitem__, unit.outline.marks)
    return {
        word
        for shape, words, _ in marked
        if shape.kind in ("alias", "calltargets") or (shape.kind == "variables" and "=" in shape.template)
        for word in words
    }


def is_definition(symbol: Symbol) -> bool:
    declaration = symbol.declaration
    if declaration is None or declaration.node is None:
        return False
    return declaration.linkage != "extern" and declaration.node.rule != "prototype"
