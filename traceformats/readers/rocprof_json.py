"""The `results.json` of rocprof v1."""

import re
from typing import Any, TypeVar

import msgspec
import polars as pl

from traceformats.readers.chrome_json import ChromeJson
from traceformats.readers.csv_layout import layout_of
from traceformats.readers.json_stream import Batch, categories, integers
from traceformats.readers.problems import TraceError
from traceformats.readers.source import Source
from traceformats.readers.tables import Collector, relabel
from traceformats.readers.vocabulary import kinds

T = TypeVar("T")

# `pid` is a lane.
_MARKERS, _COPIES, _HIP, _HSA, _FIRST_GPU, _FIRST_BARRIERS = 0, 1, 2, 3, 6, 518
_ISSUES_WORK = re.compile("Launch|Memcpy|Memset|Synchronize|Record|WaitEvent|Prefetch|async_copy")


class _Event(msgspec.Struct, gc=False):
    ph: str = ""
    name: str | None = None
    pid: int | None = None
    tid: int | None = None
    ts: int | None = None
    dur: int | None = None
    id: int | None = None
    args: msgspec.Raw = msgspec.Raw(b"{}")


class _Arguments(msgspec.Struct, gc=False):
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


def read(source: Source, out: Collector) -> None:
    document = ChromeJson(source, out)
    intervals, flows = [], []
    for batch in document.events(_Event):
        flows.append(_flows_frame([event for event in batch.records if event.ph in ("s", "t", "f")]))
        timed = batch.where([event.ph == "X" for event in batch.records])
        rows = _intervals_frame(timed)
        if rows["is_profiled"].any():
            _add_counters(_arguments(timed.records, dict[str, Any]), rows, out)
        intervals.append(rows)
    if any(rows.height for rows in intervals):
        _add_events(pl.concat(intervals), pl.concat(flows), out)
    elif document.is_headless:
        raise TraceError(f"{source.path}: the profiler left this file unfinished, with no events")


def _arguments(events: list[_Event], type_: type[T]) -> list[T]:
    """Decoded apart, because the keys that are counters cannot be declared."""
    text = b",".join([event.args for event in events]).decode(errors="replace")
    try:
        return msgspec.json.decode(f"[{text}]", type=list[type_], strict=False)  # type: ignore[valid-type]
    except (msgspec.DecodeError, RecursionError):
        return [type_()] if len(events) == 1 else [_arguments([event], type_)[0] for event in events]


def _places(events: list[_Event]) -> dict[str, pl.Series]:
    return {
        "lane": integers([event.pid for event in events]),
        "tid": integers([event.tid for event in events]),
        "ts": integers([event.ts for event in events]),
    }


def _flows_frame(events: list[_Event]) -> pl.DataFrame:
    is_origin = pl.Series([event.ph == "s" for event in events], dtype=pl.Boolean)
    return pl.DataFrame(
        {**_places(events), "flow": integers([event.id for event in events]), "is_origin": is_origin}
    )


def _intervals_frame(batch: Batch[_Event]) -> pl.DataFrame:
    events, arguments = batch.records, _arguments(batch.records, _Arguments)
    columns = {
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
    return pl.DataFrame(columns).hstack(batch.places)


def _add_counters(arguments: list[dict[str, Any]], rows: pl.DataFrame, out: Collector) -> None:
    """A kernel that was profiled has the columns of `results.csv` for its arguments."""
    titles = next((list(each) for each in arguments if "KernelName" in each), [])
    layout = layout_of(titles)
    for position in layout.counters if layout else ():
        values = pl.Series([str(each.get(titles[position])) for each in arguments]).cast(
            pl.Float64, strict=False
        )
        out.add(
            "counters", rows.with_columns(value=values).drop_nulls("value"), counter=pl.lit(titles[position])
        )


def _add_events(intervals: pl.DataFrame, flows: pl.DataFrame, out: Collector) -> None:
    lane = pl.col("lane")
    intervals = intervals.with_row_index("correlation", 1)
    out.skip_rows(intervals.filter(lane.is_null()), "broken-record", "the event has no pid")
    calls = intervals.filter(lane.is_in([_HIP, _HSA]))
    out.add("api", calls.drop("stream"))
    out.add("markers", intervals.filter(lane == _MARKERS), kind=pl.lit("range"))

    operations = intervals.filter((lane == _COPIES) | (lane >= _FIRST_GPU)).drop("correlation")
    place = ["lane", "tid", "ts", "turn"]
    operations = _with_turns(operations, "start").join(
        _launches(flows, calls), place, "left", maintain_order="left"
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
    place = pl.col("lane", "tid", "ts")
    ordered = rows.sort(place, order, maintain_order=True).with_row_index("turn")
    is_first = pl.any_horizontal(place.ne_missing(place.shift()))
    return ordered.with_columns(turn=pl.col("turn") - pl.when(is_first).then("turn").forward_fill())


def _launches(flows: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """There are no correlation ids. A flow joins a microsecond of a call to the start of its work."""
    issuing = calls.filter(relabel(calls["name"], lambda name: bool(_ISSUES_WORK.search(name)), pl.Boolean()))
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
    linked = targets.join(origins.select("flow", "correlation").unique("flow"), "flow")
    return linked.select("lane", "tid", "ts", "turn", "correlation")
