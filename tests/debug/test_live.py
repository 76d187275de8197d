"""Launches that come one by one from a program, which loads its second module halfway."""

import queue
import threading

import numpy as np
import pytest

from ptxsim.debug.errors import DebugError
from ptxsim.debug.session import Debuggee, debugging_mode
from ptxsim.engine.observers.checks.observer import Checks
from ptxsim.engine.state.device import Device
from ptxsim.engine.state.memory import HostWrite
from ptxsim.launch.arguments.python import Arguments
from ptxsim.launch.loaded import LaunchableModule
from ptxsim.program.resolve import resolve
from tests.debug.launches import Debugger
from warplens.dap import requests  # noqa: F401
from warplens.dap.adapter import Adapter

SOURCE = "def first(y):\n    y[0] += 1\n\n\ndef second(y):\n    y[0] += 10\n"
PTX = """.version 8.0
.target sm_90
.address_size 64
.file 1 "{file}"
.visible .entry {name}(.param .u64 y) {{
    .reg .u64 %p; .reg .u32 %v;
    .loc 1 {start} 0
    ld.param.u64 %p, [y];
    .loc 1 {body} 4
    ld.global.u32 %v, [%p];
    add.u32 %v, %v, {added};
    st.global.u32 [%p], %v;
    ret;
}}
"""


class Program:
    """Launches `first`, copies 5 to y, and launches `second` and `first`."""

    def __init__(self, folder, blocks=1):
        self.file, self.blocks, self.loaded = folder / "k.py", blocks, []
        self.file.write_text(SOURCE)
        self.device, self.checks, self.buffers = Device(), [Checks()], {}
        self.debuggee = Debuggee(self.actions(), self.checks, self.buffers)

    def load(self, name, start, added):
        self.loaded.append(name)
        text = PTX.format(file=self.file.as_posix(), name=name, start=start, body=start + 1, added=added)
        module = LaunchableModule(self.device, text, resolve(text), None)
        kernel = module.prepare(name, debugging_mode(self.checks))
        arguments = Arguments([self.buffers["y"].address]).packed(None)
        return kernel.launch(self.blocks, 1, None, 0, arguments, None)

    def actions(self):
        y = self.buffers["y"] = self.device.globals.add("y", np.zeros(8, np.uint8), "u32")
        yield (first := self.load("first", 1, 1))
        yield HostWrite(y, 0, np.array([5], np.uint32).view(np.uint8), "a copy")
        yield self.load("second", 5, 10)
        yield first


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path)


@pytest.mark.parametrize(("place", "line"), [("k.py:6", 6), ("second", 5)])
def test_a_breakpoint_waits_for_its_module(program, place, line):
    debugger = Debugger(program.debuggee)
    assert debugger(f"break {place}").startswith(f"Breakpoint 1 pending at {place}")
    assert program.loaded == ["first"]
    assert [(debugger.frames, debugger("y[0]")) for _ in debugger.stops()] == [([("second", line)], "5")]
    assert debugger.said == [f"Breakpoint 1 at {place}\n"]
    assert debugger("y[0]") == "16"


def test_a_breakpoint_stays_out_of_another_modules_kernel(program):
    debugger = Debugger(program.debuggee)
    debugger("break k.py:2")
    assert [debugger.frames for _ in debugger.stops()] == [[("first", 2)]] * 2


def test_a_watchpoint_lasts_across_modules_and_sees_the_host(program):
    debugger = Debugger(program.debuggee)
    debugger("watch y[0]")
    stops = [stop.description for stop in debugger.stops()]
    assert [stop.split()[4] for stop in stops] == ["1:", "5:", "15:", "16:"]
    assert stops[1].endswith("by a copy") and stops[2].endswith("(k.py:6)")


def test_history_starts_at_each_launch(program):
    debugger = Debugger(program.debuggee)
    debugger("watch y[0] if new == 15", "continue", "delete")
    assert debugger("reverse").reason == "entry"
    assert (debugger.frames, debugger("y[0]")) == ([("second", 5)], "5")
    assert (debugger("continue").reason, debugger("y[0]")) == ("end", "16")
    with pytest.raises(DebugError, match="only the launch that is running"):
        debugger("back")


def test_findings_on_the_same_line_of_two_modules_are_two(tmp_path):
    debugger = Debugger(Program(tmp_path, blocks=2).debuggee)
    assert {debugger.frames[0] for _ in debugger.stops()} == {("first", 2), ("second", 6)}


class Wire:
    """An editor's side of an adapter in this process."""

    def __init__(self):
        self.requests, self.sent = queue.SimpleQueue(), queue.SimpleQueue()
        self.receive, self.send, self.has_message = self.requests.get, self.sent.put, False

    def ask(self, command, **arguments):
        self.requests.put({"seq": 1, "command": command, "arguments": arguments})
        return self.until(command)

    def until(self, name):
        while name not in ((message := self.sent.get(timeout=60)).get("command"), message.get("event")):
            pass
        assert message.get("success", True), message
        return message.get("body")


def test_an_editor_hears_when_a_breakpoint_binds(program, monkeypatch):
    monkeypatch.setattr(Debuggee, "of", lambda launch: program.debuggee)
    monkeypatch.setattr("gc.freeze", lambda: None)
    wire = Wire()
    threading.Thread(target=Adapter(wire).serve, daemon=True).start()
    wire.ask("launch", program="k.ptx", grid=1, block=1)
    source = {"path": str(program.file)}
    (pending,) = wire.ask("setBreakpoints", source=source, breakpoints=[{"line": 6}])["breakpoints"]
    assert (pending["verified"], pending["reason"]) == (False, "pending")
    wire.ask("configurationDone")
    bound = wire.until("breakpoint")["breakpoint"]
    assert (bound["id"], bound["verified"], bound["line"]) == (pending["id"], True, 6)
    thread = wire.until("stopped")["threadId"]
    wire.ask("evaluate", expression="view ptx", context="repl")
    shown = wire.ask("stackTrace", threadId=thread)["stackFrames"][0]["source"]
    assert ".entry second" in wire.ask("source", source=shown)["content"]
    wire.ask("continue")
    assert wire.until("exited")["exitCode"] == 0
    wire.ask("disconnect")
