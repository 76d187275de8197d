import base64

import numpy as np
import pytest

from tests.debug.launches import KERNELS, buffer, launch, line, mirror, saxpy


def values(variables):
    return {name: variable["value"] for name, variable in variables.items()}


def test_registers_have_the_type_of_their_use_and_expand_to_lanes(client):
    client.start(saxpy(n=10), [{"line": line("store"), "condition": "%r5 == 5"}])
    scope = client.scope("Registers")
    registers = client.children(scope)
    assert [
        (registers[name]["type"], registers[name]["value"]) for name in ("%r5", "%r9", "%rd5", "%p1")
    ] == [
        ("s32", "5"),
        ("f32", "13.5"),
        ("s64", "y+20"),
        ("pred", "0"),
    ]
    assert client.children(scope, format={"hex": True})["%r9"]["value"] == hex(
        np.float32(13.5).view(np.uint32)
    )
    lanes = client.children(registers["%r5"])
    assert list(values(lanes).values()) == [f"{lane}{' (inactive)' * (lane >= 10)}" for lane in range(32)]
    assert values(client.children(client.scope("Parameters"))) == {
        "n": "10",
        "a": "2.5",
        "xs": "x",
        "ys": "y",
    }
    assert values(client.children(client.scope("Thread")))["threadIdx.x"] == "5"

    changed = client.setVariable(
        variablesReference=registers["%r9"]["variablesReference"], name="lane 2", value="-0.5"
    )
    assert changed["value"] == "-0.5"
    client.setVariable(variablesReference=scope["variablesReference"], name="%r9", value="%r9 * 2")
    assert "does not fit" in client.refusal(
        "setVariable", variablesReference=scope["variablesReference"], name="%r5", value="5000000000"
    )
    client.move("next")
    assert client.value("y[1:6]") == "{3.5, -0.5, 8.5, 11.0, 27.0}"


def test_arrays_come_a_page_at_a_time_or_in_ranges(client):
    client.start(saxpy(count=1 << 20), stopOnEntry=True)
    x = client.children(client.scope("Buffers"))["x"]
    assert (x["type"], x["indexedVariables"]) == ("f32[1048576]", 1 << 20)
    page = client.children(x, filter="indexed", start=(1 << 20) - 2, count=100)
    assert values(page) == {"[1048574]": "1048574.0", "[1048575]": "1048575.0"}
    assert client.value(page["[1048574]"]["evaluateName"]) == "1048574.0"
    assert client.children(x, filter="named") == {}
    inner = client.children(client.children(client.children(x)["[0:1000000]"])["[20000:30000]"])
    assert values(client.children(inner["[20100:20200]"]))["[20105]"] == "20105.0"
    sliced = client.evaluate(expression="x[4:6]")
    assert values(client.children(sliced)) == {"[4]": "4.0", "[5]": "5.0"}


def test_every_space_is_shown_and_each_warp_has_its_own_view(client):
    client.start(mirror(), [{"line": line("mirrored"), "condition": "threadNumber == 67"}])
    shown = {
        name: values(client.children(client.scope(name)))
        for name in ("Shared", "Local", "Constant", "Buffers")
    }
    assert shown["Shared"]["tile"].startswith("{64.0, 65.0, ")
    assert shown["Local"]["own"].startswith("{66.0, 2.5, ")
    assert (shown["Constant"], shown["Buffers"]["counter"]) == ({"weights": "{1.5, 2.5, 3.5, 4.5}"}, "71")
    assert values(client.children(client.scope("Registers")))["%r5"] == "tile+8"
    _, other = client.threads()["threads"]
    (frame,) = client.stackTrace(threadId=other["id"])["stackFrames"]
    assert client.evaluate(expression="own[0]", frameId=frame["id"], context="hover")["result"] == "96.0"
    client.next(threadId=other["id"])
    assert (client.wait()["threadId"], client.value("%r6")) == (other["id"], "31")


def test_memory_is_read_and_written(client):
    client.start(saxpy(), stopOnEntry=True)
    x = client.evaluate(expression="x")["memoryReference"]
    read = client.readMemory(memoryReference=x, offset=392, count=16)
    assert (np.frombuffer(base64.b64decode(read["data"]), "f4").tolist(), read["unreadableBytes"]) == (
        [98, 99],
        8,
    )
    data = base64.b64encode(np.float32([7, 8]).tobytes()).decode()
    assert "outside `x`" in client.refusal("writeMemory", memoryReference=x, offset=396, data=data)
    assert client.value("x[99]") == "99.0"
    assert (
        client.writeMemory(memoryReference=x, offset=396, data=data, allowPartial=True)["bytesWritten"] == 4
    )
    client.event("invalidated")
    assert client.setExpression(expression="x[98]", value="x[99] + 1")["value"] == "8.0"


