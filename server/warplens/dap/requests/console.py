"""Expressions, and the commands of the debug console."""

from ptxsim.debug.console import Console
from ptxsim.debug.inspection.variables import MOST_UNPAGED, Item
from warplens.dap import messages
from warplens.dap.adapter import Adapter, Body, handles
from warplens.dap.requests.variables import described

_MOST_IN_A_WATCH = 32


def _console_at(adapter: Adapter, frame_id: int | None) -> Console:
    """The frame that is selected in the editor is the console's."""
    console, inspector = adapter.console, adapter.inspector
    warp, depth = adapter.frames[frame_id] if frame_id else (None, 0)
    thread = inspector.thread(warp and inspector.thread_in(warp))
    if thread:
        inspector.set_focus(thread.id)
    console.depth = depth if thread and depth and depth < len(inspector.frames(thread)) else 0
    return console


def _value(adapter: Adapter, arguments: messages.Evaluate, item: Item) -> Body:
    item = item.with_hex(adapter.as_hex(arguments))
    assert item.bound is not None
    most = MOST_UNPAGED if arguments.context in ("repl", "clipboard") else _MOST_IN_A_WATCH
    return {"result": item.scope.show(item.bound, most), **described(adapter, item)}


@handles("evaluate")
def evaluate(adapter: Adapter, arguments: messages.Evaluate) -> Body:
    if arguments.context != "repl":
        return _value(adapter, arguments, Item.of(adapter.scope(arguments.frame_id), arguments.expression))
    console = _console_at(adapter, arguments.frame_id)
    triggers, inspector = adapter.session.triggers, adapter.inspector
    reply = console.execute(arguments.expression)
    if reply.expression:
        return _value(adapter, arguments, Item.of(console.scope, reply.expression))
    if reply.motion:
        adapter.move(reply.motion, announce=True)
    elif reply.effect == "frames" and adapter.has_started and not adapter.has_ended:
        # Only a new stop moves an editor's focus.
        adapter.move(lambda: inspector.stop.as_step(inspector.focus), announce=True)
    elif reply.effect == "values":
        adapter.values_changed()
    elif reply.effect == "quit":
        adapter.afterwards(lambda: adapter.end(None))
    for group in adapter.breakpoints.values():
        held = [one for one in group if one.answer.verified or one.answer.reason == "pending"]
        for deleted in (one for one in held if one.number not in triggers.all):
            group.remove(deleted)
            adapter.event("breakpoint", reason="removed", breakpoint=deleted.answer)
    return {"result": reply.text, "variablesReference": 0}


@handles("completions")
def completions(adapter: Adapter, arguments: messages.Completions) -> Body:
    client, lines = adapter.client, arguments.text.split("\n")
    line = 0 if arguments.line is None else arguments.line - client.line_shift - 1
    line = min(max(line, 0), len(lines) - 1)
    text = lines[line][: max(arguments.column - client.column_shift - 1, 0)]
    start, words = _console_at(adapter, arguments.frame_id).complete(text)
    # VS Code and nvim-dap both count `start` from 0, whatever they say of columns.
    place = {"start": sum(len(earlier) + 1 for earlier in lines[:line]) + start, "length": len(text) - start}
    return {"targets": [{"label": word, **place} for word in words]}
