"""Messages over stdio."""

import asyncio
import contextlib
import os
import sys
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import cast

from pygls import io_
from pygls.protocol import JsonRPCProtocol

from warplens.lsp.server import Server

_CLOSED = object()


def _read_messages(deliver: Callable[[object], object]) -> None:
    """pygls's framing. Each message is delivered as plain JSON, or as the error that parsing it raised."""
    receiver = cast(JsonRPCProtocol, SimpleNamespace(structure_message=None, handle_message=deliver))
    # Not `sys.stdin`, whose lock the interpreter wants at exit while this thread still holds it.
    with os.fdopen(sys.stdin.fileno(), "rb", closefd=False) as stdin, contextlib.suppress(RuntimeError):
        io_.run(threading.Event(), stdin, receiver, error_handler=lambda error, _: deliver(error))
        deliver(_CLOSED)  # Raises if the loop has ended already.


async def _serve(server: Server) -> None:
    # pygls's own loop crosses threads for every header line, and would wait for a slice of work each time.
    loop = asyncio.get_running_loop()
    inbox: asyncio.Queue[object] = asyncio.Queue()

    def deliver(message: object) -> None:
        loop.call_soon_threadsafe(inbox.put_nowait, message)

    threading.Thread(target=_read_messages, args=(deliver,), daemon=True).start()
    while (message := await inbox.get()) is not _CLOSED:
        server.protocol.receive(message)
        if isinstance(message, dict) and "id" in message:
            # The request starts on the text that it was asked about, before any edit behind it.
            await asyncio.sleep(0)


def serve_stdio(server: Server) -> None:
    """Serves until the client says `exit` or goes away."""
    server.protocol.set_writer(io_.StdoutWriter(sys.stdout.buffer))
    # How long the reader thread waits for the interpreter while a check runs.
    sys.setswitchinterval(0.001)
    asyncio.run(_serve(server))
