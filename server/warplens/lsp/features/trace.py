"""Hover, navigation, inlay hints and diagnostics in any text trace."""

import asyncio
import concurrent.futures
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lsprotocol import types

from traceformats.model.problems import Skipped
from traceformats.symbols import demangle_found, lay_out, name_at, short_name
from warplens.lsp import markdown, open_trace
from warplens.lsp.document import Document
from warplens.lsp.open_trace import Span
from warplens.lsp.registry import CHECK, Checking, provides
from warplens.lsp.server import Server
from warplens.lsp.slices import collect
from warplens.trace_report import duration

if TYPE_CHECKING:
    from traceformats.analyses.navigation import Navigator, Record
    from traceformats.analyses.summary import Timing

_MAX_LOCATIONS = 10_000
_MAX_HINTS = 20_000
_LONGEST_HINT = 60
_LONGEST_SIGNATURE = 20_000
_TIME_OF = {"kernels": "kernel", "api": "API", "copies": "copy", "markers": "marker", "operators": "operator"}


class _Subject(NamedTuple):
    listed_in: str
    name: str
    span: Span


def _subject(document: Document, navigator: "Navigator", line: int, column: int) -> _Subject | None:
    """What is named at a place: the record there, or a kernel that a launch or a symbol table mentions."""
    for record in open_trace.records_at(document, navigator, line, column)[:1]:
        span = open_trace.name_span(document, record)
        if span is None and record.offset is not None:
            return _Subject(record.listed_in, record.name, Span(line, column, column))
        if span and span.line == line and span.start <= column <= span.end:
            return _Subject(record.listed_in, record.name, span)
    first = max(0, column - _LONGEST_SIGNATURE)
    text = document.lines[line][first : column + _LONGEST_SIGNATURE]
    mentions = [
        _Subject("kernels", name, Span(line, first + start, first + end))
        for symbol, name in navigator.kernel_names.items()
        if len(symbol) <= len(text)
        for start, end in open_trace.find_name(text, symbol, 0, len(text))
        if start <= column - first <= end
    ]
    return max(mentions, key=lambda mention: mention.span.end - mention.span.start, default=None)


@provides(types.TEXT_DOCUMENT_HOVER, order=5)
async def hover(server: Server, document: Document, params: types.HoverParams) -> types.Hover | None:
    navigator = await open_trace.navigator_of(server, document)
    line, column = document.locate(params.position)
    subject = navigator and _subject(document, navigator, line, column)
    if not navigator or not subject:
        return None
    timing = await asyncio.to_thread(navigator.statistics, subject.listed_in, subject.name)
    if timing is None:
        return None
    signature = await asyncio.to_thread(_signature, subject, document.lines[line], column)
    content = markdown.content(signature, _figures(timing, _TIME_OF[subject.listed_in]))
    return types.Hover(content, open_trace.range_of(document, subject.span))


def _signature(subject: _Subject, text: str, column: int) -> str:
    if subject.listed_in != "kernels":
        return markdown.code(subject.name[:_LONGEST_SIGNATURE])
    mangled = name_at(text, column)
    if mangled and demangle_found([mangled.name], "gnu"):
        return ""  # The hover for mangled names, above this one, has it.
    return markdown.code_block(lay_out(subject.name[:_LONGEST_SIGNATURE]), "cpp")


def _figures(timing: "Timing", what: str) -> str:
    calls = "1 call" if timing["calls"] == 1 else f"{timing['calls']:,} calls"
    main = {"total": timing["total_ns"], "mean": timing["mean_ns"]}
    share = f"**{timing['share']:.1%}** of {what} time"
    figures = [f"**{calls}**", *(f"{key} **{duration(ns)}**" for key, ns in main.items()), share]
    more = {"min": timing["min_ns"], "max": timing["max_ns"]} if timing["calls"] > 1 else {}
    details = {**more, "self": timing.get("self_ns"), "mean launch latency": timing.get("mean_latency_ns")}
    known = (f"{title} {duration(value)}" for title, value in details.items() if value is not None)
    return "\n\n".join(filter(None, (" · ".join(figures), " · ".join(known))))


