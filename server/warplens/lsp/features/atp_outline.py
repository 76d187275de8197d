"""The outline and the folds of an ATP trace: its header, its sections, and their threads."""

import asyncio
from typing import TYPE_CHECKING

from lsprotocol import types

from warplens.lsp import open_trace
from warplens.lsp.document import Document
from warplens.lsp.registry import provides
from warplens.lsp.server import Server

if TYPE_CHECKING:
    from traceformats.readers.profilers.atp_sections import Section


def _start_finding(document: Document) -> "asyncio.Task[list[Section]]":
    from traceformats.readers.profilers.atp_sections import sections_of

    return asyncio.create_task(asyncio.to_thread(sections_of, list(document.lines)))


async def _outline(document: Document) -> list[types.DocumentSymbol] | None:
    if document.language != "atp" and str(open_trace.format_of(document)) != "atp":
        return None
    sections = await asyncio.shield(document.cached(_start_finding))
    header_end = sections[0].first_line - 1 if sections else len(document.lines)
    symbols = [_symbol(document, "Header", 1, header_end, types.SymbolKind.Struct)] if header_end else []
    for section in sections:
        symbol = _symbol(
            document, section.title, section.first_line, section.last_line, types.SymbolKind.Module
        )
        threads = []
        for block in section.blocks:
            detail = (
                None if block.count is None else "1 entry" if block.count == 1 else f"{block.count:,} entries"
            )
            if block.thread is None:
                symbol.detail = detail
            else:
                threads.append(
                    _symbol(
                        document,
                        f"Thread {block.thread}",
                        block.first_line,
                        block.last_line,
                        types.SymbolKind.Array,
                    )
                )
                threads[-1].detail = detail
        symbol.children = threads
        symbols.append(symbol)
    return symbols


def _symbol(
    document: Document, name: str, first: int, last: int, kind: types.SymbolKind
) -> types.DocumentSymbol:
    """Lines count from 1. Blank lines at the end are left out."""
    while last > first and not document.line(last - 1).strip():
        last -= 1
    whole = document.range(first - 1, 0, last - 1, len(document.line(last - 1)))
    return types.DocumentSymbol(name.strip() or "Section", kind, whole, document.line_range(first - 1))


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
