"""The signature of a mangled name, on hover in any document."""

import asyncio

from lsprotocol import types

from traceformats.symbols import demangle_found, lay_out, name_at
from warplens.lsp import markdown
from warplens.lsp.document import Document
from warplens.lsp.registry import provides
from warplens.lsp.server import Server

# Twice the longest signature seen in a real trace.
_LONGEST_SHOWN = 20_000


@provides(types.TEXT_DOCUMENT_HOVER, order=0)
async def hover(server: Server, document: Document, params: types.HoverParams) -> types.Hover | None:
    line, column = document.locate(params.position)
    found = name_at(document.lines[line], column)
    if not found:
        return None
    where = document.range(line, found.start, line, found.end)
    # A crafted name keeps the demangler busy until its deadline.
    content = await asyncio.to_thread(_describe, found.name)
    return types.Hover(content, where) if content else None


def _describe(name: str) -> types.MarkupContent | None:
    symbol = demangle_found([name], "gnu").get(name)
    if not symbol:
        return None
    signature = lay_out(symbol.signature)
    if len(signature) > _LONGEST_SHOWN:
        signature = signature[:_LONGEST_SHOWN] + "…"
    return markdown.content(markdown.code_block(signature, "cpp"), " · ".join(symbol.notes))
