"""Commands that show things, and that choose what to look at."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from math import prod
from pathlib import Path

from ptxsim.debug.console.commands import Console, Reply, command, whole_number
from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.binding import address_in
from ptxsim.debug.inspection.inspector import MOST_WARPS, Frame
from ptxsim.debug.inspection.variables import MOST_UNPAGED, Item, lane_state
from ptxsim.debug.listing import INSTRUCTION_BYTES
from ptxsim.debug.running.stops import Stop
from ptxsim.debug.running.threads import Thread, ThreadId, WarpId, shown
from ptxsim.engine.native.lanes import WARP
from ptxsim.engine.running.explain import numbers
from ptxsim.engine.state.shape import coordinates
from ptxsim.engine.state.views import lanes_in
from ptxsim.launch.files.outputs import save_buffers
from ptxsim.report import Dim3, LaunchError
from ptxsim.syntax.source import split_lines

_AROUND = 5  # lines
_MOST_BYTES = 1 << 16
_POINT = r"\(?\s*(\d{1,19}(?:\s*,\s*\d{1,10}){0,2})\s*\)?"
_FOCUS = re.compile(
    rf"(?:block\s*{_POINT})?\s*(?:thread\s*{_POINT}|(?:warp\s*(\d{{1,9}}))?\s*(?:lane\s*(\d{{1,9}}))?)"
)


def _lines_of(console: Console, file: Path | None) -> list[str]:
    try:
        return (
            split_lines(file.read_text("utf-8-sig", "replace"))
            if file
            else console.inspector.listing.sources.text_of(None)
        )
    except OSError as error:
        raise DebugError(f"cannot read {file}: {error.strerror}; `view ptx` shows the PTX") from None


def _place(console: Console, frame: Frame) -> str:
    return f"{(frame.file or console.inspector.listing.path).name}:{frame.line}"


def _line(console: Console, thread: Thread) -> str:
    inspector = console.inspector
    return (
        inspector.place_of(thread.position, thread)
        if inspector.view == "source"
        else f"line {thread.position.line}"
    )


def _location(console: Console) -> str:
    inspector, machine = console.inspector, console.session.execution.machine
    if machine is None or inspector.focus is None or inspector.focused is None:
        source = inspector.stop.source
        return "On the host" + (f" at {source.brief}" if source else "" if machine else ", between launches")
    frame = console.frame
    header = f"{inspector.focus.describe(machine.shape)} in {frame.name} at {_place(console, frame)}"
    lines = _lines_of(console, frame.file) if frame.file is None or frame.file.is_file() else []
    texts = (f"\n{frame.line:>6}  {' '.join(text.split())}" for text in lines[frame.line - 1 : frame.line])
    return header + "".join(texts)


def describe_stop(console: Console, stop: Stop) -> str:
    if stop.reason == "end" and console.session.host:
        return console.session.host.outcome
    if stop.reason == "end":
        outcome = "Stopped" if console.session.execution.fault else "Finished"
        return f"{outcome} after {console.session.execution.report.instructions:,} instructions"
    heading = stop.description or ("Paused" if stop.reason == "pause" else "")
    if stop.reason == "data breakpoint":
        heading = f"Watchpoint {stop.breakpoints[0]}: {heading}"
    elif stop.reason != "exception":
        heading = heading[:1].upper() + heading[1:]
    return "\n".join(filter(None, [heading, _location(console)]))


@command("print p", "EXPRESSION")
def show(console: Console, text: str) -> Reply:
    """Show a value: %f2, y[5], y[0:8], *(f32*)%rd4, %r1 + 1."""
    scope = console.scope
    return Reply(scope.show(scope.bind(text), MOST_UNPAGED), expression=text)


@command("print/x p/x", "EXPRESSION")
def show_hex(console: Console, text: str) -> str:
    """Show a value's bits in hexadecimal."""
    scope = replace(console.scope, as_hex=True)
    return scope.show(scope.bind(text), MOST_UNPAGED)


@command("save", "FOLDER")
def save(console: Console, text: str) -> str:
    """Write each buffer, as it is now, to FOLDER/NAME.npy."""
    launch, plan = console.session.debuggee.launch, console.session.debuggee.plan
    if launch is None or plan is None:
        raise DebugError("only the buffers of a launch file can be saved")
    # An editor starts the adapter in a folder that means nothing to the user.
    start = launch.folder if console.in_editor else Path.cwd()
    try:
        saved = save_buffers(plan, start / os.path.expanduser(text))  # noqa: PTH111
    except LaunchError as error:
        raise DebugError(str(error)) from None
    return "\n".join(f"Wrote {path}" for path in saved) or "The launch has no buffers"


