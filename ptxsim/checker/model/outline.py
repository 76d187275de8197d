"""The scopes of one unit and the names in them.

Statements that shape scopes are *marks*. A place is given by its *rank*, the number of marks up to and
including it, so adding or removing an instruction moves the marks and changes nothing else here.

The classes are generic in the unit, which is built on them. `module.py` names them `Symbol` and `Scope`.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import compress, repeat
from operator import attrgetter
from typing import Generic, NamedTuple, Protocol, TypeVar

from ptxsim.checker.model.declarations import TARGET_LISTS, Declaration, declared
from ptxsim.checker.model.kinds import BROKEN, LABEL, UNKNOWN, Kind, kind
from ptxsim.syntax.statement import Statement, shape_of
from ptxsim.syntax.tokens import DIGITS

MAX_NESTING = 500
UNMARKED = frozenset({"instruction", "loc", "loc_intermediate", "data", "pragma", "line_marker", "junk"})


class Owner(Protocol):
    """What its scopes need of a unit."""

    statements: list[Statement]
    reused_labels: set[str]

    def marked(self, rank: int) -> int: ...
    def kind_outside(self, name: str, rank: int) -> Kind: ...


U = TypeVar("U", bound=Owner)


class SymbolIn(NamedTuple, Generic[U]):
    """One declaration in its place. All the registers of `%r<8>` share one, named `%r`."""

    name: str
    kind: Kind
    unit: U
    rank: int
    token: int
    size: int | None = None  # the 8 of `%r<8>`
    declaration: Declaration | None = None  # a label has none

    @property
    def statement_index(self) -> int:
        return self.unit.marked(self.rank)

    @property
    def names(self) -> Iterator[str]:
        suffixes = [""] if self.size is None else range(self.size)
        return (f"{self.name}{suffix}" for suffix in suffixes)

    def spelling(self, name: str) -> str:
        """`%r01` is `%r1`."""
        return name if self.size is None else f"{self.name}{int(name[len(self.name) :])}"

    def covers(self, name: str) -> bool:
        """Whether `name`, which is this range's stem and some digits, lies within it."""
        digits = name[len(self.name) :]
        return self.size is not None and 0 < len(digits) < 20 and int(digits) < self.size


class ScopeIn(Generic[U]):
    """A pair of braces, or a unit's part of the module, which has no parent."""

    __slots__ = ("closed", "context", "depth", "names", "opened", "parent", "ranges")

    def __init__(self, parent: "ScopeIn[U] | None", context: str, opened: int) -> None:
        self.parent = parent
        self.context = context  # "module", "body" or "section"
        self.depth: int = parent.depth + 1 if parent else 0
        self.opened = opened  # ranks
        self.closed: int | None = None
        self.names: dict[str, SymbolIn[U]] = {}
        self.ranges: dict[str, SymbolIn[U]] = {}

    def find(self, name: str, rank: int) -> SymbolIn[U] | None:
        """Looks here and in the enclosing braces.

        Only a label is seen before its declaration, and only if its name has no other meaning there.
        """
        scope = self
        while scope.parent:
            if symbol := scope.names.get(name):
                if symbol.kind is LABEL:
                    if symbol.rank <= rank or not _hides_another(symbol, scope.parent):
                        return symbol
                # A target list counts from the statement after its label.
                elif symbol.rank + (symbol.declaration is None) <= rank:
                    return symbol
            if scope.ranges:
                symbol = scope.ranges.get(name.rstrip(DIGITS))
                if symbol and symbol.rank <= rank and symbol.covers(name):
                    return symbol
            scope = scope.parent
        return None

    def outwards(self) -> Iterator["ScopeIn[U]"]:
        scope: ScopeIn[U] | None = self
        while scope:
            yield scope
            scope = scope.parent


