"""Messages over stdio. A thread reads, so that a pause gets through while a launch runs."""

import json
import os
import queue
import sys
import threading
from contextlib import suppress
from typing import Any

from warplens.framing import read_messages


class Closed(Exception):
    """The client has gone, or has asked the adapter to."""


class Transport:
    def __init__(self) -> None:
        # From here on, whatever else is printed goes to stderr and cannot break the framing.
        self._output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        self._inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._sent, self._sending = 0, threading.Lock()  # a program's output comes from another thread
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        # Not `sys.stdin`, whose lock the interpreter wants at exit while this thread still holds it.
        with suppress(OSError), os.fdopen(sys.stdin.fileno(), "rb", closefd=False) as stream:
            for message in read_messages(stream):
                self._inbox.put(message)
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
        with self._sending:
            self._sent += 1
            body = json.dumps({"seq": self._sent, **message}, separators=(",", ":")).encode()
            try:
                self._output.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
                self._output.flush()
            except OSError:
                raise Closed from None
