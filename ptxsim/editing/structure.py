"""The shape of a module: its extents, calls and memory layout."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ptxsim import isa
from ptxsim.checker.diagnostics import Range
from ptxsim.checker.model.declarations import declared
from ptxsim.checker.model.kinds import Kind
from ptxsim.checker.model.module import Module
from ptxsim.checker.model.scopes import Symbol
from ptxsim.checker.model.unit import Span, Unit
from ptxsim.editing.names import (
    Name,
    occurrences,
    referring_tokens,
    resolve,
    shared_words,
    statement_of,
    text_of,
)

CODE = ("kernel", "function")


class Slot(NamedTuple):
    name: str
    kind: Kind
    offset: int


class SharedMemory(NamedTuple):
    static: int  # bytes
    dynamic: list[str]  # the arrays whose size the launch gives


def last_statement(unit: Unit) -> int:
    """The `}` of the unit's function or section, or its last statement while that is missing."""
    body = unit.outline.body
    return unit.outline.marks[body.closed - 1] if body and body.closed else len(unit.statements) - 1


def extent(symbol: Symbol) -> Range:
    """The whole declaration, with a function's body."""
    unit, index = symbol.unit, symbol.statement_index
    first = Span(unit, index).range
    last = Span(unit, last_statement(unit)).range if symbol is unit.function else first
    return Range(*first[:2], *last[2:])


def declarations(module: Module) -> Iterator[Symbol]:
    """Each function and variable of the module once, where it is defined."""
    for unit in module.units:
        for symbol in unit.outline.exports:
            is_stray = unit.outline.is_unclosed and symbol.rank > 1
            if not is_stray and symbol is module.definition(module.names.get(symbol.name, symbol)):
                yield symbol


def folds(unit: Unit) -> Iterator[tuple[int, int]]:
    """The first and last line of each pair of braces, and of the code under each label, outermost first."""
    outline = unit.outline
    for scope in dict.fromkeys(outline.scopes):
        if scope.parent and scope.closed:
            yield (
                unit.line_of(outline.marks[scope.opened - 1]),
                unit.line_of(outline.marks[scope.closed - 1]) - 1,
            )
    labels = [
        symbol.statement_index
        for symbol in branch_labels(unit)
        if unit.scope_of(symbol.statement_index) is outline.body
    ]
    for label, following in zip(labels, [*labels[1:], last_statement(unit)], strict=False):
        yield unit.line_of(label), Span(unit, following - 1).range.end_line


def branch_labels(unit: Unit) -> list[Symbol]:
    """Compilers add many more labels, for debug information alone."""
    targets = {
        word
        for shape, words, _ in unit.statements
        if isa.decode(shape.mnemonic).effects.branches or shape.kind == "branchtargets"
        for word in words
    }
    return [
        symbol
        for symbol in unit.outline.symbols
        if symbol.kind.category == "label" and symbol.name in targets
    ]


def is_call(span: Span) -> bool:
    shape = statement_of(span).shape
    return isa.decode(shape.mnemonic).effects.calls or shape.kind == "calltargets"


def calls_from(function: Symbol) -> Iterator[tuple[Symbol, Span]]:
    """Each callee, and where it is named. An indirect call counts for the functions in its `.calltargets`."""
    unit = function.unit
    for index, statement in enumerate(unit.statements if function is unit.function else ()):
        for token in referring_tokens(statement) if is_call(Span(unit, index)) else ():
            name = resolve(unit, index, text_of(Span(unit, index, token)))
            if name and name.symbol.kind.category in CODE:
                yield unit.module.definition(name.symbol), Span(unit, index, token, token + 1)


def calls_to(function: Symbol) -> Iterator[tuple[Symbol, Span]]:
    """Each caller, and where it names the function."""
    for span, _ in occurrences(Name(function.unit.module.names[function.name], function.name)):
        if is_call(span) and span.unit.function:
            yield span.unit.function, span


def _laid_out(items: Iterable[tuple[str, Kind]]) -> Iterator[Slot]:
    offset = 0
    for name, kind in items:
        offset += -offset % max(kind.align, 1)
        yield Slot(name, kind, offset)
        offset += kind.size


def parameter_layout(function: Symbol) -> list[Slot]:
    parameters = declared(function.unit.statements[function.statement_index]).parameters
    symbols = (
        Symbol(one.name, one.kind, function.unit, 0, 0, one.size and min(one.size, 4096))
        for one in parameters
    )
    return list(_laid_out((name, symbol.kind) for symbol in symbols for name in symbol.names))


def shared_memory(function: Symbol) -> SharedMemory:
    """What the function declares, and what it and all that it may call use of the module's."""
    module = function.unit.module
    reached, variables = [function], list[Symbol]()
    seen = {function.name}
    for caller in reached:
        if caller is not caller.unit.function:
            continue
        variables += caller.unit.outline.symbols
        declared_below = {symbol.name for symbol in caller.unit.outline.exports}
        for word in sorted(shared_words(caller.unit).intersection(module.names) - seen - declared_below):
            seen.add(word)
            symbol = module.definition(module.names[word])
            (reached if symbol.kind.category == "function" else variables).append(symbol)
    shared = [symbol for symbol in variables if symbol.kind.space == "shared"]
    # ptxas places them in the order of the text.
    fixed = sorted((one for one in shared if one.kind.size), key=lambda one: (one.unit.number, one.rank))
    slots = list(_laid_out((one.name, one.kind) for one in fixed for _ in range(min(one.size or 1, 4096))))
    static = slots[-1].offset + slots[-1].kind.size if slots else 0
    return SharedMemory(static, [one.name for one in shared if not one.kind.size])
