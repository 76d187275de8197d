"""Writes a trace as Chrome trace JSON, which Perfetto opens."""

import json
import os
from collections.abc import Iterator

import polars as pl

from traceformats.analyses.lanes import lanes
from traceformats.analyses.output import arrows, write_whole
from traceformats.model.columns import relabel
from traceformats.model.tables import Trace

_BATCH_ROWS = 100_000
_SEPARATOR = ",\n"
# Kineto's categories, so that tools made for PyTorch's traces read this one. Any other kind is an API.
_CATEGORIES = {
    "kernel": "kernel",
    "copy": "gpu_memcpy",
    "fill": "gpu_memset",
    "barrier": "cuda_sync",
    "range": "user_annotation",
    "span": "user_annotation",
    "mark": "user_annotation",
    "operator": "cpu_op",
}


def write_chrome_trace(trace: Trace, path: str | os.PathLike[str]) -> None:
    """Times count from `baseTimeNanoseconds`, so that a viewer's floats keep every nanosecond."""
    write_whole(trace, path, _document(trace))


def _document(trace: Trace) -> Iterator[str]:
    events = lanes(trace)
    base = events.select(pl.col("start").min()).item()
    # Viewers nest the events of a thread themselves, but elsewhere each level needs a track of its own.
    level = pl.when(pl.col("on_gpu") | (pl.col("kind") == "span")).then("level").otherwise(0)
    events = events.with_columns(
        pl.col("start", "end") - base,
        level=level,
        pid=pl.col("rank").min().over("on_gpu", "group").rank("dense"),
    ).with_columns(tid=pl.struct("rank", "level").rank("dense"))
    links = arrows(trace)
    launched = links.filter(~pl.col("is_wait"))
    correlation = pl.repeat(None, events.height, dtype=pl.UInt32, eager=True)
    for end in ("source", "target"):
        correlation.scatter(launched[end], launched["source"] + 1)

    yield f'{{"displayTimeUnit":"ns","baseTimeNanoseconds":{base},"traceEvents":[\n'
    yield ",\n".join(map(json.dumps, _track_names(events)))
    for batch in events.with_columns(correlation=correlation).iter_slices(_BATCH_ROWS):
        yield _slices(batch)
    for batch in links.with_row_index("id", 1).iter_slices(_BATCH_ROWS):
        yield from _flows(batch, events)
    for batch in _counters(trace, events, base).iter_slices(_BATCH_ROWS):
        template = '{{"ph":"C","name":{},"pid":{},"ts":{},"args":{{"value":{}}}}}'
        yield _lines(batch, pl.format(template, _quoted(batch["counter"]), "pid", _micros("start"), "value"))
    yield "\n]}\n"


def _track_names(events: pl.DataFrame) -> Iterator[dict[str, object]]:
    tracks = events.select("pid", "tid", "group", "lane").unique("tid").sort("tid")
    for pid, group in tracks.select("pid", "group").unique(maintain_order=True).iter_rows():
        yield {"ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": {"name": group}}
    for pid, tid, _, lane in tracks.iter_rows():
        yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": lane}}


def _slices(events: pl.DataFrame) -> str:
    category = relabel(events["kind"], lambda kind: _CATEGORIES.get(kind, "cuda_runtime"))
    duration = pl.format('"ph":"X","dur":{}', _micros(pl.col("end") - pl.col("start")))
    phase = pl.when(pl.col("kind") == "mark").then(pl.lit('"ph":"i","s":"t"')).otherwise(duration)
    arguments = pl.format(',"args":{{"correlation":{}}}', "correlation").fill_null("")
    template = '{{{},"cat":"{}","name":{},"pid":{},"tid":{},"ts":{}{}}}'
    name = _quoted(events["name"])
    event = pl.format(template, phase, category, name, "pid", "tid", _micros("start"), arguments)
    return _lines(events, event)


def _flows(links: pl.DataFrame, events: pl.DataFrame) -> Iterator[str]:
    """A launch joins two starts. A wait joins two ends, a nanosecond early so as to lie inside the events."""
    moment = pl.when("is_wait").then(pl.max_horizontal("start", pl.col("end") - 1)).otherwise("start")
    kind = pl.when("is_wait").then(pl.lit("wait")).otherwise(pl.lit("launch"))
    template = '{{{},"cat":"{}","name":"{}","id":{},"pid":{},"tid":{},"ts":{}}}'
    time = _micros(moment)
    for end, phase in (("source", '"ph":"s"'), ("target", '"ph":"f","bp":"e"')):
        rows = links.hstack(events.select("pid", "tid", "start", "end")[links[end]])
        yield _lines(rows, pl.format(template, pl.lit(phase), kind, kind, "id", "pid", "tid", time))


def _counters(trace: Trace, events: pl.DataFrame, base: int) -> pl.DataFrame:
    gpus = events.filter("on_gpu").select("pid", device="group").unique("device")
    counters = trace.counters.filter(pl.col("start") >= base, pl.col("value").is_finite())
    sums = counters.group_by("device", "counter", pl.col("start") - base).agg(pl.col("value").sum())
    return sums.join(gpus, "device").sort("start", pl.col("counter").cast(pl.String), "pid")


def _quoted(names: pl.Series) -> pl.Series:
    return relabel(names, json.dumps, pl.String())


def _micros(nanoseconds: pl.Expr | str) -> pl.Expr:
    value = pl.col(nanoseconds) if isinstance(nanoseconds, str) else nanoseconds
    return pl.format("{}.{}", value // 1000, (value % 1000).cast(pl.String).str.zfill(3))


def _lines(rows: pl.DataFrame, event: pl.Expr) -> str:
    return f"{_SEPARATOR}{rows.select(event.str.join(_SEPARATOR)).item()}"
