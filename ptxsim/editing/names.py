"""What a name refers to, and where else that is mentioned."""

import re
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Literal, NamedTuple, cast

from ptxsim.checker.model.declarations import declared, mentions
from ptxsim.checker.model.module import ParsedModule, Span, Symbol, Unit, span_of
from ptxsim.checker.model.work import Work
from ptxsim.syntax.statement import Statement
from ptxsim.syntax.tokens import NAME

Role = Literal["declaration", "read", "write", "mention"]
DEBUG_STATEMENTS = ("loc", "data")
_ALL_LINES = range(sys.maxsize)
_NEAR = 2000  # lines


class Name(NamedTuple):
    """One thing with a name: `%r5` out of `%r<8>`, or the whole range when `text` is its stem."""

    symbol: Symbol
    text: str

    @property
    def is_whole_range(self) -> bool:
        return self.symbol.size is not None and self.text == self.symbol.name

    @property
    def spelling(self) -> re.Pattern[str]:
        """ptxas reads `%r01` as `%r1`."""
        stem = self.symbol.name
        if self.symbol.size is None:
            return word_pattern(re.escape(stem))
        number = r"\d*" if self.is_whole_range else f"0*{self.text[len(stem) :]}"
        return word_pattern(re.escape(stem) + number)


class Occurrence(NamedTuple):
    span: Span
    role: Role


def is_in_module(symbol: Symbol) -> bool:
    module = symbol.unit.module
    return symbol is module.names.get(symbol.name) or symbol is module.ranges.get(symbol.name)


def is_section(unit: Unit) -> bool:
    return bool(unit.statements) and unit.statements[0].shape.kind == "section"


def text_of(span: Span) -> str:
    """As `span.first_token`, without spelling out a statement that may have a million."""
    shape, words, _ = span.content
    at = bisect_left(shape.slots, span.first)
    return words[at] if shape.slots[at : at + 1] == (span.first,) else shape.template[span.first]


def written_tokens(unit: Unit, index: int) -> list[int]:
    """An instruction that is not understood is taken to write its first operand."""
    shape = unit.statements[index].shape
    if shape.kind != "instruction":
        return []
    form = unit.form_at(index)
    tokens = [shape.slots[position] for position in form.writes]
    if form.is_understood:
        return tokens
    first = (token for token in tokens if {",", "["}.isdisjoint(shape.template[:token]))
    return [token for token in first if shape.template[token - 1] not in ("@", "!")]


def referring_tokens(statement: Statement) -> list[int]:
    shape = statement.shape
    if shape.kind == "junk":
        return [slot for slot in shape.slots if shape.template[slot] == NAME]
    return mentions(statement)


def _labels_and_locals(module: ParsedModule) -> dict[str, Symbol]:
    """Debug information sees into every function and section."""
    if "labels and locals" not in module.results:
        symbols = (symbol for unit in reversed(module.units) for symbol in unit.outline.symbols)
        named = {symbol.name: symbol for symbol in symbols if symbol.kind.category != "register"}
        module.results["labels and locals"] = named
    return cast(dict[str, Symbol], module.results["labels and locals"])


def resolve(unit: Unit, index: int, word: str) -> Name | None:
    """What a word in this statement refers to. A use that comes too early still finds its declaration."""
    symbol = unit.lookup(word, index) or unit.module.first_declaration(word)
    if symbol is None and unit.statements[index].shape.kind in DEBUG_STATEMENTS:
        symbol = _labels_and_locals(unit.module).get(word)
    return Name(symbol, symbol.spelling(word)) if symbol else None


def _declared_here(unit: Unit, index: int, token: int) -> Name | None:
    statement, rank, scope = unit.statements[index], unit.rank_of(index), unit.scope_of(index)
    if statement.shape.kind == "label":
        symbol = scope.names.get(statement.words[0]) if token == 0 else None
        return Name(symbol, symbol.name) if symbol else None
    if statement.shape.kind not in ("variables", "definition", "prototype"):
        return None
    declarations = declared(statement)
    for one in chain(*declarations):
        if one.token == token:
            is_outer = one in declarations.outer
            in_module = is_outer and unit.context_of(index) == "module"
            owner = unit.module if in_module else scope
            symbol = (owner.names if one.size is None else owner.ranges).get(one.name)
            if symbol is None or (statement.shape.kind == "prototype" and not is_outer):
                symbol = Symbol(one.name, one.kind, unit, rank, token, one.size, one)
            return Name(symbol, one.name)
    return None


