"""Messages that no well-behaved client library would send."""

import sys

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
