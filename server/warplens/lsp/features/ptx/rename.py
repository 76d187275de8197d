"""Rename."""

from lsprotocol import types

from ptxsim.editing import renaming
from warplens.lsp.document import Document
from warplens.lsp.features.ptx._file import named_at, to_edit, to_range
from warplens.lsp.registry import Refusal, provides
from warplens.lsp.server import Server
from warplens.lsp.slices import collect


@provides(types.TEXT_DOCUMENT_PREPARE_RENAME)
async def prepare(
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
