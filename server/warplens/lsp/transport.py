"""Messages over stdio. pygls's own loop crosses threads for each header line, behind a slice of work."""

import asyncio
import contextlib
import os
import sys
import threading

from pygls.io_ import StdoutWriter

from warplens.framing import read_messages
from warplens.lsp.protocol import Protocol

_CLOSED = object()


def _read(loop: asyncio.AbstractEventLoop, inbox: asyncio.Queue[object]) -> None:
    # Not `sys.stdin`, whose lock the interpreter wants at exit while this thread still holds it.
    # The RuntimeError says that the loop has ended.
    with os.fdopen(sys.stdin.fileno(), "rb", closefd=False) as stdin, contextlib.suppress(RuntimeError):
        for message in read_messages(stdin):
            loop.call_soon_threadsafe(inbox.put_nowait, message)
        loop.call_soon_threadsafe(inbox.put_nowait, _CLOSED)


async def serve_stdio(protocol: Protocol) -> None:
    """Serves until the client says `exit` or goes away."""
    protocol.set_writer(StdoutWriter(sys.stdout.buffer))
    # How long the reader thread waits for the interpreter while a check runs.
    sys.setswitchinterval(0.001)
    inbox: asyncio.Queue[object] = asyncio.Queue()
    threading.Thread(target=_read, args=(asyncio.get_running_loop(), inbox), daemon=True).start()
    while (message := await inbox.get()) is not _CLOSED:
        protocol.receive(message)
        if isinstance(message, dict) and "id" in message:
            # The request starts on the text that it was asked about, before any edit behind it.
            await asyncio.sleep(0)