class Outline(Generic[U]):
    def __init__(self, unit: U) -> None:
        statements = unit.statements
        shapes = list(map(shape_of, statements))
        marked = {shape for shape in set(shapes) if shape.kind not in UNMARKED}
        self.marks = list(compress(range(len(shapes)), map(marked.__contains__, shapes)))
        self.scopes = [ScopeIn[U](None, "module", 0)]  # the one in force at each rank
        self.symbols: list[SymbolIn[U]] = []  # declared inside braces
        self.exports: list[SymbolIn[U]] = []  # declared in the module
        self.storage: list[SymbolIn[U]] = []  # the shared and constant variables among both
        self.clashes: list[tuple[SymbolIn[U], SymbolIn[U]]] = []
        self.stray_braces: list[int] = []  # ranks
        self.targets: list[str] = []  # the words of its `.target` directives
        self.target_lists: list[int] = []
        self.labels: set[str] = set()
        self.too_deep: int | None = None
        self.body: ScopeIn[U] | None = None
        self.unit = unit
        self._declared: list[SymbolIn[U]] = []  # all but labels
        self._build([statements[index] for index in self.marks])

    @property
    def is_unclosed(self) -> bool:
        return self.body is not None and self.body.closed is None

    @property
    def tail(self) -> list[int]:
        """The marks that stand in the module."""
        return self.marks if self.body is None else self.marks[self.body.closed or len(self.marks) :]

    @cached_property
    def reused_labels(self) -> set[str]:
        """The labels whose names may also be those of its other declarations, or of special registers."""
        stems = ("%", *{symbol.name for symbol in self._declared if symbol.size is not None})
        named = self.labels.intersection(symbol.name for symbol in self._declared)
        return named.union(_starting_with(self.labels, stems))

    def redeclare(self, rank: int, statement: Statement) -> bool:
        """Replaces one declaration, which spares a long function a new outline. False if it needs one."""
        scope = self.scopes[rank]
        if scope.context != "body" or self.clashes or self.is_unclosed or self.reused_labels:
            return False
        lists, by_rank = (self.symbols, self.storage, self._declared), attrgetter("rank")
        later = [symbols[bisect_right(symbols, rank, key=by_rank) :] for symbols in lists]
        for symbol in self._declared:
            if symbol.rank == rank:
                del (scope.names if symbol.size is None else scope.ranges)[symbol.name]
        for symbols in lists:
            del symbols[bisect_left(symbols, rank, key=by_rank) :]
        self._declare(scope, declared(statement).outer, rank)
        for symbols, rest in zip(lists, later, strict=True):
            symbols += rest
        self._check_ranges(scope)
        del self.reused_labels
        return not self.clashes

    def _build(self, marked: Sequence[Statement]) -> None:
        kinds = [statement.shape.kind for statement in marked]
        # With one `}` too many, the function ends at the last, and the code before it is still checked.
        surplus = kinds.count("close") - kinds.count("open") - 1
        scope = self.scopes[0]
        ignored_opens = 0
        for rank, (statement, what) in enumerate(zip(marked, kinds, strict=True), 1):
            if what == "label":
                if scope.parent:
                    following = marked[rank] if rank < len(marked) else statement
                    described = _list_kind(following) if following.shape.kind in TARGET_LISTS else LABEL
                    label = SymbolIn(statement.words[0], described, self.unit, rank, 0)
                    self.symbols.append(label)
                    self.labels.add(label.name)
                    if (first := scope.names.setdefault(label.name, label)) is not label:
                        self.clashes.append((first, label))
            elif what == "open":
                if scope.context == "body" and scope.depth < MAX_NESTING:
                    scope = ScopeIn(scope, "body", rank)
                else:
                    ignored_opens += 1
                    if scope.context != "body":
                        self.stray_braces.append(rank)
                    else:
                        self.too_deep = self.too_deep or rank
            elif what == "close":
                if ignored_opens:
                    ignored_opens -= 1
                elif scope.parent is None or (scope is self.body and surplus > 0):
                    surplus -= 1
                    self.stray_braces.append(rank)
                else:
                    scope.closed, scope = rank, scope.parent
            elif what == "section":
                scope = self.body = ScopeIn(scope, "section", rank)
            elif what == "definition":
                outer, results, parameters = declared(statement)
                self._declare(scope, outer, rank)
                scope = self.body = ScopeIn(scope, "body", rank)
                self._declare(scope, results + parameters, rank)
            elif what in ("variables", "prototype"):
                self._declare(scope, declared(statement).outer, rank)
            elif what in TARGET_LISTS:
                self.target_lists.append(rank)
            elif what == "target":
                self.targets += statement.words
            self.scopes.append(scope)
        if self.is_unclosed:
            # What follows the missing brace may have been meant for the module.
            self.exports += [one._replace(kind=BROKEN) for one in self.symbols if _suits_module(one.kind)]
        for inner in dict.fromkeys(self.scopes):
            if inner.ranges and inner.parent:
                self._check_ranges(inner)

    def _check_ranges(self, scope: ScopeIn[U]) -> None:
        for name in _starting_with(scope.names, tuple(scope.ranges)):
            symbol, covering = scope.names[name], scope.ranges.get(name.rstrip(DIGITS))
            if not (covering and covering.covers(name)):
                continue
            if symbol.declaration:
                first, second = sorted((covering, symbol), key=attrgetter("rank"))
                self.clashes.append((first, second))
            else:
                # ptxas lets such a label stand, and nothing can name it.
                del scope.names[name]

    def _declare(self, scope: ScopeIn[U], declarations: Sequence[Declaration], rank: int) -> None:
        for one in declarations:
            symbol = SymbolIn(one.name, one.kind, self.unit, rank, one.token, one.size, one)
            (self.symbols if scope.parent else self.exports).append(symbol)
            self._declared.append(symbol)
            if one.kind.space in ("shared", "const"):
                self.storage.append(symbol)
            first = (scope.names if one.size is None else scope.ranges).setdefault(one.name, symbol)
            if first is not symbol and scope.parent:
                self.clashes.append((first, symbol))


def _list_kind(following: Statement) -> Kind:
    shape = following.shape
    if shape.tree is None:
        return BROKEN
    return declared(following).outer[0].kind if shape.kind == "callprototype" else kind("targets", shape.kind)


def _suits_module(kind: Kind) -> bool:
    return kind.category in ("function", "kernel") or kind.space in ("global", "const", "shared")


def _starting_with(names: Collection[str], stems: tuple[str, ...]) -> list[str]:
    return list(compress(names, map(str.startswith, names, repeat(stems))))


def _hides_another(label: SymbolIn[U], outer: ScopeIn[U]) -> bool:
    name, unit, rank = label.name, label.unit, label.rank
    if name not in unit.reused_labels:
        return False
    hidden = outer.find(name, rank)
    return (hidden.kind if hidden else unit.kind_outside(name, rank)) not in (LABEL, UNKNOWN)
