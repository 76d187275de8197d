"""What has been typed of a statement so far. What follows the cursor is often broken, and is ignored."""

import re
from typing import NamedTuple

from ptxsim import isa
from ptxsim.checker.document import Document
from ptxsim.checker.model.module import Symbol, Unit
from ptxsim.syntax.statement import is_header
from ptxsim.syntax.tokens import NAME, comment_start, terminal

_WORD_BACKWARDS = re.compile(r"(?:[\w$%.]|::)*")
_CLOSERS = {"[": "]", "{": "}", "(": ")"}


class Operand(NamedTuple):
    """The cursor's place among an instruction's operands."""

    decoded: isa.Decoded
    position: int
    brackets: str  # those still open, outermost first
    item: int  # within the innermost brackets
    starts: tuple[str, ...]  # the first token of each operand so far

    @property
    def callee_position(self) -> int:
        """In a call, where the results come first if there are any."""
        return int(self.starts[:1] == ("(",))


class Cursor(NamedTuple):
    unit: Unit
    statement: int | None  # the statement in hand, or the one before; None at the top of the file
    tokens: list[str]  # of the statement in hand, before `word`
    word: str  # the part that is typed, dots included

    @property
    def context(self) -> str:
        return "module" if self.statement is None else self.unit.scope_of(self.statement).context

    @property
    def after_guard(self) -> list[str] | None:
        """The instruction's tokens from its opcode on. None while the guard is still being typed."""
        length = 0 if self.tokens[:1] != ["@"] else 3 if self.tokens[1:2] == ["!"] else 2
        return self.tokens[length:] if len(self.tokens) >= length else None

    @property
    def expects_name(self) -> bool:
        """Among operands: not after a whole one, in an offset, or in a number."""
        last = self.tokens[-1]
        is_opening = last in (",", "|", "!", "-", *_CLOSERS) and self.tokens[-2:] != ["+", "-"]
        return (is_opening or not (self.operand and self.operand.starts)) and not self.word[:1].isdigit()

    @property
    def callee(self) -> Symbol | None:
        """The function that this call has named so far."""
        place = self.operand
        if place is None or self.statement is None or not place.decoded.effects.calls:
            return None
        name = "".join(place.starts[place.callee_position :][:1])
        symbol = self.unit.lookup(name, self.statement)
        return self.unit.module.definition(symbol) if symbol and symbol.kind.category == "function" else None

    @property
    def operand(self) -> Operand | None:
        tokens = self.after_guard
        if not tokens or terminal(tokens[0]) != NAME:
            return None
        end = next((at for at in range(1, len(tokens)) if terminal(tokens[at])[0] != "."), len(tokens))
        brackets, commas, starts = "", [0], list[str]()
        for token in tokens[end:]:
            if len(starts) == commas[0]:
                starts.append(token)
            if token in _CLOSERS:
                brackets += token
                commas.append(0)
            elif brackets and token == _CLOSERS[brackets[-1]]:
                brackets = brackets[:-1]
                commas.pop()
            elif token == ",":
                commas[-1] += 1
        return Operand(isa.decode("".join(tokens[:end])), commas[0], brackets, commas[-1], tuple(starts))


def cursor_at(document: Document, line: int, column: int) -> Cursor | None:
    """None in a comment or a string."""
    module = document.module
    before, code = module.source.lines[line - 1][: column - 1], module.source.code[line - 1][: column - 1]
    in_block_comment = before.rfind("/*") > before.rfind("*/") or (
        line > 1 and module.source.ends_in_comment[line - 2] and "*/" not in before
    )
    if comment_start(code) is not None or in_block_comment or code.count('"') % 2:
        return None
    typed = _WORD_BACKWARDS.match(code[::-1])
    word = typed[0][::-1] if typed else ""
    anchor = document.token_before(line, column - len(word) - 1)
    if anchor is None:
        return Cursor(module.units[0], None, [], word)
    statement = anchor.content
    tokens = statement.tokens[: anchor.first + 1]
    is_finished = len(tokens) == len(statement.shape.template) and not statement.shape.flaw
    is_left_behind = anchor.range.line < line and tokens[-1] not in (",", *_CLOSERS) and statement.shape.flaw
    # A function's header goes on over any number of lines, but an old prototype ends with no `;`.
    is_old_prototype = is_finished and statement.shape.kind == "prototype" and anchor.range.line < line
    is_in_header = is_header(statement.shape.template) and tokens[-1] != "{" and not is_old_prototype
    is_over = tokens[-1] == ";" or ((is_finished or is_left_behind) and not is_in_header)
    return Cursor(anchor.unit, anchor.statement, [] if is_over else tokens, word)
