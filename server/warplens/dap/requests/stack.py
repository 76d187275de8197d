"""Threads, frames and source. A thread here is a warp, seen through one of its lanes."""

from pathlib import Path

from ptxsim.debug.errors import DebugError
from ptxsim.debug.running.threads import WarpId, shown
from ptxsim.engine.state.shape import coordinates
from warplens.dap import messages
from warplens.dap.adapter import Adapter, Body, handles


def _name(adapter: Adapter, warp: WarpId | None) -> str:
    machine = adapter.session.execution.machine if warp else None
    if warp is None or machine is None:
        return "host"
    thread = coordinates(adapter.inspector.thread_in(warp).number, machine.shape.block)
    return f"{warp}, thread {shown(thread)}"


@handles("threads", while_running=True)
def threads(adapter: Adapter, arguments: messages.Nothing) -> Body:
    warps: list[WarpId | None] = [*adapter.inspector.warps()] if adapter.launched else []
    # A client needs some thread to name in `pause`, and the end of a run is the host's even after a fault.
    if not warps or adapter.inspector.stop.reason == "end":
        warps = [None]
    return {"threads": [messages.Thread(adapter.threads.add(warp), _name(adapter, warp)) for warp in warps]}


def _without_thread(adapter: Adapter, warp: WarpId | None) -> list[messages.StackFrame]:
    """The host is shown at the line that the stop is about, or else in the launch file."""
    launch, client, stop = adapter.session.debuggee.launch, adapter.client, adapter.inspector.stop
    if warp != (stop.thread and stop.thread.warp):
        return []
    if adapter.session.execution.is_live:
        frame = messages.StackFrame(adapter.frames.add((warp, 0)), "exited" if warp else "host", 0, 0)
        if stop.source:
            frame.source = client.file(Path(stop.source.file))
            frame.line, frame.column = stop.source.line + client.line_shift, 1 + client.column_shift
        return [frame]
    file = launch.path if launch and not stop.line else None
    line, column = (stop.line or 1) + client.line_shift, 1 + client.column_shift
    name, source = "exited" if warp else "host", client.source(adapter.inspector.listing, file)
    return [messages.StackFrame(adapter.frames.add((warp, 0)), name, line, column, source)]


@handles("stackTrace")
def stack_trace(adapter: Adapter, arguments: messages.StackTrace) -> Body:
    inspector, client, warp = adapter.inspector, adapter.client, adapter.threads[arguments.thread_id]
    thread, start = inspector.thread(warp and inspector.thread_in(warp)), arguments.start_frame
    if thread is None:
        shown = _without_thread(adapter, warp)
        return {"stackFrames": shown[start:], "totalFrames": len(shown)}
    frames = inspector.frames(thread)
    shown = [
        messages.StackFrame(
            adapter.frames.add((warp, depth)),
            frame.name,
            frame.line + client.line_shift,
            frame.column + client.column_shift,
            client.source(inspector.listing, frame.file),
            hex(inspector.listing.address_of(frame.activation.position)),
        )
        for depth, frame in enumerate(frames[start:][: arguments.levels or None], start)
    ]
    return {"stackFrames": shown, "totalFrames": len(frames)}


@handles("source", while_running=True)
def source(adapter: Adapter, arguments: messages.GetSource) -> Body:
    named = arguments.source or messages.Source()
    number = named.source_reference or arguments.source_reference
    for listing in adapter.inspector.listings.values():
        if listing.number == number or listing.is_ptx(named.path or ""):
            return {"content": listing.sources.text, "mimeType": "text/x-ptx"}
    name = named.path or "that source"
    raise DebugError(f"{name} is not on this machine; `view ptx` in the console shows the PTX")


@handles("exceptionInfo")
def exception_info(adapter: Adapter, arguments: messages.Motion) -> Body:
    stop = adapter.inspector.stop
    if not stop.kind:
        raise DebugError("the launch is not stopped at a fault or a finding")
    return {"exceptionId": stop.kind, "description": stop.description, "breakMode": "always"}
