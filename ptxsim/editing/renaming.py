"""Renaming that leaves the program as it was."""

import re
from collections.abc import Iterator

from ptxsim import isa
from ptxsim.checker.diagnostics import Edit, Range
from ptxsim.checker.model.declarations import listed_names
from ptxsim.checker.model.module import Span, Symbol, Unit, is_definition, span_of
from ptxsim.editing import names
from ptxsim.editing.names import Name, Occurrence, occurrences, text_of
from ptxsim.syntax.tokens import DIGITS, NAME, terminal, tokenize

_KEYWORDS = ("function_name", "inlined_at")  # of `.loc`, but ptxas reserves them everywhere


class CannotRename(ValueError):
    """The message says why."""


def _is_taken_in(unit: Unit, new: str, is_stem: bool) -> bool:
    """Whether the name is in use anywhere in the unit. Shadowing is legal, but could capture a use."""
    for symbol in (*unit.outline.symbols, *unit.outline.exports):
        if is_stem and symbol.name.rstrip(DIGITS) == new:
            return True
        if symbol.size is not None and symbol.name == new.rstrip(DIGITS) and symbol.covers(new):
            return True
    users = names.statements_with(unit, names.word_pattern(re.escape(new)))
    return not is_stem and next(users, None) is not None


def _is_defined_elsewhere(symbol: Symbol) -> bool:
    module = symbol.unit.module
    is_alias = any(symbol.name in alias.words for alias in module.statements_of("alias"))
    # An `.extern .shared` array is the launch's, whatever its name.
    is_ours = is_alias or symbol.kind.space == "shared" or symbol.kind.category == "broken"
    return not is_ours and not is_definition(module.definition(symbol))


def _check(name: Name, new: str, found: list[Occurrence]) -> None:
    symbol, unit = name.symbol, name.symbol.unit
    module, is_stem = unit.module, name.is_whole_range
    if tokenize(new) != [new] or terminal(new) != NAME or new in _KEYWORDS:
        raise CannotRename(f"`{new}` is not a PTX identifier.")
    if isa.special(new) or (is_stem and any(one.rstrip(DIGITS) == new for one in isa.SPECIAL_NAMES)):
        raise CannotRename(f"`{new}` is a special register.")
    if is_stem and new[-1] in DIGITS:
        raise CannotRename("The name of a range cannot end in a digit.")
    if symbol.size is not None and not is_stem and symbol.kind.role:
        raise CannotRename("A parameter cannot be taken out of its range.")
    if names.is_in_module(symbol) and _is_defined_elsewhere(symbol):
        raise CannotRename(f"`{name.text}` is defined outside this file, and is found by its name.")
    for index in unit.outline.marks:
        listed = (text for _, text in listed_names(unit.statements[index]))
        if name.text not in unit.statements[index].words and name.text in listed:
            raise CannotRename(f"Line {unit.line_of(index)} names `{name.text}` as part of a range.")

    is_seen_outside = names.is_in_module(symbol) or any(one.span.unit is not unit for one in found)
    units = module.units if is_seen_outside else [unit]
    hides_another = any(other.rstrip(DIGITS) == new for other in (*module.names, *module.ranges)) and is_stem
    is_taken = any(_is_taken_in(one, new, is_stem) for one in units)
    if is_taken or hides_another or module.first_declaration(new):
        raise CannotRename(f"`{new}` is already in use.")


def _declaration_beside(name: Name, new: str) -> Edit:
    """A register that leaves `%r<8>` is declared after it: on a line of its own, where the range has one."""
    unit, index, declaration = name.symbol.unit, name.symbol.statement_index, name.symbol.declaration
    statement, whole, stem = unit.statements[index], Span(unit, index).range, span_of(name.symbol).range
    line = unit.module.source.lines[whole.line - 1]
    if len(statement.words) == 2 and line.strip().endswith(";") and tokenize(line) == statement.tokens:
        end = len(line) + 1
        return Edit(Range(whole.line, end, whole.line, end), f"\n{line[: stem.column - 1]}{new};")
    assert declaration
    after = declaration.token + len(("%r", "<", "8", ">"))
    return Edit(Span(unit, index, after, after).range, f", {new}")


def rename(name: Name, new: str) -> Iterator[Edit]:
    if new == name.text:
        return
    found = list(occurrences(name))
    _check(name, new, found)
    leaves_range = name.symbol.size is not None and not name.is_whole_range
    for span, role in found:
        if leaves_range and role == "declaration":
            yield _declaration_beside(name, new)
        else:
            number = text_of(span)[len(name.text) :] if name.is_whole_range else ""
            yield Edit(span.range, new + number)
