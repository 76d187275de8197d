"""The writes whose value may reach one use of a register.

It walks backwards from the use and stops once it has its answer, so unlike the checker's data flow it needs
no pass over the whole function after an edit.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress, count, takewhile
from operator import itemgetter
from typing import NamedTuple, cast

from ptxsim.analysis.editing.names import Name, resolve, statements_with, written_tokens
from ptxsim.analysis.unit import Span, Unit
from ptxsim.syntax.statement import Shape

_NEARBY = 50  # statements searched one by one, before the whole function is
_BRANCHES = ("bra", "brx")
_ENDINGS = (*_BRANCHES, "ret", "exit", "trap")


class _Edges(NamedTuple):
    turns: list[int]  # the labels, and the statements that control never passes
    jumps: dict[str, list[int]]  # by the word that they name


def _opcode(shape: Shape) -> str:
    return shape.mnemonic.partition(".")[0]


def _edges(unit: Unit) -> _Edges:
    if "edges" not in unit.results:
        shapes = list(map(itemgetter(0), unit.statements))
        wanted = {shape for shape in set(shapes) if shape.kind == "label" or _opcode(shape) in _ENDINGS}
        branches = {shape for shape in wanted if _opcode(shape) in _BRANCHES}
        edges = unit.results["edges"] = _Edges([], defaultdict(list))
        for index in compress(count(), map(wanted.__contains__, shapes)):
            shape, words, _ = unit.statements[index]
            if shape.template[0] != "@":
                edges.turns.append(index)
            if shape in branches and words:
                table = unit.lookup(words[-1], index) if _opcode(shape) == "brx" else None
                is_table = table and table.kind.type == "branchtargets"
                targets = (
                    [one.name for one in unit.listed_targets(table) if one]
                    if table and is_table
                    else words[-1:]
                )
                for target in targets:
                    edges.jumps[target].append(index)
    return cast(_Edges, unit.results["edges"])


def _jumps_to(unit: Unit, label: int) -> list[int]:
    """Inline assembly repeats its labels, each in braces of its own."""
    word = unit.statements[label].words[0]
    jumps = _edges(unit).jumps.get(word, [])
    if unit.scope_of(label) is unit.outline.body:
        return jumps
    symbol = unit.lookup(word, label)
    return [jump for jump in jumps if unit.lookup(word, jump) is symbol]


def _writes(unit: Unit, indices: Iterable[int], name: Name) -> Iterator[Span]:
    # A base address has thousands of reads, in a few shapes.
    written: dict[Shape, list[tuple[int, int]]] = {}
    is_spelt = name.spelling.fullmatch
    for index in indices:
        shape, words, _ = unit.statements[index]
        if shape not in written and any(map(is_spelt, words)):
            written[shape] = [(token, shape.slots.index(token)) for token in written_tokens(unit, index)]
        for token, position in written.get(shape, ()):
            if is_spelt(words[position]) and resolve(unit, index, words[position]) == name:
                yield Span(unit, index, token, token + 1)


def _replaces_value(write: Span) -> bool:
    """Not when it has a guard, or sets one component of a vector."""
    template = write.unit.statements[write.statement].shape.template
    return template[0] != "@" and not "".join(template[write.first + 1 : write.first + 2]).startswith(".")


def reaching_writes(use: Span, name: Name) -> list[Span]:
    unit = use.unit

    def is_straight(index: int) -> bool:
        shape = unit.statements[index].shape
        return shape.kind != "label" and _opcode(shape) not in _ENDINGS

    above = takewhile(is_straight, range(use.statement - 1, max(use.statement - _NEARBY, 0), -1))
    if (nearest := next(_writes(unit, above, name), None)) and _replaces_value(nearest):
        return [nearest]

    writes = {write.statement: write for write in _writes(unit, statements_with(unit, name.spelling), name)}
    stops = sorted([*_edges(unit).turns, *writes])
    found: list[Span] = []
    visited: set[int] = set()
    waiting = [use.statement]
    while waiting and len(found) < len(writes):
        at = bisect_left(stops, waiting.pop()) - 1
        if at < 0 or (index := stops[at]) in visited:
            continue
        visited.add(index)
        if write := writes.get(index):
            found.append(write)
            waiting += [] if _replaces_value(write) else [index]
        elif unit.statements[index].shape.kind == "label":
            # The earliest jump goes on top: most writes are above their uses.
            waiting += sorted([index, *_jumps_to(unit, index)], reverse=True)
    return sorted(found, key=lambda span: span.statement)
