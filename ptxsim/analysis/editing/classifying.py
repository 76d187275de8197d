"""What each token is, for highlighting."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from ptxsim import isa
from ptxsim.analysis.editing.names import name_at, referring_tokens, text_of, written_tokens
from ptxsim.analysis.unit import Span
from ptxsim.syntax.statement import Shape
from ptxsim.syntax.tokens import BITS, FLOAT, INTEGER, NAME


class Token(NamedTuple):
    """Lines and columns count from 0."""

    line: int
    column: int
    stop: int
    meaning: str  # opcode, modifier, type, number, special, parameter, or the category of a name's kind
    role: str = ""  # declaration or write


@lru_cache(maxsize=5000)
def _meanings(shape: Shape) -> list[tuple[int, str]]:
    """The tokens that have one. A name's depends on its declaration, and is left as NAME."""
    opcode = shape.tree.find("opcode") if shape.tree else None
    meanings = {}
    for index, token in enumerate(shape.template):
        in_opcode = opcode is not None and opcode.first <= index < opcode.stop
        if in_opcode and token[0] != ".":
            meanings[index] = "opcode"
        elif token[0] == "." and token[1:] in isa.TYPE_BITS:
            meanings[index] = "type"
        elif in_opcode or token == NAME:
            meanings[index] = "modifier" if in_opcode else NAME
        elif token in (INTEGER, FLOAT, BITS):
            meanings[index] = "number"
    return list(meanings.items())


def _meaning_of_name(span: Span) -> str | None:
    name = name_at(span)
    if name is None:
        return "special" if isa.special(text_of(span)) else None
    kind = name.symbol.kind
    return "parameter" if kind.role else None if kind.category == "broken" else kind.category


def classify(statements: Iterable[Span]) -> Iterator[Token | None]:
    """In the order of the text. Yields None where it may pause."""
    for unit, index, *_ in statements:
        statement = unit.statements[index]
        places, written, referring = (
            unit.places(index),
            written_tokens(unit, index),
            referring_tokens(statement),
        )
        for token, meaning in _meanings(statement.shape):
            line, column, stop = places[token]
            if meaning != NAME:
                yield Token(line, column, stop, meaning)
            elif named := _meaning_of_name(Span(unit, index, token, token + 1)):
                role = "write" if token in written else "" if token in referring else "declaration"
                yield Token(line, column, stop, named, role)
        yield None
