"""Time per kernel, API call, copy and marker range; each GPU's busy time; counters per kernel and GPU."""

from typing import Any, NotRequired, TypedDict, cast

import polars as pl

from traceformats.analyses.dependencies import launches
from traceformats.analyses.stacks import call_stacks
from traceformats.model.columns import distinct, spread
from traceformats.model.tables import IS_COPY, Trace


class Timing(TypedDict):
    name: str
    calls: int
    total_ns: int
    min_ns: int | None
    """None where only the profiler's statistics were saved, and they lack it."""
    max_ns: int | None
    mean_ns: float
    share: float
    """Of the total of its list, from 0 to 1."""
    self_ns: NotRequired[int | None]
    mean_latency_ns: NotRequired[float | None]
    bytes: NotRequired[int | None]


class GpuTime(TypedDict):
    name: str
    operations: int
    busy_ns: int
    idle_ns: int
    """Between the GPU's first operation and its last."""
    utilization: float


class CounterTotal(TypedDict):
    kernel: str
    gpu: str | None
    counter: str
    dispatches: int
    total: float
    mean: float


class Summary(TypedDict):
    format: str
    files: list[str]
    skipped: list[dict[str, Any]]
    notes: list[str]
    kernels: list[Timing]
    api: list[Timing]
    copies: list[Timing]
    markers: list[Timing]
    operators: list[Timing]
    gpus: list[GpuTime]
    counters: list[CounterTotal]


def summarize(trace: Trace) -> Summary:
    operations, totals = _operation_statistics(trace), trace.totals
    frames = call_stacks(trace).select("table", "row", "self_time")

    def own_time(table: str, rows: pl.DataFrame) -> pl.DataFrame:
        found = frames.filter(pl.col("table") == table)
        return rows.with_columns(self_time=spread(found["self_time"], found["row"], rows.height))

    def measured_or_saved(statistics: pl.DataFrame, part: str) -> list[Timing]:
        return _timings(statistics, totals.clear() if statistics.height else totals.filter(part=part))

    own = {"self_ns": _sum_if_any("self_time")}
    markers = own_time("markers", trace.markers)
    ranges = markers.filter(pl.col("kind").is_in(["range", "span"]))
    covered = ["kernels", "copies", "markers", *distinct(trace.api["domain"])]
    api_calls = _statistics(own_time("api", trace.api), **own)
    return Summary(
        format=trace.format,
        files=[str(path) for path in trace.files],
        skipped=[{**vars(problem), "file": str(problem.file)} for problem in trace.skipped],
        notes=list(trace.notes),
        kernels=measured_or_saved(operations.filter(~pl.col("is_copy")).drop("bytes"), "kernels"),
        api=_timings(api_calls, totals.filter(~pl.col("part").is_in(covered))),
        copies=measured_or_saved(operations.filter("is_copy"), "copies"),
        markers=measured_or_saved(_statistics(ranges, **own), "markers"),
        operators=measured_or_saved(_statistics(markers.filter(kind="operator"), **own), "operators"),
        gpus=gpu_time(trace),
        counters=counter_statistics(trace),
    )


def _operation_statistics(trace: Trace) -> pl.DataFrame:
    links = launches(trace)
    latency = spread(links["latency"], links["operation"], trace.gpu.height)
    operations = trace.gpu.select("name", "start", "end", "bytes", is_copy=IS_COPY, latency=latency)
    more = {"mean_latency_ns": pl.col("latency").mean(), "bytes": _sum_if_any("bytes")}
    return _statistics(operations, "is_copy", **more)


def gpu_time(trace: Trace) -> list[GpuTime]:
    """A GPU is busy while any kernel or copy runs on it; overlaps count once."""
    work = trace.gpu.select("device", "start", "end").filter(trace.gpu["kind"] != "barrier")
    devices = work["device"]
    results = []
    for device in devices.unique():
        on_device = devices.eq_missing(device)
        # Sorted apart, the nth end comes before the next start only when nothing is running.
        starts, ends = (work[time].filter(on_device).sort() for time in ("start", "end"))
        span, idle = ends[-1] - starts[0], int((starts[1:] - ends[:-1]).clip(0).sum())
        utilization = (span - idle) / span if span else 0.0
        times = {"busy_ns": span - idle, "idle_ns": idle, "utilization": utilization}
        results.append(cast(GpuTime, {"name": device or "GPU", "operations": len(starts), **times}))
    return sorted(results, key=lambda gpu: (len(gpu["name"]), gpu["name"]))


def counter_statistics(trace: Trace) -> list[CounterTotal]:
    """A dispatch may have several rows for a counter, one for each unit of hardware. They add up."""
    # Where a dispatch has neither a number nor a time, its place in the file tells it from the others.
    place = pl.col("line").cast(pl.Int64) * 2**32 + pl.col("offset").fill_null(0)
    dispatch = pl.struct("pid", id=pl.coalesce("dispatch", "start", place))
    statistics = (
        trace.counters.filter(pl.col("value").is_finite())
        .group_by(kernel="name", gpu="device", counter="counter")
        .agg(dispatches=dispatch.n_unique(), total=pl.col("value").sum())
        .with_columns(pl.col(pl.Categorical).cast(pl.String), mean=pl.col("total") / pl.col("dispatches"))
    )
    return cast("list[CounterTotal]", statistics.sort("kernel", "gpu", "counter").to_dicts())


def _sum_if_any(column: str) -> pl.Expr:
    return pl.when(pl.col(column).count() > 0).then(pl.col(column).sum())


def _statistics(events: pl.DataFrame, *keys: str, **more: pl.Expr) -> pl.DataFrame:
    duration = pl.col("duration")
    groups = events.lazy().with_columns(duration=pl.col("end") - pl.col("start")).group_by("name", *keys)
    calls = pl.len().cast(pl.Int64)
    return groups.agg(
        calls=calls, total_ns=duration.sum(), min_ns=duration.min(), max_ns=duration.max(), **more
    ).collect()


def _timings(statistics: pl.DataFrame, totals: pl.DataFrame) -> list[Timing]:
    statistics = statistics.drop("is_copy", strict=False)
    if totals.height:
        only_call = pl.when(pl.col("calls") == 1).then("total")
        saved = totals.group_by("name").agg(
            pl.col("calls").sum(),
            total_ns=pl.col("total").sum(),
            min_ns=pl.coalesce("min", only_call).min(),
            max_ns=pl.coalesce("max", only_call).max(),
        )
        statistics = pl.concat([statistics, saved], how="diagonal")
    total = pl.col("total_ns")
    timings = statistics.with_columns(
        pl.col("name").cast(pl.String),
        mean_ns=total / pl.col("calls"),
        share=(total / total.sum()).fill_nan(0),
    )
    return cast("list[Timing]", timings.sort("total_ns", "name", descending=[True, False]).to_dicts())