def test_the_console_announces_each_stop_that_it_causes(client):
    first = client.start(saxpy(), stopOnEntry=True)["threadId"]
    assert client.console(f"b kernels.ptx:{line('fma')} 40").startswith("Breakpoint 1 at")
    for command, thread in [("focus thread 33", "33"), ("c", "39"), ("focus lane 3", "35"), ("back", "35")]:
        seen = len(client.log)
        client.console(command)
        assert client.wait()["threadId"] != first
        assert [one.get("event") or one["command"] for one in client.log[seen + 1 :]] == [
            "evaluate",
            "continued",
            "stopped",
        ]
        assert client.value("threadIdx.x") == thread
    assert (client.console("y[31]"), client.console("p/x %r4")) == ("78.5", "0x00000023")
    client.console("quit")
    client.event("terminated")


def test_the_consoles_breakpoints_and_the_editors_live_together(client):
    client.start(saxpy(), stopOnEntry=True)
    client.console("watch y[40]")
    (own,) = client.break_at(KERNELS, line("load"))
    client.setDataBreakpoints(breakpoints=[])
    client.console(f"delete {own['id']}")
    assert client.event("breakpoint") == {"event": "breakpoint", "reason": "removed", "breakpoint": own}
    assert client.move("continue")["reason"] == "data breakpoint"

    def completed(text):
        return [one["label"] for one in client.completions(text=text, column=len(text) + 1)["targets"]]

    assert set(completed("wa")) == {"warps", "watch", "warpSize"}
    assert completed("lanes %rd") == [f"%rd{number}" for number in range(1, 6)]
    assert completed("view s") == ["source"]
    first = client.completions(text="print %rd", column=10)["targets"][0]
    assert first == {"label": "%rd1", "start": 6, "length": 3}


def test_unreadable_bytes_end_where_a_buffer_starts(client):
    client.start(saxpy(), stopOnEntry=True)
    x = client.evaluate(expression="x")["memoryReference"]
    before = client.readMemory(memoryReference=x, offset=-24, count=64)
    assert (before["data"], before["unreadableBytes"]) == ("", 24)
    assert client.readMemory(memoryReference=x, offset=-24, count=8)["unreadableBytes"] == 8


@pytest.mark.parametrize("no_debug", [False, True])
def test_buffers_are_seen_and_saved_after_the_run(client, tmp_path, no_debug):
    stop = client.start(saxpy(), stopAtEnd=True, noDebug=no_debug, cwd=str(tmp_path))
    assert (stop["reason"], client.output("console").count("Finished")) == ("end", 1)
    expected = 2.5 * np.arange(100, dtype="f4") + 1
    elements = client.children(client.children(client.scope("Buffers"))["y"]).values()
    assert [float(one["value"]) for one in elements] == expected.tolist()
    assert str(tmp_path / "my results" / "y.npy") in client.console("save my results")
    assert np.array_equal(np.load(tmp_path / "my results" / "y.npy"), expected)
    assert "cannot write" in client.refusal("evaluate", expression="save my results/y.npy", context="repl")
    assert client.move("continue")["event"] == "terminated"
    assert client.output("console").count("Finished") == 1


def test_buffers_are_seen_after_a_fault_without_debugging(client):
    stop = client.start(saxpy(n=101), stopAtEnd=True, noDebug=True)
    assert stop["threadId"] in [thread["id"] for thread in client.threads()["threads"]]
    assert client.value("y[2]") == "6.0"
    client.move("continue")
    assert client.event("exited")["exitCode"] == 1


def test_a_name_hides_a_command_in_the_editor(client):
    client.start(
        launch("saxpy", 1, 2.5, buffer("s", "f32", 1, 3), buffer("c", "f32", 1, 4)), stopOnEntry=True
    )
    assert [client.console(name) for name in "nsc"] == ["1", "{3.0}", "{4.0}"]
    assert client.line == line("saxpy")
    client.console("n 2")
    assert (client.wait()["reason"], client.line) == ("step", line("saxpy") + 2)
