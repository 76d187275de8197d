"""One PTX file as it is edited. Lines and columns count from 1, in code points."""

import gc
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat

from ptxsim.checker.checking import find_errors, find_warnings
from ptxsim.checker.diagnostics import Diagnostic
from ptxsim.checker.model.module import ParsedModule, Span
from ptxsim.checker.report import report
from ptxsim.checker.rule import Mistake
from ptxsim.syntax.source import split_lines

_LOAD_SLICE = 2000  # lines


class Document:
    def __init__(self, text: str = "") -> None:
        self._module = ParsedModule()
        self._edits = 0
        self.replace_lines(1, 1, split_lines(text))

    @property
    def lines(self) -> list[str]:
        """Without their line ends. Not to be changed."""
        return self._module.source.lines

    @property
    def last_unit_line(self) -> int:
        """While a text loads, the functions above this line are whole."""
        return self._module.units[-1].line + 1

    @property
    def module(self) -> ParsedModule:
        with _collector_paused():
            for _ in self._module.link():
                pass
        return self._module

    def load(self, lines: Sequence[str]) -> Iterator[None]:
        """Fills an empty document from lines that have their endings, pausing after each slice of them."""
        self._module.source.cutter.shares_words = True  # an editor keeps the document, so memory matters more
        distinct: dict[str, str] = {}
        units = self._module.units
        done, outlined, size = 0, 0, _LOAD_SLICE
        while done < len(lines):
            bare = list(map(str.rstrip, lines[done : done + size], repeat("\r\n")))
            self.replace_lines(done + 1, len(self.lines) + 1, list(map(distinct.setdefault, bare, bare)))
            # Outline the finished units now, or the first request would wait for all of them.
            for unit in units[outlined:-1]:
                _ = unit.outline
            outlined = len(units) - 1
            # A statement that a slice cuts is read again with the next, so a long one needs longer slices.
            is_cut = units[-1].statements and units[-1].line_of(-1) <= done
            done, size = len(self.lines), 2 * size if is_cut else _LOAD_SLICE
            yield

    def move_down(self, count: int) -> None:
        """Puts blank lines at the top, so that a part of a file has the line numbers of the whole."""
        self._module.source.move_down(count)
        for unit in self._module.units:
            unit.line += count

    def close(self) -> None:
        """Frees the memory now: units and module refer to each other, and the cycle collector may be off."""
        for part in (*self._module.units, self._module):
            vars(part).clear()

    def replace_lines(self, first: int, stop: int, lines: list[str]) -> None:
        """Replaces whole lines, from `first` up to but not including `stop`."""
        self._edits += 1
        with _collector_paused():
            self._module.replace_lines(first - 1, stop - 1, lines)

    def check(self, disabled: Collection[str] = ()) -> Iterator[list[Diagnostic] | None]:
        """Yields the errors, then all diagnostics, and None wherever it may be paused. An edit ends it."""
        edits = self._edits
        findings: list[Mistake] = []
        for find in (find_errors, find_warnings):
            for _ in find(self._module, findings):
                yield None
                if edits != self._edits:
                    return
            yield report(self._module.source, findings, disabled)
            if edits != self._edits:
                return

    def errors(self, disabled: Collection[str] = ()) -> list[Diagnostic]:
        """What stops the code from running, with the few errors that a newer `.version` makes warnings."""
        with _collector_paused():
            return next(found for found in self.check(disabled) if found is not None)

    def diagnostics(self, disabled: Collection[str] = ()) -> list[Diagnostic]:
        with _collector_paused():
            return [found for found in self.check(disabled) if found is not None][-1]

    def statements(self, first_line: int, last_line: int) -> Iterator[Span]:
        """Those that begin on these lines."""
        module = self.module
        for unit in module.units[module.unit_before(first_line - 1) : module.unit_before(last_line) + 1]:
            first = bisect_left(unit.offsets, first_line - 1 - unit.line)
            stop = bisect_right(unit.offsets, last_line - 1 - unit.line)
            yield from (Span(unit, index) for index in range(first, stop))

    def token_before(self, line: int, column: int) -> Span | None:
        """The last token that begins at or before this position, however far back."""
        module = self.module
        position = (line - 1, column - 1)
        for number in range(module.unit_before(line), -1, -1):
            unit = module.units[number]
            for index in range(bisect_right(unit.offsets, line - 1 - unit.line) - 1, -1, -1):
                count = bisect_right([place[:2] for place in unit.places(index)], position)
                if count:
                    return Span(unit, index, count - 1, count)
        return None

    def token_at(self, line: int, column: int) -> Span | None:
        """The token under a cursor. Just past a word counts as on it, unless another begins there."""
        for before in (column, column - 1):
            span = self.token_before(line, before)
            if span and (where := span.range).line == line and column <= where.end_column:
                token = span.unit.statements[span.statement].tokens[span.first]
                if len(token) > 1 or token.isalnum():
                    return span
        span = self.token_before(line, column)
        return span if span and (where := span.range).line == line and column < where.end_column else None


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Reading a large file makes a million objects and no garbage; looking for some would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