@command("hex", "[on|off]", "on off")
def switch_hex(console: Console, text: str) -> Reply:
    """Show all values in hexadecimal, or stop doing so."""
    if text not in ("", "on", "off"):
        raise DebugError("usage: hex [on|off]")
    console.inspector.as_hex = text == "on" if text else not console.inspector.as_hex
    return Reply(f"Hexadecimal is {'on' if console.inspector.as_hex else 'off'}", effect="values")


@command("view", "[source|ptx]", "source ptx")
def switch_view(console: Console, text: str) -> Reply:
    """Switch frames and steps between the source and the PTX."""
    inspector = console.inspector
    if text not in ("", "source", "ptx"):
        raise DebugError("usage: view [source|ptx]")
    to_source = text == "source" if text else inspector.view == "ptx"
    if to_source and not inspector.listing.files:
        raise DebugError("the PTX has no line information: compile it with `-lineinfo`")
    inspector.view, console.depth = "source" if to_source else "ptx", 0
    return Reply(_location(console), effect="frames")


@command("list l", "[LINE]")
def list_lines(console: Console, text: str) -> str:
    """Show the lines around the focused thread's, or around another."""
    frame = console.frame if console.inspector.focused or not text else None
    lines = _lines_of(console, frame.file if frame else None)
    middle = whole_number(text, "a line") if text or frame is None else frame.line
    if not 1 <= middle <= len(lines):
        raise DebugError(f"the file has lines 1 to {len(lines)}")
    return "\n".join(
        f"{'=>' if frame and line == frame.line else '':2}{line:>6}  {lines[line - 1].expandtabs(4)}".rstrip()
        for line in range(max(middle - _AROUND, 1), min(middle + _AROUND, len(lines)) + 1)
    )


@command("where bt")
def backtrace(console: Console, _: str) -> str:
    """Show the focused thread's call stack."""
    frames = console.inspector.frames(console.inspector.need_thread())
    return "\n".join(f"#{depth}  {one.name} at {_place(console, one)}" for depth, one in enumerate(frames))


@command("frame f", "NUMBER")
def choose_frame(console: Console, text: str) -> str:
    """Make expressions refer to a frame of the call stack."""
    depth = whole_number(text, "a frame's number")
    if depth >= len(console.inspector.frames(console.inspector.need_thread())):
        raise DebugError(f"the thread has no frame {depth}")
    console.depth = depth
    return _location(console)


@command("registers")
def list_registers(console: Console, _: str) -> str:
    """Show the focused thread's registers."""
    console.inspector.need_thread()
    scope = console.scope
    items = (Item.of(scope, name) for name in scope.names.registers)
    return "\n".join(f"{item.name:<10}{item.type:<8}{item.value}" for item in items)


@command("lanes", "[EXPRESSION]")
def list_lanes(console: Console, text: str) -> str:
    """Show a value in all 32 lanes of the focused warp, or where each lane is."""
    thread, scope, rows = console.inspector.need_thread(), console.scope, []
    bound = scope.bind(text) if text else None
    for lane in lanes_in(thread.warp.record.present):
        other = console.inspector.thread(thread.id._replace(lane=lane))
        try:
            value = scope.for_lane(lane).show(bound, with_number=False) if bound else ""
        except DebugError as error:
            value = f"<{error}>"
        if bound is None:
            value = f"thread {shown(thread.warp.thread_id(lane))}"
            value += f" at {_line(console, other)}" if other else ""
        mark, state = "*" if lane == thread.lane else " ", lane_state(thread.warp, lane, thread.lane)
        rows.append(f"{mark} lane {lane:>2}  {value}" + (f" ({state})" if state else ""))
    return "\n".join(rows)


@command("warps")
def list_warps(console: Console, _: str) -> str:
    """Show where each live warp is."""
    inspector, rows = console.inspector, []
    warps = inspector.warps()
    for warp in warps:
        view, lanes_at = inspector.view_of(warp), defaultdict(list)
        for lane in lanes_in(view.record.live) if view else ():
            if thread := inspector.thread(ThreadId(warp, lane)):
                lanes_at[_line(console, thread)].append(lane)
        where = "; ".join(f"{numbers('lane', lanes)} at {place}" for place, lanes in lanes_at.items())
        waits = ", waiting at the barrier" if view and view.block.sleeping >> warp.number & 1 else ""
        mark = "*" if inspector.focus and warp == inspector.focus.warp else " "
        rows.append(f"{mark} {warp}: {where or 'exited'}{waits}")
    if len(warps) >= MOST_WARPS:
        rows.append(f"  The list ends at {MOST_WARPS} warps; `focus` reaches the others")
    return "\n".join(rows) or "No warp is running"


