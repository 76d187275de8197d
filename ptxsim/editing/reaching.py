"""The writes whose value may reach one use of a register.

It walks backwards from the use and stops once it has its answer, so unlike the checker's data flow it needs
no pass over the whole function after an edit.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import product

from ptxsim.checker.model.declarations import listed_names
from ptxsim.checker.model.module import ParsedModule, Span, Unit
from ptxsim.checker.model.operands import COMPONENTS
from ptxsim.checker.model.work import SLICE, Work
from ptxsim.editing.names import Name, named_tokens, written_tokens

# After so many blocks, a register's only write is taken to reach a use below it.
_LONGEST_PROOF = 300
_MOST_PADDING = 18  # ptxas reads `%r01` as `%r1`


def index_flow(module: ParsedModule) -> Work:
    """Reads long functions in idle time, so that the first question about one need not."""
    for unit in module.units:
        for _ in unit.flow_index.pieces() if len(unit.statements) > SLICE else ():
            yield


class _Paths:
    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._pieces = list(unit.flow_index.pieces())
        self._searches = 0
        # Inline assembly repeats its labels, each in braces of its own.
        self._has_inner_scopes = len(set(unit.outline.scopes)) > 2
        self._tables: defaultdict[str, list[str]] = defaultdict(list)  # the `.branchtargets` with each label
        for rank in unit.outline.target_lists:
            before, table = (unit.statements[unit.marked(at)] for at in (rank - 1, rank))
            for _, label in listed_names(table) if table.shape.kind == "branchtargets" else ():
                self._tables[label] += before.words[:1]
        self._table_names = {name for names in self._tables.values() for name in names}

    def turns(self) -> list[int]:
        """The labels, and the unguarded jumps, from which control never falls through."""
        return [start + index for start, piece in self._pieces for index in piece.turns]

    @cached_property
    def _all_jumps(self) -> dict[str, list[int]]:
        jumps: dict[str, list[int]] = {}
        for start, piece in self._pieces:
            for word, indices in piece.jumps.items():
                jumps.setdefault(word, []).extend(start + at for at in indices)
        return jumps

    def _naming(self, word: str) -> list[int]:
        """The branches that name it. A short walk asks each piece of the index; a long one joins them."""
        self._searches += 1
        if self._searches > _LONGEST_PROOF:
            return self._all_jumps.get(word, [])
        return [start + at for start, piece in self._pieces for at in piece.jumps.get(word, ())]

    def jumps_to(self, label: int) -> list[int]:
        unit = self._unit
        word = unit.statements[label].words[0]
        jumps = [] if word in self._table_names else self._naming(word)
        for table in self._tables.get(word, ()):
            jumps = jumps + self._naming(table)
        if not self._has_inner_scopes:
            return jumps
        symbol = unit.lookup(word, label)
        return [jump for jump in jumps if unit.lookup(word, jump) is symbol]

    def writers(self, name: Name) -> list[int]:
        """The statements that may write it."""
        stem, number = name.symbol.name, name.text[len(name.symbol.name) :]
        spellings = [stem + "0" * zeros + number for zeros in range(_MOST_PADDING + 1 if number else 1)]
        pairs = product(spellings, self._pieces)
        return [start + at for word, (start, piece) in pairs for at in piece.writers.get(word, ())]


def _components(mention: Span, name: Name) -> Sequence[int]:
    """Those of a vector that it reads or writes. A scalar has one."""
    selector = "".join(mention.content.tokens[mention.first + 1 : mention.first + 2])
    lanes = name.symbol.kind.lanes
    return [COMPONENTS[selector[1:]]] if lanes > 1 and selector[1:] in COMPONENTS else range(lanes)


def _write_in(unit: Unit, index: int, name: Name, component: int) -> Span | None:
    written = named_tokens(unit, index, written_tokens(unit, index))
    spans = (one.span for one, found in written if found == name)
    return next((span for span in spans if component in _components(span, name)), None)


def reaching_writes(use: Span, name: Name) -> list[Span]:
    paths = _Paths(use.unit)
    found = (write for one in _components(use, name) for write in _reaching(paths, use, name, one))
    return sorted(set(found), key=lambda span: (span.statement, span.first))


def _reaching(paths: _Paths, use: Span, name: Name, component: int) -> list[Span]:
    unit = use.unit
    writers = set(paths.writers(name))
    has_one_above = len(writers) == 1 and min(writers) < use.statement
    stops = sorted([*paths.turns(), *writers])
    found: list[Span] = []
    visited: set[int] = set()
    waiting = [use.statement]
    while waiting and len(found) < len(writers):
        at = bisect_left(stops, waiting.pop()) - 1
        if at < 0 or (index := stops[at]) in visited:
            continue
        visited.add(index)
        if has_one_above and len(visited) == _LONGEST_PROOF:
            waiting = [min(writers) + 1]
            visited -= writers
        elif index in writers:
            write = _write_in(unit, index, name, component)
            if write:
                found.append(write)
            if not write or write.content.shape.template[0] == "@":  # A guarded write may not happen.
                waiting.append(index)
        elif unit.statements[index].shape.kind == "label":
            # The earliest jump goes on top: most writes are above their uses.
            waiting += sorted([index, *paths.jumps_to(index)], reverse=True)
    return found