def named_tokens(unit: Unit, index: int, tokens: Iterable[int]) -> Iterator[tuple[Occurrence, Name]]:
    """Those of one statement's tokens that name something declared."""
    statement = unit.statements[index]
    referring, written = set(referring_tokens(statement)), written_tokens(unit, index)
    for token in tokens:
        span = Span(unit, index, token, token + 1)
        if token not in referring:
            if name := _declared_here(unit, index, token):
                yield Occurrence(span, "declaration"), name
        elif name := resolve(unit, index, text_of(span)):
            use: Role = "read" if name.symbol.kind.category == "register" else "mention"
            yield Occurrence(span, "write" if token in written else use), name


def name_at(span: Span) -> Name | None:
    is_name = span.content.shape.template[span.first] == NAME
    found = named_tokens(span.unit, span.statement, [span.first]) if is_name else ()
    return next((name for _, name in found), None)


def word_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"{pattern}(?![\w$])", re.ASCII)


def statements_with(unit: Unit, spelling: re.Pattern[str], lines: range = _ALL_LINES) -> Iterator[int]:
    """Searches the unit's text, which is several times faster than visiting each statement."""
    following = unit.module.units[unit.number + 1 : unit.number + 2]
    start, end = max(unit.line, lines.start), min([lines.stop, *(one.line + 1 for one in following)])
    text = "\n".join(unit.module.source.code[start : max(start, end)])
    offsets, line, counted, done = unit.offsets, start - unit.line, 0, 0
    for found in spelling.finditer(text):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        # The statement before those that begin on the line may reach into it.
        first, stop = max(bisect_left(offsets, line) - 1, done), bisect_right(offsets, line)
        nearby = range(first, stop)
        yield from (at for at in nearby if any(map(spelling.fullmatch, unit.statements[at].words)))
        done = max(done, stop)


def shared_words(unit: Unit) -> frozenset[str]:
    """The words by which a unit may refer to another. Registers and numbers are left out, to save memory."""
    if "shared words" not in unit.results:
        words = {word for statement in unit.statements for word in statement.words}
        unit.results["shared words"] = frozenset(word for word in words if word[0] not in "%0123456789")
    return cast(frozenset[str], unit.results["shared words"])


def index_words(module: ParsedModule) -> Work:
    """Done in idle time, this lets a search pass over most of a large module."""
    for unit in module.units:
        shared_words(unit)
        yield


def units_that_see(name: Name) -> list[Unit]:
    own = name.symbol.unit
    if is_in_module(name.symbol) or (is_section(own) and name.symbol.declaration is None):
        return own.module.units
    if name.symbol.kind.category == "register":
        return [own]
    return [unit for unit in own.module.units if unit is own or is_section(unit)]


def _candidates(name: Name, lines: range) -> Iterator[tuple[Unit, int]]:
    """The statements that hold a word spelt like the name."""
    is_indexed = name.text[0] != "%" and name.symbol.size is None
    for unit in units_that_see(name):
        if not is_indexed or "shared words" not in unit.results or name.text in shared_words(unit):
            yield from ((unit, index) for index in statements_with(unit, name.spelling, lines))


def occurrences(name: Name, near: Span | None = None, limit: int = 0) -> Iterator[Occurrence]:
    """In the order of the text; with `near`, only those in the `limit` statements closely around it.

    A register out of a range is declared by the range's stem.
    """
    if name.symbol.size is not None and not name.is_whole_range:
        yield Occurrence(span_of(name.symbol), "declaration")
    line = near.range.line if near else 0
    candidates = list(_candidates(name, range(line - _NEAR, line + _NEAR) if near else _ALL_LINES))
    if near:
        here = (near.unit.number, near.statement)
        middle = bisect_left(candidates, here, key=lambda one: (one[0].number, one[1]))
        candidates = candidates[max(middle - limit // 2, 0) :][:limit]
    spelling = name.spelling
    for unit, index in candidates:
        shape, words, _ = unit.statements[index]
        tokens = (slot for slot, word in zip(shape.slots, words, strict=True) if spelling.fullmatch(word))
        yield from (one for one, found in named_tokens(unit, index, tokens) if found.symbol == name.symbol)
