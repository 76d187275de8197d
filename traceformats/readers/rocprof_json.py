"""The `results.json` of rocprof v1."""

import re
from typing import Any

import msgspec
import polars as pl

from traceformats.readers.csv_layout import layout_of
from traceformats.readers.json_stream import Batch, CutShort, JsonStream, integers
from traceformats.readers.problems import TraceError
from traceformats.readers.source import Source
from traceformats.readers.tables import Collector
from traceformats.readers.vocabulary import kinds

_EVENTS = re.compile(rb'"traceEvents"\s*:\s*\[')
_NOTHING = re.compile(rb"(?!)")

# `pid` is a lane.
_MARKERS, _COPIES, _HIP, _HSA, _FIRST_GPU, _FIRST_BARRIERS = 0, 1, 2, 3, 6, 518
_ISSUES_WORK = r"Launch|Memcpy|Memset|Synchronize|Record|WaitEvent|Prefetch|async_copy"


class _Event(msgspec.Struct, gc=False):
    ph: str = ""
    name: str | None = None
    pid: int | None = None
    tid: int | None = None
    ts: int | None = None
    dur: int | None = None
    id: int | None = None
    args: dict[str, Any] = {}


def read(source: Source, out: Collector) -> None:
    stream = JsonStream(source, out)
    headless = source.head_text.lstrip().startswith(",")
    frames = []
    try:
        if headless or stream.seek(_EVENTS):
            for batch in stream.records(_Event):
                frames.append(_to_frame(batch))
                _add_counters(batch, frames[-1], out)
        stream.seek(_NOTHING)
        if not stream.ends_properly():
            raise CutShort
    except CutShort:
        stream.report_cut()
    if headless and not any((frame["ph"] == "X").any() for frame in frames):
        raise TraceError(f"{source.path}: the profiler left this file unfinished, with no events")
    if frames:
        _add_events(pl.concat(frames), out)


def _to_frame(batch: Batch[_Event]) -> pl.DataFrame:
    events = batch.records

    def argument(key: str, other_key: str = "") -> pl.Series:
        return integers([event.args.get(key, event.args.get(other_key)) for event in events])

    columns = {
        "ph": pl.Series([event.ph for event in events], dtype=pl.Categorical),
        "name": pl.Series([event.name for event in events], dtype=pl.Categorical),
        "lane": integers([event.pid for event in events]),
        "tid": integers([event.tid for event in events]),
        "ts": integers([event.ts for event in events]),
        "dur": integers([event.dur for event in events]),
        "flow": integers([event.id for event in events]),
        "start": argument("BeginNs"),
        "end": argument("EndNs"),
        "device": argument("dev-id", "gpu-id"),
        "queue": argument("queue-id"),
        "stream": argument("stream-id"),
        "pid": integers([e.args.get("pid" if "KernelName" in e.args else "proc-id") for e in events]),
    }
    return pl.DataFrame(columns).hstack(batch.places)


def _add_counters(batch: Batch[_Event], rows: pl.DataFrame, out: Collector) -> None:
    """A kernel that was profiled has the columns of `results.csv` for its arguments."""
    titles = next((list(event.args) for event in batch.records if "KernelName" in event.args), [])
    layout = layout_of(titles)
    for position in layout.counters if layout else ():
        values = pl.Series(
            [event.args.get(titles[position]) for event in batch.records], dtype=pl.String, strict=False
        )
        counted = rows.with_columns(value=values.cast(pl.Float64, strict=False)).drop_nulls("value")
        out.add("counters", counted, counter=pl.lit(titles[position]))


def _add_events(events: pl.DataFrame, out: Collector) -> None:
    lane = pl.col("lane")
    intervals = events.filter(pl.col("ph") == "X").with_row_index("correlation", 1)
    out.skip_rows(intervals.filter(lane.is_null()), "broken-record", "the event has no pid")
    calls = intervals.filter(lane.is_in([_HIP, _HSA]))
    out.add("api", calls.drop("stream"))
    out.add("markers", intervals.filter(lane == _MARKERS), kind=pl.lit("range"))

    operations = intervals.filter((lane == _COPIES) | (lane >= _FIRST_GPU)).drop("correlation")
    place = ["lane", "tid", "ts", "turn"]
    operations = _with_turns(operations, "start").join(
        _flows(events, calls), place, "left", maintain_order="left"
    )
    named_kind = kinds(operations["name"])
    kind = (
        pl.when(lane >= _FIRST_BARRIERS)
        .then(pl.lit("barrier"))
        .when((lane == _COPIES) & (named_kind == "kernel"))
        .then(pl.lit("copy"))
        .otherwise(named_kind.cast(pl.String))
    )
    out.add("gpu", operations, kind=kind, tid=pl.lit(None))


def _with_turns(rows: pl.DataFrame, order: str) -> pl.DataFrame:
    """Numbers the rows that share a lane and a microsecond."""
    return rows.with_columns(turn=pl.col(order).rank("ordinal").over("lane", "tid", "ts"))


def _flows(events: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """There are no correlation ids. A flow joins a microsecond of a call to the start of its work."""
    issuing = calls.filter(pl.col("name").cast(pl.String).str.contains(_ISSUES_WORK))
    # `ts` and `dur` are each rounded down, so a call may end a microsecond after their sum.
    issuing = issuing.select("lane", "tid", "correlation", first="ts", last=pl.col("ts") + pl.col("dur") + 1)
    origins = events.filter(pl.col("ph") == "s").select("flow", "lane", "tid", "ts").drop_nulls().sort("ts")
    origins = origins.join_asof(
        issuing.drop_nulls().sort("last"),
        left_on="ts",
        right_on="last",
        by=["lane", "tid"],
        strategy="forward",
        check_sortedness=False,
    ).filter(pl.col("first") <= pl.col("ts"))
    targets = _with_turns(events.filter(pl.col("ph").is_in(["t", "f"])), "flow")
    linked = targets.join(origins.select("flow", "correlation").unique("flow"), "flow")
    return linked.select("lane", "tid", "ts", "turn", "correlation")
