"""The trace in an open document, read off the server's loop, and where its records lie in the text."""

import asyncio
import bisect
import functools
import itertools
import json
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lsprotocol import types

from traceformats.model.problems import TraceError
from traceformats.readers.profilers.atp_sections import escape
from traceformats.readers.recognize import Format, recognize
from traceformats.readers.runs.siblings import siblings_of
from warplens.lsp.document import Document
from warplens.lsp.server import Server

if TYPE_CHECKING:
    from traceformats.analyses.navigation import Navigator, Record

# A program or an article may quote a trace without being one.
_TRACE_LANGUAGES = re.compile(r"atp|csv|tsv|json|log|te?xt|^$")
_HEAD_LINES, _HEAD_CHARACTERS = 20_000, 1 << 18
_MAX_JSON_RECORD_LINES = 500
_MAX_JSON_RECORD_CHARACTERS = 100_000
_JSON_PIECE = re.compile(r'"(?:[^"\\]|\\.)*"|[{}]')

_reader = ThreadPoolExecutor(1, "trace")


class Span(NamedTuple):
    line: int
    start: int
    end: int


class _Superseded(Exception):
    pass


@dataclass
class _Read:
    """The latest read of a document's run, and the versions of the files that it is of."""

    versions: object = None
    result: "Future[Navigator | None]" = field(default_factory=Future)


def _latest_read(document: Document) -> _Read:
    return _Read()


def _version(document: Document) -> object:
    return object()


def _recognize(document: Document) -> Format | None:
    if not _TRACE_LANGUAGES.search(document.language):
        return None
    return recognize("".join(document.lines[:_HEAD_LINES])[:_HEAD_CHARACTERS])


def format_of(document: Document) -> Format | None:
    return document.cached(_recognize)


def open_files(server: Server, paths: list[Path]) -> dict[Path, Document]:
    """Those that are open as traces. An editor's view of a binary file is not the file."""
    documents = {document.path: document for document in server.documents.values()}
    found = ((path, documents.get(path.absolute())) for path in paths)
    return {path: document for path, document in found if document and format_of(document)}


def reading(server: Server, document: Document) -> "Future[Navigator | None] | None":
    """None for a document that is no trace. The run is read again once any of its files has changed."""
    if not format_of(document):
        return None
    path = document.path or Path(document.uri)
    siblings = siblings_of(path)
    documents = {path: document, **open_files(server, siblings)}
    versions = [each.cached(_version) for each in documents.values()]
    versions += [(file, file.stat().st_mtime_ns, file.stat().st_size) for file in siblings]
    latest = document.kept(_latest_read)
    if versions == latest.versions:
        return latest.result
    unsaved = {file: each.text for file, each in documents.items()}

    def stop_if_edited(*_: object) -> None:
        if latest.versions is not versions:
            raise _Superseded

    def read() -> "Navigator | None":
        from traceformats.analyses.navigation import Navigator
        from traceformats.readers.runs.reading import read_leniently

        try:
            stop_if_edited()
            return Navigator(read_leniently(path, unsaved, stop_if_edited))
        except (TraceError, _Superseded):
            return None

    latest.versions = versions
    latest.result = _reader.submit(read)
    return latest.result


async def navigator_of(server: Server, document: Document) -> "Navigator | None":
    future = reading(server, document)
    # Other requests wait for the same read, so cancelling this one must leave it be.
    return await asyncio.shield(asyncio.wrap_future(future)) if future else None


class Ruler:
    """Converts between a line's columns, bytes and the client's units. A JSON trace may be one vast line."""

    _STEP = 2048

    def __init__(self, document: Document, line: int) -> None:
        self._line, self._text, self._width = line, document.lines[line], document.width
        starts = range(0, len(self._text) - self._STEP, self._STEP)
        pieces = [self._text[at : at + self._STEP] for at in starts]
        self._bytes = list(itertools.accumulate(map(len, map(_utf8, pieces)), initial=0))
        self._units = list(itertools.accumulate(map(self._width, pieces), initial=0))

    def column(self, offset: int) -> int:
        step = bisect.bisect_right(self._bytes, offset) - 1
        start = step * self._STEP
        rest = _utf8(self._text[start : start + self._STEP])[: offset - self._bytes[step]]
        return start + len(rest.decode(errors="ignore"))

    def offset(self, column: int) -> int:
        step, rest = self._split(column)
        return self._bytes[step] + len(_utf8(rest))

    def position(self, column: int) -> types.Position:
        step, rest = self._split(column)
        return types.Position(self._line, self._units[step] + self._width(rest))

    def _split(self, column: int) -> tuple[int, str]:
        step = min(column // self._STEP, len(self._bytes) - 1)
        return step, self._text[step * self._STEP : column]


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")


def _rulers(document: Document) -> Callable[[int], Ruler]:
    return functools.lru_cache(64)(functools.partial(Ruler, document))


def ruler(document: Document, line: int) -> Ruler:
    return document.cached(_rulers)(line)


def range_of(document: Document, span: Span) -> types.Range:
    return types.Range(*map(ruler(document, span.line).position, (span.start, span.end)))


def extent(document: Document, record: "Record") -> Iterator[Span]:
    """The record's part of each line that it covers: one line, or a JSON object."""
    first = min(record.line, len(document.lines)) - 1
    if record.offset is None:
        yield Span(first, 0, len(document.line(first)))
        return
    depth = 0
    for line, text in enumerate(document.lines[first : first + _MAX_JSON_RECORD_LINES], first):
        start = ruler(document, line).column(record.offset) if line == first else 0
        end = min(len(text), start + _MAX_JSON_RECORD_CHARACTERS)
        for piece in _JSON_PIECE.finditer(text, start, end):
            depth += {"{": 1, "}": -1}.get(piece[0], 0)
            if not depth:
                yield Span(line, start, piece.end())
                return
        yield Span(line, start, end)


@functools.lru_cache(4096)
def _spellings(symbol: str) -> dict[str, None]:
    """As plain text, CSV, JSON and ATP write it."""
    atp = escape(symbol)
    escaped = (json.dumps(symbol, ensure_ascii=ascii_only)[1:-1] for ascii_only in (False, True))
    return dict.fromkeys((symbol, symbol.replace('"', '""'), *escaped, atp, atp.replace("&nbsp;", "&nbsp")))


def find_name(text: str, symbol: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Where the symbol stands as a whole word."""
    for spelling in filter(None, _spellings(symbol)):
        at = text.find(spelling, start, end)
        while at >= 0:
            stop = at + len(spelling)
            if not re.search(r"\w", text[max(at - 1, 0) : at] + text[stop : stop + 1]):
                yield at, stop
            at = text.find(spelling, stop, end)


def name_span(document: Document, record: "Record") -> Span | None:
    """None if the record gives its name by number."""
    for line, start, end in extent(document, record):
        for found in find_name(document.lines[line], record.symbol, start, end):
            return Span(line, *found)
    return None


def records_at(document: Document, navigator: "Navigator", line: int, column: int) -> list["Record"]:
    """The records that cover a place, with the one whose name is there first."""

    def covers(span: Span | None) -> bool:
        return span is not None and span.line == line and span.start <= column <= span.end

    offset = ruler(document, line).offset(column)
    nearest = navigator.starting_before((line + 1, offset))
    records = [record for record in nearest if any(map(covers, extent(document, record)))]
    return sorted(records, key=lambda record: not covers(name_span(document, record)))
