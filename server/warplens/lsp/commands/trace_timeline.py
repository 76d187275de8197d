"""`warplens.traceTimeline`: writes the timeline of a trace of any kind and size, and says where."""

import hashlib
from pathlib import Path
from typing import Any

import platformdirs
from lsprotocol import types

import traceformats
from warplens.lsp.commands.trace_reading import path_of, with_trace
from warplens.lsp.registry import Refusal
from warplens.lsp.server import Server

_PAGES_KEPT = 10


async def run(server: Server, trace: object, options: object = None) -> dict[str, Any]:
    # Lua cannot tell an empty table from an empty list.
    options = options or {}
    if not isinstance(options, dict):
        raise Refusal("The options must be an object, with `output` or `show`.")
    chosen = path_of(options["output"]).absolute() if "output" in options else None

    def write(read: "traceformats.Trace") -> tuple[Path, int]:
        page = chosen or _cached_page(read.files[0])
        traceformats.write_timeline(read, page)
        return page, len(read.skipped)

    page, skipped = await with_trace(server, trace, write)
    if options.get("show") and server.supports("window.show_document.support"):
        server.window_show_document(types.ShowDocumentParams(page.as_uri(), external=True))
    return {"path": str(page), "uri": page.as_uri(), "skipped": skipped}


def _cached_page(trace: Path) -> Path:
    """One page for each trace, in a folder that only the user can read and that does not grow."""
    folder = platformdirs.user_cache_path("warplens") / "timelines"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for old in sorted(folder.glob("*.html"), key=lambda page: page.stat().st_mtime)[: -_PAGES_KEPT + 1]:
        old.unlink(missing_ok=True)
    return folder / f"{hashlib.sha256(bytes(trace.absolute())).hexdigest()[:16]}.html"
