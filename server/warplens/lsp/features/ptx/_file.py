"""The analysis that follows an open PTX document. It counts from 1, and the document from 0."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import takewhile

from lsprotocol import types

from ptxsim.checker import diagnostics
from ptxsim.checker.document import Document as Analysis
from ptxsim.checker.model.module import Span
from ptxsim.editing.names import Name, name_at
from ptxsim.syntax.source import shared_ends
from warplens.lsp.document import Document
from warplens.lsp.slices import collect

# Past this, answers that would list every statement are left out: an editor asks for them after each edit.
LONG_FILE_LINES = 20_000
_WORD = re.compile(r"[^,\s]+")


class Follower:
    """Reads the document in slices, and keeps the edits that come meanwhile for afterwards."""

    def __init__(self, document: Document) -> None:
        self.analysis = Analysis()
        self.is_loaded = False
        self._loading = self.analysis.load(document.lines.copy())
        self._edits: deque[tuple[int, int, list[str]]] = deque()
        document.observers.append(lambda *edit: self._edits.append(edit))

    def has_read_past(self, line: int) -> bool:
        return not self._edits and self.analysis.last_unit_line > line + 1

    def catch_up(self) -> Iterator[None]:
        """Any number of callers may be part-way through this, and any may be dropped."""
        # Not `yield from`, which would close the shared generator along with this one.
        for _ in self._loading:
            yield None
        self.is_loaded = True
        while self._edits:
            first, stop, with_endings = self._edits.popleft()
            lines = [line.rstrip("\r\n") for line in with_endings]
            before, after = shared_ends(self.analysis.lines[first:stop], lines)
            changed = lines[before : len(lines) - after]
            self.analysis.replace_lines(first + before + 1, stop - after + 1, changed)


async def analysis_of(document: Document, down_to: int | None = None) -> Analysis:
    """With `down_to`, a file that is still being read need only be read past the function on that line."""
    follower = document.kept(Follower)
    steps = follower.catch_up()
    await collect(takewhile(lambda _: down_to is None or not follower.has_read_past(down_to), steps))
    return follower.analysis


async def token_at(document: Document, position: types.Position) -> Span | None:
    line, column = document.locate(position)
    return (await analysis_of(document)).token_at(line + 1, column + 1)


async def named_at(document: Document, position: types.Position) -> tuple[Span, Name] | None:
    span = await token_at(document, position)
    name = name_at(span) if span else None
    return (span, name) if span and name else None


def words_of(document: Document, place: tuple[int, int, int]) -> Iterator[tuple[str, types.Range]]:
    """Those of the token at this line, start and stop. In a table, one token holds a run of numbers."""
    line, start, stop = place
    for found in _WORD.finditer(document.lines[line], start, stop):
        yield found[0], document.range(line, found.start(), line, found.end())


def to_range(document: Document, where: diagnostics.Range | Span) -> types.Range:
    line, column, end_line, end_column = where.range if isinstance(where, Span) else where
    return document.range(line - 1, column - 1, end_line - 1, end_column - 1)


def to_location(document: Document, where: diagnostics.Range | Span) -> types.Location:
    return types.Location(document.uri, to_range(document, where))


def to_edit(document: Document, edit: diagnostics.Edit) -> types.TextEdit:
    ending = "\r\n" if document.lines[0].endswith("\r\n") else "\n"
    return types.TextEdit(to_range(document, edit.range), edit.text.replace("\n", ending))
