"""The JSON that PyTorch's profiler writes through Kineto."""

from typing import Any

import msgspec
import polars as pl

from traceformats.model.columns import relabel
from traceformats.model.problems import TraceError
from traceformats.model.tables import MarkerKind, OperationKind
from traceformats.readers.collector import Collector
from traceformats.readers.containers.json_stream import Batch, categories, integers
from traceformats.readers.containers.source import Source
from traceformats.readers.profilers.chrome_json import OTHER_WRITER, ChromeJson, read_again

# Categories in lower case. Files from 2021 have Runtime, Kernel, Memcpy, Memset and Operator.
_CALLS = {"cuda_runtime", "cuda_driver", "runtime"}
_OPERATIONS = {
    "kernel": "kernel",
    "gpu_memcpy": "copy",
    "memcpy": "copy",
    "gpu_memset": "fill",
    "memset": "fill",
}
_MARKERS = {"user_annotation": "range"} | dict.fromkeys(("cpu_op", "python_function", "operator"), "operator")
_SYNCS = "cuda_sync"
_COUNTERS = "cuda_profiler_range"
_WANTED = {*_CALLS, *_OPERATIONS, *_MARKERS, _SYNCS, _COUNTERS}
_WANTED |= set(map(str.title, _WANTED))


class _Arguments(msgspec.Struct, gc=False, frozen=True):
    """An operator or an annotation may use these keys for anything."""

    correlation: Any = None
    device: Any = None
    stream: Any = None
    bytes: Any = None


_NO_ARGUMENTS = _Arguments()


class _Event(msgspec.Struct, gc=False):
    ph: str = ""
    cat: str = ""
    name: str | None = None
    pid: int | str | None = None
    tid: int | str | None = None
    # Microseconds since 1970 with three decimals do not fit a float.
    ts: msgspec.Raw = msgspec.Raw(b"null")
    dur: float | None = None
    args: _Arguments | None = None


def read(source: Source, out: Collector) -> None:
    document = ChromeJson(source, out)
    frames = [_to_frame(batch) for batch in document.events(_Event)]
    if frames and not out.skipped and not any(frame.height for frame in frames):
        raise TraceError(f"{source.path}: {OTHER_WRITER}")
    if any((frame["category"] == _COUNTERS).any() for frame in frames):
        _add_counters(source, out)
    _add_events(frames, document.base_time, out)


def _add_counters(source: Source, out: Collector) -> None:
    """The events of CUPTI's range profiler have made-up times, so they are not taken for kernels."""
    for batch in read_again(source):
        values = [
            (place, event.name, event.pid, counter, value)
            for place, event in enumerate(batch.records)
            if event.cat == _COUNTERS
            for counter, value in (event.args or {}).items()
            if isinstance(value, int | float)
        ]
        if values:
            places, names, devices, counters, amounts = map(list, zip(*values, strict=True))
            rows = batch.places[places].with_columns(
                name=categories(names),
                device=integers(devices),
                counter=categories(counters),
                value=pl.Series(map(str, amounts)).cast(pl.Float64, strict=False),
            )
            out.add("counters", rows)


def _to_frame(batch: Batch[_Event]) -> pl.DataFrame:
    batch = batch.where([event.ph == "X" and event.cat in _WANTED for event in batch.records])
    events = batch.records
    arguments = [event.args or _NO_ARGUMENTS for event in events]
    # Decoding all the times at once is quicker, and fails only if one of them is not a number.
    stamps = b",".join([event.ts for event in events]).decode(errors="replace").replace('"', "").split(",")
    if len(stamps) != len(events):
        stamps = [bytes(event.ts).decode(errors="replace").strip('"') for event in events]
    microseconds = pl.Series(stamps, dtype=pl.String).cast(pl.Decimal(38, 3), strict=False)
    start = microseconds.to_physical().cast(pl.Int64, strict=False)
    duration = (pl.Series([event.dur for event in events], dtype=pl.Float64) * 1000).round()
    columns = {
        "category": categories([event.cat for event in events]),
        "name": categories([event.name for event in events]),
        "start": start,
        "end": start + duration.cast(pl.Int64, strict=False),
        "pid": integers([event.pid for event in events]),
        "tid": integers([event.tid for event in events]),
        "correlation": integers([args.correlation for args in arguments]),
        "device": integers([args.device for args in arguments]),
        "stream": integers([args.stream for args in arguments]),
        "bytes": integers([args.bytes for args in arguments]),
    }
    return pl.DataFrame(columns).hstack(batch.places)


def _add_events(frames: list[pl.DataFrame], base: int, out: Collector) -> None:
    if not frames:
        return
    events = pl.concat(frames).with_columns(pl.col("start", "end") + base)
    frames.clear()
    events = events.with_columns(relabel(events["category"], str.lower))
    category = pl.col("category")

    # A call's own `stream` is a handle; the record of the wait has the number that operations carry.
    waited = events.filter(category == _SYNCS, pl.col("stream") >= 0).select("correlation", "stream")
    calls = events.filter(category.is_in(_CALLS)).drop("stream")
    if waited.height:
        calls = calls.join(waited.unique("correlation"), "correlation", "left", maintain_order="left")
    out.add("api", calls)

    # On the device, `pid` is the GPU and `tid` the stream.
    operations = events.filter(category.is_in(list(_OPERATIONS)))
    lane = {"device": pl.coalesce("device", "pid"), "stream": pl.coalesce("stream", "tid")}
    operations = operations.with_columns(**lane).drop("pid", "tid")
    out.add("gpu", operations, kind=relabel(operations["category"], _OPERATIONS.get, OperationKind))
    markers = events.filter(category.is_in(list(_MARKERS)))
    out.add("markers", markers, kind=relabel(markers["category"], _MARKERS.get, MarkerKind))
