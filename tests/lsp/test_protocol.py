"""Messages that no well-behaved client library would send."""

import sys

import pytest

from tests.lsp.wire import Wire, at

URI = "file:///names.log"


def test_malformed_messages_get_their_error_and_the_server_lives_on():
    with Wire() as wire:
        assert wire.ask("textDocument/hover", at(URI, 0, 0))["error"]["code"] == -32002
        wire.initialize()
        wire.open(URI, "_Z3fooi", "log")

        negative = wire.ask("textDocument/hover", at(URI, -1, 0))["error"]
        assert negative["code"] == -32602
        assert "line" in negative["message"]
        assert (
            "position" in wire.ask("textDocument/hover", {"textDocument": {"uri": URI}})["error"]["message"]
        )
        assert wire.ask("textDocument/hover")["error"]["code"] == -32602
        assert wire.ask("no/such/method", {"a": 1})["error"]["code"] == -32601
        for body, code in (
            (b"{not json", -32700),
            (b"\xff\xfe\xfd", -32700),
            (b"[1]", -32600),
            (b"[" * 100_000, -32700),
        ):
            wire.send_bytes(body)
            assert wire.reply_to(None)["error"]["code"] == code
        wire.send_bytes(b'{"jsonrpc": "2.0", "id": 900, "method": ["x"]}')
        assert "error" in wire.reply_to(900)
        wire.notify("textDocument/didChange", {"textDocument": 5})
        assert "result" in wire.ask("codeAction/resolve", {"title": "t", "data": {"uri": 5}})
        assert "didChange: a value has the wrong type" in str(wire.notifications)
        wire.edit("file:///never/opened", 1, 0, 0, 0, "x")
        wire.notify("$/cancelRequest", {"id": 12345})

        assert "foo(int)" in wire.ask("textDocument/hover", at(URI, 0, 2))["result"]["contents"]["value"]
        assert wire.ask("shutdown")["result"] is None
        assert wire.ask("textDocument/hover", at(URI, 0, 2))["error"]["code"] == -32600
        wire.notify("exit")
        assert wire.process.wait() == 0


BODY = b'{"jsonrpc": "2.0", "method": "$/nothing"}'


@pytest.mark.parametrize(
    "length", ["0", "5", "-1", "many", "", *(len(BODY) + more for more in (1, 16, 19, 21, 40)), 10**9, 10**30]
)
def test_a_wrong_length_costs_only_its_own_message(length):
    with Wire() as wire:
        wire.initialize()
        wire.process.stdin.write(f"Content-Length: {length}\r\n\r\n".encode() + BODY)
        assert wire.ask("shutdown")["result"] is None
        [complaint] = wire.notifications
        assert complaint["error"]["code"] == -32700
        assert "Content-Length" in complaint["error"]["message"]


def test_headers_in_any_case_and_order_and_a_body_of_many_lines():
    body = b'{"jsonrpc": "2.0",\r\n"id": "Content-Length: 1",\r\n\r\n"method": "shutdown"}'
    with Wire() as wire:
        wire.initialize()
        wire.process.stdin.write(b"\r\nContent-Type: x\r\ncontent-length:%d\r\n\r\n%s" % (len(body), body))
        wire.process.stdin.flush()
        assert wire.read() == {"jsonrpc": "2.0", "id": "Content-Length: 1", "result": None}


def test_a_newer_client_s_values_are_passed_over():
    capabilities = {
        "general": {"positionEncodings": ["utf-7"]},
        "workspace": {"workspaceEdit": {"failureHandling": "retry", "resourceOperations": ["copy"]}},
        "textDocument": {
            "hover": {"contentFormat": ["asciidoc", "markdown"]},
            "completion": {"completionItemKind": {"valueSet": [1, 99]}, "insertTextMode": 9},
            "documentSymbol": {"symbolKind": {"valueSet": [99]}},
        },
    }
    uri, start = "file:///k.ptx", {"line": 0, "character": 0}
    span = {"start": start, "end": start}
    theirs = {"range": span, "message": "m", "severity": 9, "tags": [9]}
    with Wire() as wire:
        assert "result" in wire.initialize(capabilities, trace="compact")
        wire.open(uri, ".version ")
        asked = wire.ask("textDocument/completion", at(uri, 0, 9) | {"context": {"triggerKind": 9}})
        assert "8.0" in [item["label"] for item in asked["result"]["items"]]
        context = {"diagnostics": [theirs], "triggerKind": 9}
        assert "result" in wire.ask(
            "textDocument/codeAction", at(uri, 0, 0) | {"range": span, "context": context}
        )


def test_bad_settings_are_named():
    with Wire() as wire:
        wire.initialize(initializationOptions={"maxDiagnostics": "many"})
        wire.open(URI, "", "log")
        assert "maxDiagnostics" in wire.read()["params"]["message"]


def test_initialize_is_answered_before_any_library_is_imported():
    script = """
import os, sys
from warplens.cli import main
main(["lsp"], standalone_mode=False)
os._exit(bool({"ptxsim", "traceformats", "numpy", "polars", "lark", "rich", "msgspec"} & sys.modules.keys()))
"""
    with Wire([sys.executable, "-c", script]) as wire:
        assert wire.initialize()["result"]["capabilities"]["hoverProvider"]
    assert wire.process.returncode == 0
