"""Where a name is used, and which writes of a register reach a use."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import compress, repeat
from operator import contains, itemgetter
from typing import NamedTuple

from ptxsim.analysis.declarations import mentions
from ptxsim.analysis.flow import flow_of
from ptxsim.analysis.scopes import Symbol
from ptxsim.analysis.unit import Span, Unit


class Reference(NamedTuple):
    span: Span
    reads: bool
    writes: bool


def statements_naming(unit: Unit, name: str) -> Iterator[int]:
    words = map(itemgetter(1), unit.statements)
    return compress(range(len(unit.statements)), map(contains, words, repeat(name)))


def references(symbol: Symbol, name: str) -> Iterator[Reference]:
    """The uses of `name`, which `symbol` declares, in the order of the text. Debug sections count."""
    module = symbol.unit.module
    is_local = (
        symbol.unit.outline.scopes[symbol.rank].parent is not None
        and symbol not in symbol.unit.outline.exports
    )
    for unit in module.units:
        body = unit.outline.body
        is_section = body is not None and body.context == "section"
        if unit is symbol.unit or not is_local or (is_section and _is_seen_by_sections(symbol)):
            yield from references_in(unit, symbol, name)


def references_in(unit: Unit, symbol: Symbol, name: str) -> Iterator[Reference]:
    for index in statements_naming(unit, name):
        statement = unit.statements[index]
        found = unit.lookup(name, index)
        is_debug = statement.shape.kind in ("data", "loc")
        if found == symbol or (found is None and is_debug):
            form = unit.form_at(index)
            for token in mentions(statement):
                position = statement.shape.slots.index(token)
                if statement.words[position] == name:
                    writes = position in form.writes
                    yield Reference(
                        Span(unit, index, token, token + 1), position in form.reads or not writes, writes
                    )


def reaching_writes(unit: Unit, index: int, name: str) -> list[Span]:
    """The writes of a register whose value statement `index` may see, in the order of the text.

    A register that is written once gets that write, reaching or not, which saves building the control flow.
    """
    symbol = unit.lookup(name, index)
    found = references_in(unit, symbol, name) if symbol else ()
    writes = {reference.span.statement: reference.span for reference in found if reference.writes}
    flow = flow_of(unit) if len(writes) > 1 else None
    if flow is None or index >= flow.stop:
        return list(writes.values())
    indices, reaching, seen = list(writes), set(), set()
    pending = [(flow.block_of(index), index)]
    while pending:
        block, stop = pending.pop()
        for write in reversed(indices[bisect_left(indices, flow.starts[block]) : bisect_left(indices, stop)]):
            reaching.add(write)
            if not flow.forms[write].is_guarded and symbol and symbol.kind.lanes == 1:
                break
        else:
            fresh = [predecessor for predecessor in flow.predecessors[block] if predecessor not in seen]
            seen.update(fresh)
            pending += [(predecessor, flow.indices(predecessor).stop) for predecessor in fresh]
    return [writes[write] for write in sorted(reaching)]


def _is_seen_by_sections(symbol: Symbol) -> bool:
    return symbol.kind.category != "register"