@provides(types.TEXT_DOCUMENT_DEFINITION)
async def definition(
    server: Server, document: Document, params: types.DefinitionParams
) -> list[types.Location] | None:
    navigator = await open_trace.navigator_of(server, document)
    if navigator is None:
        return None
    for record in open_trace.records_at(document, navigator, *document.locate(params.position)):
        if others := navigator.counterparts(record):
            return await collect(_locations(server, document, navigator, others[:_MAX_LOCATIONS]))
    return None


@provides(types.TEXT_DOCUMENT_REFERENCES)
async def references(
    server: Server, document: Document, params: types.ReferenceParams
) -> list[types.Location] | None:
    navigator = await open_trace.navigator_of(server, document)
    if navigator is None:
        return None
    line, column = document.locate(params.position)
    subject = _subject(document, navigator, line, column)
    named = subject or next(iter(open_trace.records_at(document, navigator, line, column)), None)
    if named is None:
        return None
    records = navigator.occurrences(named.listed_in, named.name, _MAX_LOCATIONS)
    return await collect(_locations(server, document, navigator, records))


def _locations(
    server: Server, document: Document, navigator: "Navigator", records: list["Record"]
) -> Iterator[types.Location]:
    is_text = functools.cache(_is_text)
    for record in records:
        if record.file == 0:
            span = open_trace.name_span(document, record) or next(open_trace.extent(document, record))
            yield types.Location(document.uri, open_trace.range_of(document, span))
        elif is_text(path := navigator.path(record)):
            start = types.Position(record.line - 1, record.offset or 0)
            yield types.Location(path.absolute().as_uri(), types.Range(start, start))


def _is_text(path: Path) -> bool:
    """An editor can do nothing with a place in a database or a gzipped file."""
    try:
        with path.open("rb") as file:
            return not file.read(16).startswith((b"\x1f\x8b", b"SQLite format"))
    except OSError:
        return False


@provides(types.TEXT_DOCUMENT_INLAY_HINT)
async def inlay_hints(
    server: Server, document: Document, params: types.InlayHintParams
) -> list[types.InlayHint] | None:
    navigator = await open_trace.navigator_of(server, document) if server.settings.inlay_hints else None
    return await collect(_hints(document, navigator, params.range)) if navigator else None


def _hints(document: Document, navigator: "Navigator", view: types.Range) -> Iterator[types.InlayHint | None]:
    """A hint goes before its name, because the end of a long name is off the screen."""
    first, last = document.locate(view.start), document.locate(view.end)
    start, end = ((line + 1, open_trace.ruler(document, line).offset(at)) for line, at in (first, last))
    for record in navigator.kernels_in(start, end, _MAX_HINTS):
        label = _label(record.name)
        span = open_trace.name_span(document, record) or next(open_trace.extent(document, record))
        is_news = not document.lines[span.line].startswith(label.removesuffix("…"), span.start)
        if is_news and first <= (span.line, span.start) <= last:
            yield types.InlayHint(open_trace.range_of(document, span).start, label, padding_right=True)
        yield None


@functools.lru_cache(4096)
def _label(name: str) -> str:
    short = " ".join(short_name(name).split())
    return short if len(short) <= _LONGEST_HINT else f"{short[: _LONGEST_HINT - 1]}…"


@provides(CHECK)
def check(server: Server, document: Document) -> Checking:
    future = open_trace.reading(server, document)
    if future is None:
        return
    while not concurrent.futures.wait([future], timeout=0.004).done:
        yield None
    if navigator := future.result():
        trace = navigator.trace
        yield [_diagnostic(document, problem) for problem in trace.skipped if problem.file == trace.files[0]]


def _diagnostic(document: Document, problem: Skipped) -> types.Diagnostic:
    severity = types.DiagnosticSeverity["Warning" if problem.code == "unbalanced-marker" else "Error"]
    where = document.line_range(min(problem.line or 1, len(document.lines)) - 1)
    message = f"{problem.message[0].upper()}{problem.message[1:]}."
    return types.Diagnostic(where, message, severity, problem.code, source="warplens")
