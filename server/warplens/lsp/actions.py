"""Code actions whose edits, in a long file, are worked out only once the user has chosen one."""

from collections.abc import Awaitable, Callable, Iterable

from lsprotocol import types
from pygls.exceptions import JsonRpcContentModified

from warplens.lsp.connection import Connection
from warplens.lsp.document import Document
from warplens.lsp.slices import collect

# Editors ask for actions whenever the cursor moves. Below this size the edits are cheap enough to send along.
_DEFERRED_FROM_CHARACTERS = 20_000

Edits = Callable[[], Awaitable[Iterable[types.TextEdit | None]]]


def is_wanted(kind: str, context: types.CodeActionContext) -> bool:
    return context.only is None or any((kind + ".").startswith(only + ".") for only in context.only)


def _deferred(document: Document) -> dict[str, Edits]:
    return {}


async def offer(
    server: Connection,
    document: Document,
    params: types.CodeActionParams,
    title: str,
    kind: str,
    edits: Edits,
) -> list[types.CodeAction]:
    """The action, unless it is not asked for or would change nothing."""
    if not is_wanted(kind, params.context):
        return []
    is_long = len(document.lines) > 1000 or len(document.text) > _DEFERRED_FROM_CHARACTERS
    if is_long and params.context.only is None:
        if "edit" in (server.supports("text_document.code_action.resolve_support.properties") or ()):
            document.cached(_deferred)[title] = edits
            return [types.CodeAction(title, kind, data={"uri": document.uri, "version": document.version})]
        if params.context.trigger_kind == types.CodeActionTriggerKind.Automatic:
            return []
    changes = await collect(await edits())
    return [types.CodeAction(title, kind, edit=document.workspace_edit(changes))] if changes else []


async def resolve(document: Document, action: types.CodeAction) -> types.CodeAction:
    edits = document.cached(_deferred).get(action.title)
    if edits is None or action.data != {"uri": document.uri, "version": document.version}:
        raise JsonRpcContentModified("The file changed after this action was offered.")
    action.edit = document.workspace_edit(await collect(await edits()))
    return action
