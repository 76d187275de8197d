"""The shape of a module: its extents, calls and memory layout."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ptxsim import isa
from ptxsim.checker.diagnostics import Range
from ptxsim.checker.model.declarations import Declaration, declared
from ptxsim.checker.model.kinds import Kind
from ptxsim.checker.model.module import ParsedModule, Span, Symbol, Unit
from ptxsim.editing.names import Name, occurrences, referring_tokens, resolve, shared_words, text_of

CODE = ("kernel", "function")
_MOST_LAID_OUT = 4096  # of a range such as `p<N>`


class Placement(NamedTuple):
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


def declarations(module: ParsedModule) -> Iterator[Symbol]:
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
            opening, closing = outline.marks[scope.opened - 1], outline.marks[scope.closed - 1]
            yield unit.line_of(opening), unit.line_of(closing) - 1
    indices = (symbol.statement_index for symbol in branch_labels(unit))
    labels = [index for index in indices if unit.scope_of(index) is outline.body]
    for label, following in zip(labels, [*labels[1:], last_statement(unit)], strict=False):
        yield unit.line_of(label), Span(unit, following - 1).range.end_line


def branch_labels(unit: Unit) -> list[Symbol]:
    """Compilers add many more labels, for debug information alone."""
    targets = {
        word
        for shape, words, _ in unit.statements
        if shape.kind == "branchtargets" or isa.decode(shape.mnemonic).effects.branches
        for word in words
    }
    return [one for one in unit.outline.symbols if one.kind.category == "label" and one.name in targets]


def is_call(span: Span) -> bool:
    shape = span.content.shape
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


def _laid_out(variables: Iterable[Declaration | Symbol]) -> Iterator[Placement]:
    offset = 0
    for one in variables:
        for suffix in [""] if one.size is None else range(min(one.size, _MOST_LAID_OUT)):
            offset += -offset % max(one.kind.align, 1)
            yield Placement(f"{one.name}{suffix}", one.kind, offset)
            offset += one.kind.size


def size_of(layout: list[Placement]) -> int:
    return layout[-1].offset + layout[-1].kind.size if layout else 0


def parameter_layout(function: Symbol) -> list[Placement]:
    parameters = declared(function.unit.statements[function.statement_index]).parameters
    return list(_laid_out(parameters))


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
    return SharedMemory(size_of(list(_laid_out(fixed))), [one.name for one in shared if not one.kind.size])
