"""The `results.json` of rocprof v1."""

from typing import Any, TypeVar

import msgspec
import polars as pl

from traceformats.readers.chrome_json import ChromeJson
from traceformats.readers.csv_layout import layout_of
from traceformats.readers.json_stream import Batch, integers
from traceformats.readers.problems import TraceError
from traceformats.readers.source import Source
from traceformats.readers.tables import Collector
from traceformats.readers.vocabulary import kinds

T = TypeVar("T")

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
    args: msgspec.Raw = msgspec.Raw(b"{}")


class _Arguments(msgspec.Struct, gc=False):
    start: Any = msgspec.field(name="BeginNs", default=None)
    end: Any = msgspec.field(name="EndNs", default=None)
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
    frames = []
    for batch in document.events(_Event):
        arguments = _arguments(batch, _Arguments)
        frames.append(_to_frame(batch, arguments))
        if any(each.kernel for each in arguments):
            _add_counters(_arguments(batch, dict[str, Any]), frames[-1], out)
    if document.is_headless and not any((frame["ph"] == "X").any() for frame in frames):
        raise TraceError(f"{source.path}: the profiler left this file unfinished, with no events")
    if frames:
        _add_events(pl.concat(frames), out)


def _arguments(batch: Batch[_Event], type_: type[T]) -> list[T]:
    """Decoded apart, because the keys that are counters cannot be declared."""
    text = b",".join([event.args for event in batch.records]).decode(errors="replace")
    try:
        return msgspec.json.decode(f"[{text}]", type=list[type_])  # type: ignore[valid-type]
    except msgspec.DecodeError:
        if len(batch.records) == 1:
            return [type_()]
        return [_arguments(Batch([event], batch.places), type_)[0] for event in batch.records]


def _to_frame(batch: Batch[_Event], arguments: list[_Arguments]) -> pl.DataFrame:
    events = batch.records
    columns = {
        "ph": pl.Series([event.ph for event in events], dtype=pl.Categorical),
        "name": pl.Series([event.name for event in events], dtype=pl.Categorical),
        "lane": integers([event.pid for event in events]),
        "tid": integers([event.tid for event in events]),
        "ts": integers([event.ts for event in events]),
        "dur": integers([event.dur for event in events]),
        "flow": integers([event.id for event in events]),
        "start": integers([each.start for each in arguments]),
        "end": integers([each.end for each in arguments]),
        "device": integers([each.gpu if each.kernel else each.device for each in arguments]),
        "queue": integers([each.queue for each in arguments]),
        "stream": integers([each.stream for each in arguments]),
        "pid": integers([each.pid if each.kernel else each.process for each in arguments]),
    }
    return pl.DataFrame(columns).hstack(batch.places)


def _add_counters(arguments: list[dict[str, Any]], rows: pl.DataFrame, out: Collector) -> None:
    """A kernel that was profiled has the columns of `results.csv` for its arguments."""
    titles = next(list(each) for each in arguments if "KernelName" in each)
    layout = layout_of(titles)
    for position in layout.counters if layout else ():
        values = pl.Series([str(each.get(titles[position])) for each in arguments]).cast(
            pl.Float64, strict=False
        )
        out.add(
            "counters", rows.with_columns(value=values).drop_nulls("value"), counter=pl.lit(titles[position])
        )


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
    place = pl.col("lane", "tid", "ts")
    ordered = rows.sort(place, order, maintain_order=True).with_row_index("turn")
    is_first = pl.any_horizontal(place.ne_missing(place.shift()))
    return ordered.with_columns(turn=pl.col("turn") - pl.when(is_first).then("turn").forward_fill())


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
