"""Renaming, formatting and normalising."""

from collections.abc import Iterable

from lsprotocol import types

from ptxsim.editing import renaming
from ptxsim.editing.formatting import format_lines
from ptxsim.editing.normalizing import normalized_lines, warnings
from warplens.lsp import actions
from warplens.lsp.document import Document
from warplens.lsp.features.ptx._file import analysis_of, named_at, to_edit, to_range
from warplens.lsp.methods import NORMALIZE
from warplens.lsp.registry import Refusal, provides
from warplens.lsp.server import Server
from warplens.lsp.slices import collect

_WIDEST_INDENT = 16
_MOST_SEPARATE_EDITS = 2000


@provides(types.TEXT_DOCUMENT_PREPARE_RENAME)
async def prepare_rename(
    server: Server, document: Document, params: types.PrepareRenameParams
) -> types.Range | None:
    found = await named_at(document, params.position)
    return to_range(document, found[0]) if found else None


@provides(types.TEXT_DOCUMENT_RENAME)
async def rename(server: Server, document: Document, params: types.RenameParams) -> types.WorkspaceEdit:
    found = await named_at(document, params.position)
    if found is None:
        raise Refusal("Only a name that this file declares can be renamed.")
    try:
        edits = await collect(to_edit(document, edit) for edit in renaming.rename(found[1], params.new_name))
    except renaming.CannotRename as error:
        raise Refusal(str(error)) from None
    return document.workspace_edit(edits)


async def _line_edits(
    document: Document, lines: Iterable[tuple[int, str | None] | None]
) -> list[types.TextEdit]:
    """The edits that give these lines a new text, or drop those whose text is None."""
    old = document.lines
    changed = await collect(one if one and one[1] != document.line(one[0]) else None for one in lines)
    if len(changed) <= _MOST_SEPARATE_EDITS:
        return [
            types.TextEdit(document.range(line, 0, line + 1, 0), "")
            if text is None
            else types.TextEdit(document.line_range(line), text)
            for line, text in changed
        ]
    # Editors take one large edit far sooner than many small ones.
    first, last = changed[0][0], changed[-1][0]
    new = old[first : last + 1]
    for line, text in changed:
        new[line - first] = "" if text is None else text + old[line][len(document.line(line)) :]
    end = document.position(last + 1, 0) if last + 1 < len(old) else document.line_range(last).end
    return [types.TextEdit(types.Range(types.Position(first, 0), end), "".join(new))]


async def _format(document: Document, lines: range, options: types.FormattingOptions) -> list[types.TextEdit]:
    indent = " " * min(options.tab_size, _WIDEST_INDENT) if options.insert_spaces else "\t"
    return await _line_edits(document, format_lines((await analysis_of(document)).module, lines, indent))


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
        return await _line_edits(document, normalized_lines((await analysis_of(document)).module))

    title = "Normalise PTX" + "".join(f" ({message})" for _, message in warnings(document.text))
    return await actions.offer(server, document, params, title, NORMALIZE, edits)
