"""Finds the files that `.file` names."""

from contextlib import suppress
from itertools import islice
from pathlib import Path, PureWindowsPath

from ptxsim.editing.source_lines import SourcePlace
from warplens.lsp.document import Document
from warplens.lsp.server import Server

_LARGEST_SOURCE = 16 << 20  # bytes


def source_path(document: Document, place: SourcePlace) -> Path | None:
    """Where the compiler said, or else beside the PTX: it has often been built elsewhere."""
    written = PureWindowsPath(place.path)
    # Merely looking at `\\host\share` makes Windows log in to that host.
    candidates = [] if written.drive.startswith("\\") else [Path(place.path)]
    if document.path:
        candidates = [document.path.parent / path for path in (*candidates, Path(written.name))]
    for path in candidates:
        with suppress(OSError, ValueError):
            if path.is_absolute() and path.is_file() and 0 < path.stat().st_size <= _LARGEST_SOURCE:
                return path
    return None


def source_line(server: Server, document: Document, place: SourcePlace) -> str | None:
    path = source_path(document, place)
    if path is None or not 0 < place.line <= _LARGEST_SOURCE:
        return None
    if opened := next((one for one in server.documents.values() if one.path == path), None):
        return opened.line(place.line - 1)
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        return next(islice(file, place.line - 1, None), None)
    return None
