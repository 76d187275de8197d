"""Reads statements token by token, and decides where a broken one ends.

No decision looks further than the first line of code after the statement, which lets an edit be re-read
from the statement before it.
"""

from collections.abc import Sequence

from ptxsim.syntax.parser import State, run, start
from ptxsim.syntax.statement import Flaw, Statement, broken, is_header, unterminated, well_formed
from ptxsim.syntax.tokens import terminal, tokenize

_STARTS_MODULE_ITEM = frozenset(
    {".visible", ".extern", ".weak", ".common", ".entry", ".func", ".alias", ".section", ".file"}
)
_FOLLOWS_PROTOTYPE = _STARTS_MODULE_ITEM | {".global", ".const", ".shared", ".tex", "#"}


class Reader:
    """A cursor over lines of code."""

    def __init__(self, code: Sequence[str]) -> None:
        self._code = code
        self._start = start()
        self.line = 0
        self._row: list[str] = []
        self._classes: list[str] = []
        self._at = 0
        self._tokens: list[str] = []
        self._terminals: list[str] = []

    def go_to(self, line: int) -> None:
        self.line = line
        self._row = tokenize(self._code[line])
        self._classes = list(map(terminal, self._row))
        self._at = 0

    @property
    def at_line_end(self) -> bool:
        return self._at == len(self._row)

    def read(self) -> Statement:
        """The statement at the cursor. Takes at least one token."""
        self._tokens, self._terminals = [], []
        skip = self._at
        state = self._start
        while True:
            state_before_line, line_before = state, self.line
            may_stop = state.is_complete and not is_header(self._terminals)
            if self.at_line_end and (may_stop or not self._next_line()):
                return self._end(state, skip)
            state, stop = run(state, self._classes, self._at)
            is_stuck = stop < len(self._row) and not state.is_closed
            if is_stuck and self._tokens and self._is_new_statement(state_before_line, stop):
                ends_prototype = self._classes[0] in _FOLLOWS_PROTOTYPE
                self.go_to(line_before)
                self._at = len(self._row)
                return self._end(state_before_line, skip, may_be_prototype=ends_prototype)
            self._take(stop)
            if state.is_closed:
                return well_formed(self._tokens, self._terminals, skip)
            if is_stuck:
                return self._recover(state, skip)

    def _take(self, stop: int) -> None:
        self._tokens += self._row[self._at : stop]
        self._terminals += self._classes[self._at : stop]
        self._at = stop

    def _next_code_line(self) -> int | None:
        lines = range(self.line + 1, len(self._code))
        return next(
            (line for line in lines if self._code[line].lstrip(" \t\f\v")[:2] not in ("", "//")), None
        )

    def _next_line(self) -> bool:
        line = self._next_code_line()
        if line is not None:
            self.go_to(line)
        return line is not None

    def _is_new_statement(self, state_before_line: State, stuck_at: int) -> bool:
        """Whether the line on which a statement got stuck is better read as the start of the next."""
        if is_header(self._terminals) and not state_before_line.is_complete:
            return self._classes[0] in _STARTS_MODULE_ITEM
        if stuck_at == 0 and state_before_line[";"] is not None:
            return self._start[self._classes[0]] is not None
        return self._parses_alone(self._classes)

    def _parses_alone(self, classes: Sequence[str]) -> bool:
        state, stop = run(self._start, classes)
        is_bare_name = len(classes) == 1 and not state.is_complete
        return state.is_complete or (stop == len(classes) and not is_bare_name)

    def _end(self, state: State, skip: int, may_be_prototype: bool = True) -> Statement:
        """Ends the statement at the cursor, whether or not it is finished."""
        tokens, terminals = self._tokens, self._terminals
        if state.is_complete:
            if may_be_prototype:
                return well_formed(tokens, terminals, skip)
            return unterminated(tokens, terminals, skip, ";" if terminals[0] == ".extern" else "{")
        if (closed := state[";"]) is not None and closed.is_closed:
            return unterminated(tokens, terminals, skip, ";")
        return broken(tokens, terminals, skip, Flaw(len(tokens), state.expected))

    def _recover(self, state: State, skip: int) -> Statement:
        """The token at the cursor cannot come next."""
        following = self._classes[self._at]
        if state.is_complete:
            if following in _FOLLOWS_PROTOTYPE or not is_header(self._terminals):
                return self._end(state, skip)
        elif following == "}" and state[";"] is not None:
            return self._end(state, skip)
        flaw = Flaw(len(self._tokens), state.expected)
        self._skip_rest()
        return broken(self._tokens, self._terminals, skip, flaw)

    def _skip_rest(self) -> None:
        terminals = self._terminals
        braces = terminals.count("{") - terminals.count("}")
        parentheses = terminals.count("(") - terminals.count(")")
        has_operand_braces = "=" in terminals or (terminals or [self._classes[self._at]])[0][0] != "."
        while not self.at_line_end or self._continues_below(parentheses > 0):
            symbol = self._classes[self._at]
            is_operand_end = self._classes[self._at + 1 : self._at + 2] in ([","], [";"])
            if symbol == "}" and braces <= 0 and terminals and not is_operand_end:
                return
            self._take(self._at + 1)
            has_operand_braces |= symbol == "="
            braces += (symbol == "{") - (symbol == "}")
            parentheses += (symbol == "(") - (symbol == ")")
            if symbol == ";" or (symbol == "{" and not has_operand_braces):
                return

    def _continues_below(self, in_parentheses: bool) -> bool:
        """Moves to the next line if it belongs to the broken statement."""
        line = self._next_code_line()
        if line is None:
            return False
        classes = list(map(terminal, tokenize(self._code[line])))
        is_directive = self._terminals[0][0] == "."
        if classes[0] in _STARTS_MODULE_ITEM:
            return False
        if is_header(self._terminals) or (is_directive and "(" in self._terminals[:12]):
            continues = classes[0] == "{" or not self._parses_alone(classes)
            continues |= in_parentheses and classes[0] in (".param", ".reg") and ";" not in classes
        else:
            is_open = (
                in_parentheses or self._terminals[-1] in (",", "=", "{") or classes[0] in (",", "(", ";")
            )
            continues = is_open and not self._parses_alone(classes)
            continues |= classes[:2] == ["}", ";"] or (classes[0] == "{" and self._terminals[-1] in ",=")
        if continues:
            self.go_to(line)
        return continues
