"""What each token is, for highlighting."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from ptxsim import isa
from ptxsim.checker.model.module import Span
from ptxsim.editing.names import named_tokens, text_of
from ptxsim.syntax.statement import Shape
from ptxsim.syntax.tokens import BITS, FLOAT, INTEGER, NAME, NUMBERS


class Token(NamedTuple):
    """Lines and columns count from 0."""

    line: int
    column: int
    stop: int
    meaning: str  # opcode, modifier, type, number, special, parameter, or the category of a name's kind
    role: str = ""  # a name's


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
        elif token in (INTEGER, FLOAT, BITS, NUMBERS):
            meanings[index] = "number"
    return list(meanings.items())


def classify(statements: Iterable[Span], lines: range) -> Iterator[Token | None]:
    """The tokens on these lines, in the order of the text. Yields None where it may pause."""
    for unit, index, *_ in statements:
        shape, places = unit.statements[index].shape, unit.places(index)
        meanings = [(token, meaning) for token, meaning in _meanings(shape) if places[token][0] in lines]
        words = (token for token, meaning in meanings if meaning == NAME)
        names = {
            one.span.first: (name.symbol.kind, one.role) for one, name in named_tokens(unit, index, words)
        }
        for token, meaning in meanings:
            line, column, stop = places[token]
            if meaning != NAME:
                yield Token(line, column, stop, meaning)
            elif token in names:
                kind, role = names[token]
                if kind.category != "broken":
                    yield Token(line, column, stop, "parameter" if kind.role else kind.category, role)
            elif isa.special(text_of(Span(unit, index, token))):
                yield Token(line, column, stop, "special")
        yield None
