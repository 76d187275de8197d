"""A client that sends any bytes: for malformed messages, and for timing with no library in the way."""

import contextlib
import itertools
import json
import re
import subprocess
import sys
from pathlib import Path

from tests.tools import WARPLENS


class Wire:
    def __init__(self, command=(*WARPLENS, "lsp")):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.notifications = []
        self._ids = itertools.count(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def send_bytes(self, body):
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def notify(self, method, params=None, **more):
        self.send_bytes(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode())

    def send(self, method, params=None):
        identifier = next(self._ids)
        self.notify(method, params, id=identifier)
        return identifier

    def read(self):
        headers = dict(line.split(b": ") for line in iter(self.process.stdout.readline, b"\r\n"))
        return json.loads(self.process.stdout.read(int(headers[b"Content-Length"])))

    def reply_to(self, identifier):
        while "method" in (message := self.read()) or message["id"] != identifier:
            self.notifications.append(message)
        return message

    def ask(self, method, params=None):
        return self.reply_to(self.send(method, params))

    def initialize(self, capabilities=None, **more):
        reply = self.ask("initialize", {"capabilities": capabilities or {}, **more})
        self.notify("initialized", {})
        return reply

    def open(self, uri, text, language="ptx"):
        self.notify(
            "textDocument/didOpen",
            {"textDocument": {"uri": uri, "languageId": language, "version": 0, "text": text}},
        )

    def edit(self, uri, version, line, start, end, text, lines=0):
        range_ = {
            "start": {"line": line, "character": start},
            "end": {"line": line + lines, "character": end},
        }
        changes = [{"range": range_, "text": text}]
        self.notify(
            "textDocument/didChange",
            {"textDocument": {"uri": uri, "version": version}, "contentChanges": changes},
        )

    def published(self, version):
        """The next diagnostics pushed for this version."""
        while True:
            message = self.notifications.pop(0) if self.notifications else self.read()
            if (
                message.get("method") == "textDocument/publishDiagnostics"
                and message["params"]["version"] == version
            ):
                return message["params"]["diagnostics"]


class BatchingWire(Wire):
    """For tests of what overtakes what, which must not depend on how soon the next message is written."""

    _SERVER = """
import asyncio
from warplens.cli import main
put = asyncio.Queue.put_nowait
asyncio.Queue.put_nowait = lambda inbox, got: [put(inbox, m) for m in (got if type(got) is list else [got])]
main(["lsp"])
"""

    def __init__(self):
        super().__init__([sys.executable, "-c", self._SERVER])

    @contextlib.contextmanager
    def together(self):
        """What is sent meanwhile reaches the server's inbox at one moment."""
        bodies = []
        self.send_bytes = bodies.append
        yield
        del self.send_bytes
        self.send_bytes(b"[%s]" % b",".join(bodies))


def resident_bytes(process, field="VmRSS"):
    """Needs Linux."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


def at(uri, line, character):
    return {"textDocument": {"uri": uri}, "position": {"line": line, "character": character}}
