"""What the commands on traces share: finding the trace, and reading it off the loop with progress."""

import asyncio
import contextlib
import threading
import uuid
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.uris import to_fs_path

import traceformats
from traceformats.readers.runs.siblings import siblings_of
from traceformats.symbols import DemanglerUnavailable
from warplens.lsp import open_trace
from warplens.lsp.registry import Refusal
from warplens.lsp.server import Server

T = TypeVar("T")


def path_of(place: object) -> Path:
    if not isinstance(place, str) or not place or "\0" in place:
        raise Refusal("Name a trace by its path or its URI.")
    return Path(to_fs_path(place) or place) if place.startswith("file:") else Path(place)


async def with_trace(server: Server, place: object, work: Callable[["traceformats.Trace"], T]) -> T:
    """Reads the trace, with the unsaved text of its open files, and runs `work` on it in a thread."""
    path = path_of(place)
    documents = open_trace.open_files(server, [path, *siblings_of(path)])
    if (untitled := server.document(str(place))) and open_trace.format_of(untitled):
        documents[path] = untitled
    unsaved = {file: document.text for file, document in documents.items()}
    loop, abandoned = asyncio.get_running_loop(), threading.Event()

    async with _progress(server, f"Reading {path.name}") as show:

        def report(file: Path, fraction: float) -> None:
            if abandoned.is_set():
                raise Refusal("The read was cancelled.")
            loop.call_soon_threadsafe(show, file.name, fraction)

        try:
            trace = await asyncio.to_thread(traceformats.read, path, unsaved=unsaved, progress=report)
            return await asyncio.to_thread(work, trace)
        except (traceformats.TraceError, DemanglerUnavailable, OSError) as error:
            raise Refusal(str(error)) from None
        finally:
            abandoned.set()


@contextlib.asynccontextmanager
async def _progress(server: Server, title: str) -> AsyncIterator[Callable[[str, float], None]]:
    token, shown = str(uuid.uuid4()), False
    if server.supports("window.work_done_progress"):
        with contextlib.suppress(JsonRpcException):
            await server.window_work_done_progress_create_async(types.WorkDoneProgressCreateParams(token))
            server.work_done_progress.begin(token, types.WorkDoneProgressBegin(title=title, percentage=0))
            shown = True

    def show(message: str, fraction: float) -> None:
        if shown:
            value = types.WorkDoneProgressReport(message=message, percentage=int(100 * fraction))
            server.work_done_progress.report(token, value)

    try:
        yield show
    finally:
        if shown:
            shown = False
            server.work_done_progress.end(token, types.WorkDoneProgressEnd())