def _point(text: str, extent: Dim3, noun: str) -> Dim3:
    """One number counts through the whole extent."""
    given = [int(number) for number in text.split(",")]
    x, y, z = coordinates(given[0], extent) if len(given) == 1 else (*given, 0)[:3]
    if any(at >= size for at, size in zip((x, y, z), extent, strict=True)):
        count = f"{prod(extent)}, as {shown(extent)}"
        raise DebugError(f"there is no {noun} {text}: there are {count}, counted from 0")
    return x, y, z


@command("focus", "[block X,Y,Z] [thread X,Y,Z | warp N lane N]", "block thread warp lane")
def focus(console: Console, text: str) -> Reply | str:
    """Choose the thread that steps and expressions are about. All count from 0."""
    inspector, machine, parts = console.inspector, console.session.execution.machine, _FOCUS.fullmatch(text)
    if machine is None or inspector.focus is None:
        raise DebugError("no thread is running here")
    if not text:
        return _location(console)
    if parts is None:
        raise DebugError(
            "write `focus block 1 thread 5`, `focus thread 3,2`, `focus warp 2` or `focus lane 7`"
        )
    (block, warp), lane = inspector.focus
    block = _point(parts[1], machine.shape.grid, "block") if parts[1] else block
    chosen = ThreadId(WarpId(block, int(parts[3] or warp)), int(parts[4] or lane))
    if parts[2]:
        chosen = ThreadId.at(block, _point(parts[2], machine.shape.block, "thread"), machine.shape)
    if chosen.lane >= WARP or chosen.number >= machine.shape.threads:
        raise DebugError(
            f"a block of {machine.shape.threads} threads has no warp {chosen.warp.number} lane {chosen.lane}"
        )
    if not parts[2] and not parts[4] and inspector.thread(chosen) is None:
        chosen = inspector.thread_in(chosen.warp)
    if inspector.view_of(chosen.warp) is None:
        raise DebugError(
            f"block {shown(block)} is not running: blocks run in order, so set a breakpoint with a "
            "condition on `blockIdx`, and `continue` or `reverse`"
        )
    if inspector.thread(chosen) is None:
        raise DebugError(f"{chosen.describe(machine.shape)} has exited")
    inspector.set_focus(chosen)
    console.depth = 0
    return Reply(_location(console), effect="frames")


def _address_and_count(text: str, default: int) -> tuple[str, int]:
    counted = re.fullmatch(r"(.*[\w\])])\s+(\d{1,9})", text)
    return (counted[1], int(counted[2])) if counted else (text, default)


@command("memory x", "ADDRESS [BYTES]")
def dump(console: Console, text: str) -> str:
    """Show memory as bytes, from an address such as y+20, &y[5] or %rd4."""
    (expression, count), scope = _address_and_count(text, 64), console.scope
    address = scope.integer(address_in(scope.bind(expression)))
    allocation, offset = scope.memory.locate(address, 1)
    content = scope.memory.read(address, min(count, allocation.size - offset, _MOST_BYTES))
    return "\n".join(
        f"{address + at:#x}  {content[at : at + 16].hex(' '):<48} {scope.memory.describe(address + at)}"
        for at in range(0, len(content), 16)
    )


@command("disassemble", "[ADDRESS [COUNT]]")
def list_instructions(console: Console, text: str) -> str:
    """List instructions with their addresses and sizes, by default around the focused thread's."""
    listing, (expression, count) = console.inspector.listing, _address_and_count(text, 2 * _AROUND + 1)
    is_running = console.inspector.focused or not text
    here = listing.address_of(console.frame.activation.position) if is_running else -1
    address, first = (console.scope.integer_of(expression), 0) if text else (here, -_AROUND)
    return "\n".join(
        f"{'=>' if at == here else '':2} {at:#010x}  "
        + (f"{INSTRUCTION_BYTES} bytes  line {position.line:<5} {code}" if position else code)
        for at, code, position in listing.disassemble(address, first, min(count, MOST_UNPAGED))
    )
