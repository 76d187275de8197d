"""The units of a file, its header, and the names declared outside any function."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import compress
from operator import attrgetter, itemgetter
from typing import NamedTuple

from ptxsim import isa
from ptxsim.checker.model.declarations import integer
from ptxsim.checker.model.kinds import Kind
from ptxsim.checker.model.scopes import DIGITS, Symbol
from ptxsim.checker.model.unit import Span, Unit, Work
from ptxsim.syntax.source import Change, Source
from ptxsim.syntax.statement import Statement

_STARTS_UNIT = ("definition", "section")


class Header(NamedTuple):
    """None stands for what is missing or wrong, which has one error, and gates nothing."""

    version: tuple[int, int] | None = None
    target: isa.Target | None = None
    options: frozenset[str] = frozenset()
    address_size: int | None = None

    @property
    def is_newer_than_table(self) -> bool:
        return self.version is not None and self.version > isa.LATEST_VERSION


class Module:
    def __init__(self) -> None:
        self.source = Source()
        self.units = [Unit(self)]  # the first holds what precedes any function, and may be empty
        self.is_stale = True  # what follows waits for `link`
        self.header = Header()
        self.names: dict[str, Symbol] = {}  # the first declaration of each
        self.ranges: dict[str, Symbol] = {}
        self.redeclared: dict[str, list[Symbol]] = {}  # every declaration of a name that has several
        self.results: dict[object, object] = {}  # emptied when a declaration or a unit's imports change

    def replace_lines(self, first: int, stop: int, lines: Sequence[str]) -> None:
        self._apply(self.source.replace(first, stop, lines))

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
        """These kernels with the functions that they name at any remove, and all that those name."""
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
        unit = self.units[0]
        return [
            Span(unit, index) for index in unit.outline.marks[:64] if unit.statements[index][0].kind == kind
        ]

    def statements_of(self, kind: str) -> list[Span]:
        """The `.file` or `.alias` statements that parse."""
        marks = ((unit, index) for unit in self.units for index in unit.outline.tail)
        return [
            Span(unit, index)
            for unit, index in marks
            if unit.statements[index][0].kind == kind and unit.statements[index][0].tree
        ]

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
        header = self._read_header()
        for unit in self.units:
            reused = self._reused_labels(unit)
            if reused != unit.reused_labels or any(
                self.kind_before(name, unit) is not kind for name, kind in unit.imports.items()
            ):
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

    def _read_header(self) -> Header:
        def words(kind: str) -> list[str]:
            statements = [span.unit.statements[span.statement] for span in self.directives(kind)]
            return [word for statement in statements if statement.shape.tree for word in statement.words]

        targets = [target for word in words("target") if (target := isa.target(word))]
        # A function may name a target of its own, and must not be held to a lower one.
        own = (isa.target(word) for unit in self.units[1:] for word in unit.outline.targets)
        targets[-1:] = (
            sorted([*targets[-1:], *filter(None, own)], key=attrgetter("number", "suffix")) if targets else []
        )
        sizes = words("address_size")
        return Header(
            next(map(parse_version, words("version")), None),
            targets[-1] if targets else None,
            frozenset(words("target")).intersection(isa.TARGET_OPTIONS),
            integer(sizes, 0) if sizes else None,
        )

    def _apply(self, change: Change) -> None:
        growth = change.new_stop - change.old_stop
        low, high = self.unit_before(change.first), self.unit_before(change.old_stop) + 1
        touched = self.units[low:high]
        for unit in self.units[high:] if growth else ():
            unit.line += growth
        first = bisect_left(touched[0].offsets, change.first - touched[0].line)
        last = touched[-1]
        stop = bisect_left(last.offsets, change.old_stop - last.line)
        shapes = list(map(itemgetter(0), change.statements))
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
            unit.splice(
                first if unit is touched[0] else 0, until, statements[start:end], lines[start:end], growth
            )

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


def parse_version(word: str) -> tuple[int, int] | None:
    major, _, minor = word.partition(".")
    return (int(major), int(minor)) if major.isdigit() and minor.isdigit() and len(word) < 9 else None


def is_definition(symbol: Symbol) -> bool:
    declaration = symbol.declaration
    if declaration is None or declaration.node is None:
        return False
    return declaration.linkage != "extern" and declaration.node.rule != "prototype"
