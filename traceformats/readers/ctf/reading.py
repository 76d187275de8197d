"""Reads a ROCm trace in CTF, in any of its three layouts."""

from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor

import polars as pl

from traceformats.model.problems import TraceError
from traceformats.readers.collector import Collector
from traceformats.readers.containers.source import Source
from traceformats.readers.ctf import begin_end, intervals, rocpd
from traceformats.readers.ctf.metadata import parse_metadata
from traceformats.readers.ctf.model import MetadataError
from traceformats.readers.ctf.streams import read_events, stream_files

_PLACE = {"@time": "start", "@file": "file", "@offset": "offset"}


def read(source: Source, out: Collector) -> None:
    """`source` is the trace's `metadata` file."""
    folder = source.path.parent
    try:
        metadata = parse_metadata(source.path.read_bytes())
        names = {event.name for stream in metadata.streams.values() for event in stream.events.values()}
        layout = next((module for module in (intervals, rocpd, begin_end) if module.declared_in(names)), None)
        if layout is None:
            tracer = metadata.environment.get("tracer_name", "an unknown tracer")
            raise TraceError(f"{folder}: this CTF trace, written by {tracer}, declares no ROCm events")
        if not stream_files(folder):
            raise TraceError(f"{folder}: it has CTF metadata, but no stream files")

        def wanted(name: str, shape: str) -> bool:
            """A field of another type is not ROCm's, though a function's argument may have the same name."""
            return name in layout.FIELDS.get(shape, ())

        # Polars releases the interpreter, so it reduces one batch while the next is decoded.
        with ThreadPoolExecutor(1) as pool:
            events = read_events(folder, metadata, out, wanted, source.progress)
            reduced = [
                pool.submit(layout.reduce, name, rows.rename(_PLACE), metadata.clock) for name, rows in events
            ]
        batches: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
        for group, rows in map(Future.result, reduced):
            batches[group].append(rows)
        layout.add({group: pl.concat(rows, how="diagonal_relaxed") for group, rows in batches.items()}, out)
    except MetadataError as error:
        raise TraceError(f"{source.path}: the CTF metadata cannot be used: {error}") from None
    except pl.exceptions.ColumnNotFoundError as error:
        cause = str(error).splitlines()[0]
        raise TraceError(f"{folder}: a field of ROCm's is missing or of another type: {cause}") from None
