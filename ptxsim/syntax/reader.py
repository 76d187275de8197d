"""Reads statements token by token, and decides where a broken one ends.

No decision looks further than the first line of code after the statement, which lets an edit be read again
from the statement before it.
"""

import re
from collections.abc import Sequence
from itertools import dropwhile

from ptxsim.syntax.parser import State, run, start
from ptxsim.syntax.statement import Flaw, Statement, broken, is_header, opens_body, unterminated, well_formed
from ptxsim.syntax.tokens import NAME, terminal, tokenize

_STARTS_MODULE_ITEM = frozenset(
    {".visible", ".extern", ".weak", ".common", ".entry", ".func", ".alias", ".section", ".file"}
)
_FOLLOWS_PROTOTYPE = _STARTS_MODULE_ITEM | {".global", ".const", ".shared", ".tex", ".align", "#"}
_MAX_RESCANNED = 1000  # tokens of a broken statement, or of the rest of its line, that recovery looks over
_could_be_opcode = re.compile("[a-z][a-z0-9]*").fullmatch


class Reader:
    """A cursor over lines of code."""

    def __init__(self, code: Sequence[str]) -> None:
        self._code = code
        self._start = start()
        # The line in hand: its tokens, their terminals, and how many have been taken.
        self.line = 0
        self._row: list[str] = []
        self._classes: list[str] = []
        self._at = 0
        # The statement so far.
        self._tokens: list[str] = []
        self._terminals: list[str] = []
        self._skip = 0

    def go_to(self, line: int, continues: bool = False) -> None:
        self.line = line
        self._row = tokenize(self._code[line], continues and "=" in self._terminals)
        self._classes = list(map(terminal, self._row))
        self._at = 0

    @property
    def at_line_end(self) -> bool:
        return self._at == len(self._row)

    def read(self) -> Statement:
        """The statement at the cursor. Takes at least one token."""
        self._tokens, self._terminals, self._skip = [], [], self._at
        state = self._start
        while True:
            state_before_line, line_before = state, self.line
            if self.at_line_end and not self._next_line(state):
                return self._end(state)
            state, stop = run(state, self._classes, self._at)
            is_stuck = stop < len(self._row) and not state.is_closed
            is_new = is_stuck and self._tokens and self._is_new_statement(state_before_line, stop)
            if is_new or (self._is_bare_label() and _starts_statement(self._classes)):
                may_be_prototype = self._classes[0] in _FOLLOWS_PROTOTYPE or not is_header(self._terminals)
                self.go_to(line_before)
                self._at = len(self._row)
                return self._end(state_before_line, may_be_prototype)
            self._take(stop)
            if state.is_closed:
                return well_formed(self._tokens, self._terminals, self._skip)
            if is_stuck:
                return self._recover(state)

    def _take(self, stop: int) -> None:
        self._tokens += self._row[self._at : stop]
        self._terminals += self._classes[self._at : stop]
        self._at = stop

    def _next_code_line(self) -> int | None:
        return next((at for at in range(self.line + 1, len(self._code)) if has_code(self._code[at])), None)

    def _next_line(self, state: State) -> bool:
        """A directive with no semicolon ends with its line, unless a comma comes next."""
        line = self._next_code_line()
        if line is None:
            return False
        if state.is_complete and not is_header(self._terminals) and not starts_with_comma(self._code[line]):
            return False
        self.go_to(line, continues=True)
        return True

    def _is_new_statement(self, state_before_line: State, stuck_at: int) -> bool:
        """Whether the line on which a statement got stuck is better read as the start of the next."""
        if is_header(self._terminals):
            if not state_before_line.is_complete or (
                self._row[0] == ".param" and _is_parameter(self._classes)
            ):
                return self._classes[0] in _STARTS_MODULE_ITEM
        elif stuck_at == 0 and state_before_line[";"] is not None:
            return self._start[self._classes[0]] is not None
        return _starts_statement(self._classes)

    def _is_bare_label(self) -> bool:
        return self._terminals == [NAME] and not _could_be_opcode(self._tokens[0])

    def _end(self, state: State, may_be_prototype: bool = True) -> Statement:
        """Ends the statement at the cursor, whether or not it is finished."""
        parts = (self._tokens, self._terminals, self._skip)
        if state.is_complete:
            if may_be_prototype:
                return well_formed(*parts)
            return unterminated(*parts, ";" if self._terminals[0] == ".extern" else "{")
        if self._is_bare_label():
            return unterminated(*parts, ":")
        if (closed := state[";"]) is not None and closed.is_closed:
            return unterminated(*parts, ";")
        return broken(*parts, Flaw(len(self._tokens), state.expected))

    def _recover(self, state: State) -> Statement:
        """The token at the cursor cannot come next."""
        following = self._classes[self._at]
        if is_header(self._terminals):
            if state.is_complete and following in _FOLLOWS_PROTOTYPE:
                return self._end(state)
        elif (state.is_complete and self._starts_here()) or self._is_closing_brace():
            return self._end(state)
        flaw = Flaw(len(self._tokens), state.expected)
        self._skip_rest()
        return broken(self._tokens, self._terminals, self._skip, flaw)

    def _is_closing_brace(self) -> bool:
        """Whether the token at the cursor ends a scope, and is not just a slip."""
        terminals = self._terminals
        if self._classes[self._at] != "}" or not terminals or is_header(terminals):
            return False
        return terminals.count("{") <= terminals.count("}") and self._starts_here()

    def _starts_here(self) -> bool:
        return _starts_statement(self._classes[self._at : self._at + _MAX_RESCANNED])

    def _skip_rest(self) -> None:
        terminals = self._terminals
        while not self.at_line_end or self._continues_below():
            if len(terminals) < _MAX_RESCANNED and self._is_closing_brace():
                return
            self._take(self._at + 1)
            if self._ends_at_semicolon() or (terminals[-1] == "{" and opens_body(terminals)):
                return

    def _ends_at_semicolon(self) -> bool:
        """Whether the last token is a `;` that ends the broken statement, and is not just a slip."""
        terminals = self._terminals
        if terminals[-1] != ";" or len(terminals) >= _MAX_RESCANNED:
            return terminals[-1] == ";"
        if is_header(terminals) and terminals.count("(") > terminals.count(")"):
            return False
        return self.at_line_end or self._starts_here()

    def _continues_below(self) -> bool:
        """Moves to the next line if it belongs to the broken statement."""
        line = self._next_code_line()
        if line is None:
            return False
        classes = list(map(terminal, tokenize(self._code[line])))
        first, last = classes[0], self._terminals[-1]
        if first in _STARTS_MODULE_ITEM:
            return False
        if opens_body(self._terminals) and (is_header(self._terminals) or "(" in self._terminals[:12]):
            continues = first == "{" or _is_parameter(classes) or not _starts_statement(classes)
        else:
            is_open = last in (",", "=", "{", "(") or first in (",", "(", ")", ";", "{", "}")
            continues = (is_open and not _starts_statement(classes)) or (first == "{" and last in (",", "="))
        if continues:
            self.go_to(line, continues=True)
        return continues


def has_code(line: str) -> bool:
    return line.lstrip(" \t\f\v")[:2] not in ("", "//")


def starts_with_comma(line: str) -> bool:
    return line.lstrip().startswith(",")


def _is_parameter(classes: Sequence[str]) -> bool:
    return classes[0] in (".param", ".reg") and (";" not in classes or ")" in classes)


def _starts_statement(classes: Sequence[str]) -> bool:
    """Whether a line looks like the start of a statement, and not like more operands or parameters."""
    rest = list(dropwhile(("{", "}").__contains__, classes))
    state, stop = run(start(), rest)
    if not rest or (state.is_complete and (len(rest) == len(classes) or rest[1] != ";")):
        return True
    if rest[0] == NAME:
        has_modifier = stop > 1 and rest[1][0] == "."
        return (has_modifier and stop >= min(3, len(rest))) or (rest[1:2] == ["("] and stop == len(rest))
    return stop == len(rest) or (rest[0] == "@" and stop > 2)
