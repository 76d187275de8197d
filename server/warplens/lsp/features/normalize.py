"""Code actions that normalise a whole trace or generated file, a selection, or the name under the cursor."""

import asyncio
import bisect
import re
from collections.abc import Iterator
from functools import partial
from urllib.parse import urlparse

from lsprotocol import types

from traceformats.normalize import Edit, Problem, Result, apply_edits
from traceformats.symbols import find_names, name_at
from warplens.lsp import actions
from warplens.lsp.document import Document
from warplens.lsp.methods import NORMALIZE
from warplens.lsp.registry import provides
from warplens.lsp.server import Server
from warplens.normalizing import KINDS, Kind, is_program, recognize

# For a file that its content does not give away. In any other language, a name may be part of a program.
_KIND_OF_LANGUAGE = {
    **dict.fromkeys(("log", "plaintext", "text", ""), "log"),
    **dict.fromkeys(("json", "jsonc", "jsonl"), "json"),
    **dict.fromkeys(("csv", "tsv"), "csv"),
    "atp": "atp",
}
# An editor takes far longer over many small edits than over one large one.
_MOST_EDITS = 2000
_MOST_PROBLEMS = 20
_SCAN_CHARACTERS = 1 << 17
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


@provides(types.TEXT_DOCUMENT_CODE_ACTION)
async def rewrites(
    server: Server, document: Document, params: types.CodeActionParams
) -> list[types.CodeAction]:
    if document.language == "ptx" or not (kind := await asyncio.shield(document.cached(_find_kind))):
        return []

    async def offer(title: str, action_kind: str, start: int, end: int) -> list[types.CodeAction]:
        edits = partial(_edits, server, document, kind, start, end)
        return await actions.offer(server, document, params, title, action_kind, edits)

    offered = []
    rewrite = types.CodeActionKind.RefactorRewrite
    start, end = sorted(map(document.offset_at, (params.range.start, params.range.end)))
    if start < end:
        if not kind.demangles:
            offered += await offer("Normalise selection", rewrite, start, end)
        elif await asyncio.to_thread(_touches_names, document.text, start, end):
            offered += await offer("Demangle names in selection", rewrite, start, end)
    elif kind.demangles and (found := name_at(document.text, start)):
        offered += await offer("Demangle this name", rewrite, found.start, found.end)
    return offered + await offer(kind.title, NORMALIZE, 0, len(document.text))


def _find_kind(document: Document) -> asyncio.Future[Kind | None]:
    file_name = urlparse(document.uri).path
    return asyncio.create_task(asyncio.to_thread(_kind, document.text, file_name, document.language))


def _kind(text: str, file_name: str, language: str) -> Kind | None:
    """The kind of the file, unless it is clear at little cost that there is nothing to change."""
    kind = recognize(text, file_name)
    if kind is None and language in _KIND_OF_LANGUAGE and not is_program(text, file_name):
        kind = KINDS[_KIND_OF_LANGUAGE[language]]
    return kind if kind and (not kind.demangles or _may_hold_names(text)) else None


def _may_hold_names(text: str) -> bool:
    # In overlapping pieces, because one long search would keep the interpreter's lock from the event loop.
    starts = range(0, len(text), _SCAN_CHARACTERS // 2)
    return any(any(find_names(text, start, start + _SCAN_CHARACTERS)) for start in starts)


def _touches_names(text: str, start: int, end: int) -> bool:
    return bool(name_at(text, start) or name_at(text, end)) or _may_hold_names(text[start:end])


def _runs(document: Document) -> dict[bool, asyncio.Task[list[Edit]]]:
    """For this version of the document, by whether names are short."""
    return {}


async def _edits(
    server: Server, document: Document, kind: Kind, start: int, end: int
) -> Iterator[types.TextEdit]:
    """The whole file's edits that touch the span, so that names are escaped and kept distinct alike."""
    short, runs = server.settings.short_names, document.cached(_runs)
    if short not in runs:
        runs[short] = asyncio.create_task(_run(server, document, kind, short))
    # Other requests share the run, so cancelling this one must not end it.
    edits = await asyncio.shield(runs[short])
    first = bisect.bisect_right(edits, start, key=lambda edit: edit.end)
    edits = edits[first : bisect.bisect_left(edits, end, key=lambda edit: edit.start)]
    if len(edits) > _MOST_EDITS:
        edits = [await asyncio.to_thread(_joined, document.text, edits)]
    return (types.TextEdit(document.offset_range(edit.start, edit.end), edit.text) for edit in edits)


async def _run(server: Server, document: Document, kind: Kind, short: bool) -> list[Edit]:
    edits, problems = await asyncio.to_thread(_normalize, kind, document.text, short)
    for offset, message in problems[:_MOST_PROBLEMS]:
        where = f"{document.uri}:{document.position_at(offset).line + 1}"
        server.window_log_message(types.LogMessageParams(types.MessageType.Warning, f"{where}: {message}"))
    return edits


def _normalize(kind: Kind, text: str, short: bool) -> Result:
    edits, problems = kind.normalize(text, short)
    # OPARI2's layout can cut a character in two, which a file can hold and an editor cannot.
    unfit = {edit for edit in edits if not edit.text.isascii() and _HALF_CHARACTER.search(edit.text)}
    why = "the result is not valid UTF-8, so only `warplens normalize` can write it"
    problems = problems + [Problem(edit.start, why) for edit in unfit]
    return Result([edit for edit in edits if edit not in unfit] if unfit else edits, problems)


def _joined(text: str, edits: list[Edit]) -> Edit:
    start, end = edits[0].start, edits[-1].end
    return Edit(start, end, apply_edits(text[:end], edits)[start:])
