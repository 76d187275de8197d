"""The protocol's framing over stdio. A thread reads, so that a pause gets through while a launch runs."""

import json
import os
import queue
import sys
import threading
from typing import Any, BinaryIO, NamedTuple

_LONGEST_MESSAGE = 256 << 20
_LONGEST_HEADER = 1 << 16


class Malformed(NamedTuple):
    reason: str


class Closed(Exception):
    """The client has gone, or has asked the adapter to."""


def _next_message(stream: BinaryIO) -> object:
    length = None
    while (line := stream.readline(_LONGEST_HEADER)).strip():
        # After a body that was longer than announced, its rest comes first.
        _, found, value = line.lower().rpartition(b"content-length:")
        if found and value.strip().isdigit() and len(value) < 20:
            length = int(value)
    if not line:
        raise Closed
    if length is None or length > _LONGEST_MESSAGE:
        return Malformed(f"a message needs a Content-Length of at most {_LONGEST_MESSAGE}")
    try:
        return json.loads(stream.read(length))
    except (ValueError, RecursionError) as error:
        return Malformed(f"a message is not valid JSON: {error}")


class Transport:
    def __init__(self) -> None:
        # From here on, whatever else is printed goes to stderr and cannot break the framing.
        self._output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        self._inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._sent = 0
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        # Not `sys.stdin`, whose lock the interpreter wants at exit while this thread still holds it.
        with os.fdopen(sys.stdin.fileno(), "rb", closefd=False) as stream:
            try:
                while True:
                    self._inbox.put(_next_message(stream))
            except (Closed, OSError):
                self._inbox.put(Closed)

    @property
    def has_message(self) -> bool:
        return not self._inbox.empty()

    def receive(self) -> object:
        """Plain JSON, or `Malformed`."""
        message = self._inbox.get()
        if message is Closed:
            raise Closed
        return message

    def send(self, message: dict[str, Any]) -> None:
        self._sent += 1
        body = json.dumps({"seq": self._sent, **message}, separators=(",", ":")).encode()
        try:
            self._output.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            self._output.flush()
        except OSError:
            raise Closed from None
