import json
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.dap.client import PATIENCE, Client
from tests.debug.launches import KERNELS, line, saxpy
from tests.tools import EXAMPLES, WARPLENS, program

TESTSUPPORT = Path(__file__).with_name("testsupport")


def test_a_bad_launch_names_its_cause_and_another_may_follow(client, tmp_path):
    broken = tmp_path / "broken.ptx"
    broken.write_text(KERNELS.read_text().replace("mul.wide.s32 %rd3", "mul.wide.s32 %r3"))
    assert "nothing has been launched" in client.refusal("stackTrace", threadId=1)
    for configuration, cause in [
        ({}, "needs a `program`"),
        ({"launchFile": str(tmp_path / "absent.json")}, "absent.json"),
        (saxpy() | {"program": str(broken)}, f"broken.ptx:{line('load') - 3}"),
        (saxpy() | {"args": [1]}, "4"),
        (saxpy() | {"stopOnEntry": "yes"}, "stopOnEntry"),
        (saxpy() | {"view": "sass"}, "view"),
    ]:
        assert cause in client.refusal("launch", configuration)
    assert client.start(saxpy(), stopOnEntry=True)["reason"] == "entry"
    assert "already" in client.refusal("launch", saxpy())


def test_bad_requests_get_error_replies_and_debugging_goes_on(client):
    client.start(saxpy(), [line("fma")])
    stale = client.scope("Registers")["variablesReference"]
    client.move("next")
    for command, arguments, cause in [
        ("attach", {}, "`attach` is not"),
        ("stackTrace", {}, "threadId"),
        ("stackTrace", {"threadId": "one"}, "threadId"),
        ("stackTrace", [], "Expected `object`"),
        ("next", {"threadId": 999}, "no thread 999"),
        ("scopes", {"frameId": 999}, "no frame 999"),
        ("variables", {"variablesReference": stale}, "no variable reference"),
        ("evaluate", {"expression": "{%r1"}, "found `{`"),
        ("evaluate", {"expression": "y[100]"}, "outside `y`"),
        ("evaluate", {"expression": "contnue", "context": "repl"}, "did you mean `continue`"),
        ("readMemory", {"memoryReference": "here", "count": 4}, "not an address"),
        ("readMemory", {"memoryReference": "0x0", "count": 4}, "in no buffer"),
        ("readMemory", {"memoryReference": "0x0", "count": -4}, "count"),
        ("writeMemory", {"memoryReference": "0x0", "data": "?"}, "base64"),
        ("disassemble", {"memoryReference": "0x0", "instructionCount": 10**9}, "at most"),
        ("setBreakpoints", {"source": {}}, "no path"),
        ("source", {"sourceReference": 7}, "view ptx"),
        ("exceptionInfo", {"threadId": 1}, "not stopped at a fault"),
    ]:
        assert cause in client.refusal(command, arguments)
    assert not client.setDataBreakpoints(breakpoints=[{"dataId": "y"}])["breakpoints"][0]["verified"]
    for body in (b"{not json", b"[]", b"\xff\xfe\xfd", b"[" * 100_000):
        client.write(body)
        assert "malformed" in client.event("output")["output"]
    client.write(json.dumps({"seq": 900, "type": "request"}).encode())
    assert "command" in client.response(900)["message"]
    client.process.stdin.write(b"Content-Type: none\r\n\r\n")
    assert (client.move("continue")["reason"], client.value("%r5")) == ("breakpoint", "32")


_ODD = st.sampled_from(
    [
        0,
        1,
        2,
        -1,
        2**31,
        2**70,
        -(2**70),
        "",
        "y",
        "%r5",
        "0x11800000000",
        "1e999",
        "\ud800",
        "a\0b",
        None,
        True,
    ]
)
_REQUESTS = {
    "stackTrace": "threadId startFrame levels",
    "variables": "variablesReference start count",
    "evaluate": "expression frameId",
    "setExpression": "expression value",
    "setVariable": "variablesReference name value",
    "completions": "text column line",
    "dataBreakpointInfo": "name bytes asAddress",
    "readMemory": "memoryReference offset count",
    "disassemble": "memoryReference offset instructionOffset instructionCount",
}
_WORDS = "break watch rwatch who delete focus list lanes frame memory disassemble set print help view hex"
_PIECES = [
    "y",
    "y[3]",
    "%r5",
    "%p1",
    "%rd4",
    "0",
    "30",
    "9" * 25,
    "=",
    "if",
    "hits",
    "log",
    "{",
    "bytes",
    "lane",
    "block",
    "*",
    "a\0:3",
    "-1",
    "nan",
]


def test_odd_arguments_and_commands_never_break_the_adapter(client):
    client.start(saxpy(), [line("fma")])
    client.scope("Registers")

    @given(
        st.sampled_from(sorted(_REQUESTS)),
        st.lists(_ODD, min_size=4, max_size=4),
        st.sampled_from(_WORDS.split()),
        st.lists(st.sampled_from(_PIECES), max_size=4),
    )
    @settings(max_examples=300, suppress_health_check=list(HealthCheck))
    def ask(command, values, word, pieces):
        # The client fails on an internal error, and on a reply that breaks the schema.
        client.response(client.send(command, dict(zip(_REQUESTS[command].split(), values, strict=False))))
        client.response(client.send("evaluate", {"expression": " ".join([word, *pieces]), "context": "repl"}))

    ask()
    assert client.evaluate(expression="x[7]")["result"] in ("7.0", "0x40e00000")


@pytest.mark.parametrize("politely", [True, False])
def test_no_process_is_left_behind(politely):
    if not hasattr(os, "killpg"):
        pytest.skip("optional: needs process groups")
    with Client() as client:
        endless = {
            "launchFile": str(EXAMPLES / "mandelbrot/mandelbrot.launch.json"),
            "grid": [60_000, 60_000],
        }
        client.start(endless, stopOnEntry=True)
        # Its mangled name starts the demangler, which is a process of its own.
        assert client.frames[0]["name"] == "mandelbrot"
        client.continue_(threadId=client.stop["threadId"])
        if politely:
            client.disconnect()
            assert client.process.wait(PATIENCE) == 0
    assert client.process.returncode == 0
    with pytest.raises(ProcessLookupError):
        os.killpg(client.process.pid, 0)


def test_microsofts_client_passes_a_full_run():
    node = program("node")
    if not (TESTSUPPORT / "node_modules").is_dir():
        pytest.skip("`npm ci` has not been run in tests/dap/testsupport")
    settings = {"command": WARPLENS, "launch": saxpy(), "fma": line("fma"), "store": line("store")}
    subprocess.run([node, TESTSUPPORT / "run.js", json.dumps(settings)], check=True, timeout=PATIENCE)
