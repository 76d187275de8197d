"""What the timeline and the export share: the arrows, and a safe write."""

import os
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from traceformats.analyses.dependencies import launches, waits
from traceformats.model.problems import TraceError
from traceformats.model.tables import Trace
from traceformats.writing import replacing


def arrows(trace: Trace) -> pl.DataFrame:
    """`source` and `target` as rows of `lanes(trace)`, and `is_wait`, which is false for a launch."""
    operation = pl.col("operation") + trace.api.height
    launched = launches(trace).select(source="call", target=operation, is_wait=False)
    return pl.concat([launched, waits(trace).select(source=operation, target="call", is_wait=True)])


def write_whole(trace: Trace, path: str | os.PathLike[str], pieces: Iterator[str]) -> None:
    """Leaves either the whole new file or the old one, and never replaces a file of the trace."""
    if not (trace.api.height or trace.gpu.height or trace.markers.height):
        raise TraceError(f"{trace.files[0]}: it holds statistics or counters, but no times to draw")
    target, own = Path(path), filter(Path.exists, trace.files + trace.siblings)
    if target.exists() and any(map(target.samefile, own)):
        raise TraceError(f"{target} is a file of the trace itself; choose another name")
    with replacing(target) as file:
        file.writelines(piece.encode(errors="replace") for piece in pieces)
