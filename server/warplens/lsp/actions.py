"""Code actions whose edits cost as much as the file is long."""

from collections.abc import Awaitable, Callable, Iterable

from lsprotocol import types
from pygls.exceptions import JsonRpcContentModified

from warplens.lsp.document import Document
from warplens.lsp.slices import collect

# Editors ask for actions whenever the cursor moves. Below this size the edits are cheap enough to send along.
_DEFERRED_FROM_CHARACTERS = 20_000

_Steps = Iterable[types.TextEdit | None]
Edits = Callable[[], _Steps | Awaitable[_Steps]]


async def _work_out(edits: Edits) -> list[types.TextEdit]:
    steps = edits()
    return await collect(await steps if isinstance(steps, Awaitable) else steps)


def is_wanted(kind: str, context: types.CodeActionContext) -> bool:
    return context.only is None or any(
        f"{_text(kind)}.".startswith(f"{only}.") for only in map(_text, context.only)
    )


def _text(kind: types.CodeActionKind | str) -> str:
    return kind.value if isinstance(kind, types.CodeActionKind) else kind


def _deferred(document: Document) -> dict[str, Edits]:
    return {}


def _is_long(document: Document) -> bool:
    return len(document.lines) > 1000 or len(document.text) > _DEFERRED_FROM_CHARACTERS


async def offer(
    document: Document,
    context: types.CodeActionContext,
    title: str,
    kind: str,
    edits: Edits,
    *,
    can_defer: bool,
) -> list[types.CodeAction]:
    """The action, unless it is not asked for or would change nothing."""
    kind = _text(kind)
    if not is_wanted(kind, context):
        return []
    if context.only is None and _is_long(document) and not can_defer:
        if context.trigger_kind == types.CodeActionTriggerKind.Automatic:
            return []
    elif context.only is None and _is_long(document):
        document.cached(_deferred)[title] = edits
        return [types.CodeAction(title, kind, data={"uri": document.uri, "version": document.version})]
    changes = await _work_out(edits)
    return [types.CodeAction(title, kind, edit=document.workspace_edit(changes))] if changes else []


async def resolve(document: Document, action: types.CodeAction) -> types.CodeAction:
    edits = document.cached(_deferred).get(action.title)
    if edits is None or action.data != {"uri": document.uri, "version": document.version}:
        raise JsonRpcContentModified("The file changed after this action was offered.")
    action.edit = document.workspace_edit(await _work_out(edits))
    return action
