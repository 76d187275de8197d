"""The outline and the folds of an ATP trace: its header, its sections, and their threads."""

import asyncio

from lsprotocol import types

from traceformats.readers.profilers.atp_sections import Block, Section, sections_of
from warplens.lsp import open_trace
from warplens.lsp.document import Document
from warplens.lsp.registry import provides
from warplens.lsp.server import Server


def _start_finding(document: Document) -> asyncio.Task[list[Section]]:
    return asyncio.create_task(asyncio.to_thread(sections_of, list(document.lines)))


async def _outline(document: Document) -> list[types.DocumentSymbol] | None:
    if document.language != "atp" and str(open_trace.format_of(document)) != "atp":
        return None
    sections = await asyncio.shield(document.cached(_start_finding))
    header = Section("Header", None, None, 1, sections[0].first_line - 1 if sections else len(document.lines))
    symbols = [_symbol(document, "Header", header, types.SymbolKind.Struct)] if header.last_line else []
    for section in sections:
        symbol = _symbol(document, section.title.strip() or "Section", section, types.SymbolKind.Module)
        threads: list[types.DocumentSymbol] = []
        symbol.children = threads
        for block in section.blocks:
            if block.thread is not None:
                threads.append(_symbol(document, f"Thread {block.thread}", block, types.SymbolKind.Array))
            if block.count is not None:
                counted = threads[-1] if threads else symbol
                counted.detail = "1 entry" if block.count == 1 else f"{block.count:,} entries"
        symbols.append(symbol)
    return symbols


def _symbol(
    document: Document, name: str, part: Section | Block, kind: types.SymbolKind
) -> types.DocumentSymbol:
    """Blank lines at the end are left out."""
    first, last = part.first_line - 1, part.last_line - 1
    while last > first and not document.line(last).strip():
        last -= 1
    whole = document.range(first, 0, last, len(document.line(last)))
    return types.DocumentSymbol(name, kind, whole, document.line_range(first))


@provides(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
async def outline(
    server: Server, document: Document, params: types.DocumentSymbolParams
) -> list[types.DocumentSymbol] | None:
    return await _outline(document)


@provides(types.TEXT_DOCUMENT_FOLDING_RANGE)
async def folds(
    server: Server, document: Document, params: types.FoldingRangeParams
) -> list[types.FoldingRange] | None:
    sections = await _outline(document)
    if sections is None:
        return None
    ranges = [symbol.range for section in sections for symbol in (section, *(section.children or ()))]
    return [
        types.FoldingRange(whole.start.line, whole.end.line, kind=types.FoldingRangeKind.Region)
        for whole in ranges
        if whole.end.line > whole.start.line
    ]
