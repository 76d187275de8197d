"""Lays the events of a trace out in lanes: per thread, and per GPU and its streams or queues."""

import heapq
from typing import Literal

import polars as pl

from traceformats.analyses.dependencies import launched_operations
from traceformats.model.columns import distinct
from traceformats.model.tables import IS_COPY, Trace


def lanes(trace: Trace, by: Literal["stream", "queue"] = "stream") -> pl.DataFrame:
    """The rows of `api`, `gpu` and `markers` in that order, each with its `group`, `lane` and `level`.

    A group is a process or a GPU. Events that overlap in a lane take the first free level, which for calls
    that nest is their depth. `rank` numbers the lanes in the order in which to show them.
    """
    process = pl.format("Process {}", "pid").fill_null("Host")
    thread = pl.format("Thread {}", "tid").fill_null("Thread")
    other = "queue" if by == "stream" else "stream"
    gpu_lane = pl.coalesce(
        pl.format(f"{by.title()} {{}}", by),
        pl.format(f"{other.title()} {{}}", other),
        pl.when(IS_COPY).then(pl.lit("Copies")).otherwise(pl.lit("Kernels")),
    )
    operations = launched_operations(trace)
    if operations["pid"].drop_nulls().n_unique() > 1:
        gpu_lane = pl.coalesce(pl.format("{} of process {}", gpu_lane, "pid"), gpu_lane)

    def placed(rows: pl.DataFrame, on_gpu: bool, **text: pl.Expr) -> pl.DataFrame:
        labels = {name: value.cast(pl.String).cast(pl.Categorical) for name, value in text.items()}
        return rows.with_columns(**labels, on_gpu=on_gpu).select("name", "start", "end", *text, "on_gpu")

    kind, gpu = pl.col("kind"), pl.col("device").cast(pl.String).fill_null("GPU")
    marker_lane = pl.when(kind == "span").then(pl.lit("Ranges")).otherwise(thread)
    calls = placed(_with_process(trace.api, trace), False, group=process, lane=thread, kind=pl.col("domain"))
    markers = placed(_with_process(trace.markers, trace), False, group=process, lane=marker_lane, kind=kind)
    events = pl.concat([calls, placed(operations, True, group=gpu, lane=gpu_lane, kind=kind), markers])
    order = events.select("on_gpu", "group", "lane").unique()
    order = order.sort("on_gpu", *_naturally("group"), *_naturally("lane")).with_row_index("rank")
    events = events.join(order, ["on_gpu", "group", "lane"], maintain_order="left")
    return events.with_columns(level=_levels(events))


def _with_process(rows: pl.DataFrame, trace: Trace) -> pl.DataFrame:
    """Some formats name the process only on the GPU's side."""
    pids = distinct(pl.concat([table["pid"] for table in (trace.api, trace.gpu, trace.markers)]))
    return rows.with_columns(pl.col("pid").fill_null(pids.item())) if len(pids) == 1 else rows


def _naturally(column: str) -> list[pl.Expr]:
    """Sort keys that put 2 before 10."""
    text = pl.col(column).cast(pl.String)
    return [text.str.replace_all(r"\d+", ""), text.str.len_chars(), text]


def _levels(events: pl.DataFrame) -> pl.Series:
    # Reversed, so that of a marker and a call with the same times the marker is on top.
    ordered = events.select("rank", "start", "end").with_row_index("row").reverse()
    ordered = ordered.sort("rank", "start", "end", descending=[False, False, True], maintain_order=True)
    levels = pl.zeros(events.height, pl.UInt32, eager=True)
    for _, lane in ordered.group_by("rank"):
        if (lane["start"] < lane["end"].shift()).any():
            levels.scatter(lane["row"], _first_free_levels(lane["start"].to_list(), lane["end"].to_list()))
    return levels


def _first_free_levels(starts: list[int], ends: list[int]) -> list[int]:
    busy: list[tuple[int, int]] = []
    free: list[int] = []
    levels = []
    for start, end in zip(starts, ends, strict=True):
        while busy and busy[0][0] <= start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        level = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (end, level))
        levels.append(level)
    return levels
