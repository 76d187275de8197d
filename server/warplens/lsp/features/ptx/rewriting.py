"""Formatting and normalising."""

from collections.abc import Iterable

from lsprotocol import types

from ptxsim.editing.formatting import format_lines
from ptxsim.editing.normalizing import normalized_lines, warnings
from warplens.lsp.document import Document
from warplens.lsp.features.ptx._file import analysis_of, line_edits
from warplens.lsp.methods import NORMALIZE
from warplens.lsp.registry import provides
from warplens.lsp.server import Server

_WIDEST_INDENT = 16


async def _format(document: Document, lines: range, options: types.FormattingOptions) -> list[types.TextEdit]:
    indent = " " * min(options.tab_size, _WIDEST_INDENT) if options.insert_spaces else "\t"
    return await line_edits(document, format_lines((await analysis_of(document)).module, lines, indent))


@provides(types.TEXT_DOCUMENT_FORMATTING)
async def format_file(
    server: Server, document: Document, params: types.DocumentFormattingParams
) -> list[types.TextEdit]:
    return await _format(document, range(len(document.lines)), params.options)


@provides(types.TEXT_DOCUMENT_RANGE_FORMATTING)
async def format_range(
    server: Server, document: Document, params: types.DocumentRangeFormattingParams
) -> list[types.TextEdit]:
    (first, _), (last, column) = document.locate(params.range.start), document.locate(params.range.end)
    return await _format(document, range(first, last + (column > 0 or last == first)), params.options)


@provides(types.TEXT_DOCUMENT_CODE_ACTION, order=10)
async def normalize(
    server: Server, document: Document, params: types.CodeActionParams
) -> list[types.CodeAction]:
    async def edits() -> Iterable[types.TextEdit]:
        return await line_edits(document, normalized_lines((await analysis_of(document)).module))

    title = "Normalise PTX" + "".join(f" ({message})" for _, message in warnings(document.text))
    return await server.action(document, params, title, NORMALIZE, edits)
