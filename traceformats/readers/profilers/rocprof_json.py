"""The `results.json` of rocprof v1."""

import re
from typing import Any

import msgspec
import polars as pl

from traceformats.model.columns import matches, spread
from traceformats.model.problems import TraceError
from traceformats.model.vocabulary import kinds
from traceformats.readers.collector import Collector
from traceformats.readers.containers.json_stream import Batch, categories, integers
from traceformats.readers.containers.source import Source
from traceformats.readers.csv.layout import layout_of
from traceformats.readers.profilers.chrome_json import OTHER_WRITER, ChromeJson, read_again

# An event's `pid` is no process, but one of these lanes of the viewer.
_MARKERS, _COPIES, _HIP, _HSA, _FIRST_GPU, _FIRST_BARRIERS = 0, 1, 2, 3, 6, 518
_PLACE = ("ts", "lane", "tid")
_FLOW_PHASES = {"s", "t", "f"}
_ISSUES_WORK = re.compile("Launch|Memcpy|Memset|Synchronize|Record|WaitEvent|Prefetch|memory_async_copy")


class _Arguments(msgspec.Struct, gc=False, frozen=True):
    start: int | None = msgspec.field(name="BeginNs", default=None)
    end: int | None = msgspec.field(name="EndNs", default=None)
    kernel: Any = msgspec.field(name="KernelName", default=None)
    device: Any = msgspec.field(name="dev-id", default=None)
    gpu: Any = msgspec.field(name="gpu-id", default=None)
    queue: Any = msgspec.field(name="queue-id", default=None)
    stream: Any = msgspec.field(name="stream-id", default=None)
    process: Any = msgspec.field(name="proc-id", default=None)
    pid: Any = None
    """The process of a profiled kernel, but elsewhere the lane."""


class _Event(msgspec.Struct, gc=False):
    ph: str = ""
    name: str | None = None
    pid: int | None = None
    tid: int | None = None
    ts: int | None = None
    dur: int | None = None
    id: int | None = None
    args: _Arguments = _Arguments()


def read(source: Source, out: Collector) -> None:
    document = ChromeJson(source, out)
    frames = [_to_frames(batch) for batch in document.events(_Event)]
    if not any(intervals.height for intervals, _ in frames):
        if document.is_headless:
            raise TraceError(f"{source.path}: the profiler left this file unfinished, with no events")
        return
    intervals, flows = (pl.concat(parts, rechunk=True) for parts in zip(*frames, strict=True))
    frames.clear()
    if not intervals["start"].count():
        raise TraceError(f"{source.path}: {OTHER_WRITER}")
    if intervals["is_profiled"].any():
        _add_counters(source, intervals.filter("is_profiled"), out)
    _add_events(intervals, flows, out)


def _to_frames(batch: Batch[_Event]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The intervals, and the ends of flows."""
    ends = [event for event in batch.records if event.ph in _FLOW_PHASES]
    is_origin = pl.Series([event.ph == "s" for event in ends], dtype=pl.Boolean)
    flows = {**_places(ends), "flow": integers([event.id for event in ends]), "is_origin": is_origin}
    batch = batch.where([event.ph == "X" for event in batch.records])
    events = batch.records
    arguments = [event.args for event in events]
    intervals = {
        **_places(events),
        "name": categories([event.name for event in events]),
        "dur": integers([event.dur for event in events]),
        "start": integers([each.start for each in arguments]),
        "end": integers([each.end for each in arguments]),
        "is_profiled": pl.Series([each.kernel is not None for each in arguments], dtype=pl.Boolean),
        "device": integers([each.gpu if each.kernel else each.device for each in arguments]),
        "queue": integers([each.queue for each in arguments]),
        "stream": integers([each.stream for each in arguments]),
        "pid": integers([each.pid if each.kernel else each.process for each in arguments]),
    }
    return pl.DataFrame(intervals).hstack(batch.places), pl.DataFrame(flows)


def _places(events: list[_Event]) -> dict[str, pl.Series]:
    return {
        "lane": integers([event.pid for event in events]),
        "tid": integers([event.tid for event in events]),
        "ts": integers([event.ts for event in events]),
    }


def _add_counters(source: Source, kernels: pl.DataFrame, out: Collector) -> None:
    """A kernel that was profiled has the columns of `results.csv` for its arguments."""
    frames = []
    for batch in read_again(source):
        batch = batch.where(["KernelName" in (event.args or ()) for event in batch.records])
        arguments = [event.args or {} for event in batch.records]
        layout = layout_of(list(arguments[0])) if arguments else None
        if layout and not layout.counters:
            break
        for title in [layout.titles[position] for position in layout.counters] if layout else ():
            values = pl.Series([str(each.get(title)) for each in arguments]).cast(pl.Float64, strict=False)
            frames.append(batch.places.with_columns(counter=pl.lit(title), value=values))
    if frames:
        counted = pl.concat(frames).drop_nulls("value")
        out.add("counters", counted.join(kernels, ["line", "offset"], maintain_order="left"))


def _add_events(intervals: pl.DataFrame, flows: pl.DataFrame, out: Collector) -> None:
    lane = pl.col("lane")
    intervals = intervals.with_row_index("correlation", 1)
    out.skip_rows(intervals.filter(lane.is_null()), "broken-record", "the event has no pid")
    calls = intervals.filter(lane.is_in([_HIP, _HSA]))
    out.add("api", calls.drop("stream"))
    out.add("markers", intervals.filter(lane == _MARKERS), kind=pl.lit("range"))

    operations = intervals.filter((lane == _COPIES) | (lane >= _FIRST_GPU))
    turns = _with_turns(operations.select(*_PLACE, "start").with_row_index("row"), "start")
    links = turns.join(_launches(flows, calls), [*_PLACE, "turn"])
    named_kind = kinds(operations["name"])
    kind = (
        pl.when(lane >= _FIRST_BARRIERS)
        .then(pl.lit("barrier"))
        .when((lane == _COPIES) & (named_kind == "kernel"))
        .then(pl.lit("copy"))
        .otherwise(named_kind.cast(pl.String))
    )
    correlation = spread(links["correlation"], links["row"], operations.height)
    out.add("gpu", operations.drop("tid"), kind=kind, correlation=correlation)


def _with_turns(rows: pl.DataFrame, order: str) -> pl.DataFrame:
    """Numbers the rows that share a lane and a microsecond."""
    place = pl.col(_PLACE)
    ordered = rows.sort(place, order, maintain_order=True).with_row_index("turn")
    is_first = pl.any_horizontal(place.ne_missing(place.shift()))
    return ordered.with_columns(turn=pl.col("turn") - pl.when(is_first).then("turn").forward_fill())


def _launches(flows: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """There are no correlation ids. A flow joins a microsecond of a call to the start of its work."""
    issuing = calls.filter(matches(calls["name"], _ISSUES_WORK.search))
    # `ts` and `dur` are each rounded down, so a call may end a microsecond after their sum.
    issuing = issuing.select("lane", "tid", "correlation", first="ts", last=pl.col("ts") + pl.col("dur") + 1)
    origins = flows.filter("is_origin").drop_nulls().sort("ts")
    origins = origins.join_asof(
        issuing.drop_nulls().sort("last"),
        left_on="ts",
        right_on="last",
        by=["lane", "tid"],
        strategy="forward",
        check_sortedness=False,
    ).filter(pl.col("first") <= pl.col("ts"))
    targets = _with_turns(flows.filter(~pl.col("is_origin")), "flow")
    return targets.join(origins.select("flow", "correlation"), "flow")
