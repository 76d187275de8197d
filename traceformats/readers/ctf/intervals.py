"""The older generation of ROCm's CTF traces, with one event for each interval."""

import re

import polars as pl

from traceformats.model.columns import relabel
from traceformats.model.vocabulary import ASYNC_COPY, kinds
from traceformats.readers.collector import Collector
from traceformats.readers.ctf.model import Clock
from traceformats.readers.markers import Step, pair_markers, pair_unlabelled_markers

_IDS = {"cid", "pid", "tid", "correlation_id", "device_id", "queue_id", "gpu_id", "rid", "id"}
FIELDS = {
    "integer": {*_IDS, "end", "index", "dispatch", "value"},
    "real": {"value"},
    "text": {"args", "name", "kernel_name", "message"},
    "texts": {"metrics_names"},
}

# `args` is the values joined by commas, then a launch's kernel, then the correlation id.
_VALUES = r"^(?:(?:\{[^}]*\}|[0-9-][^,]*|\(nil\))?, )*"
_FUNCTIONS_BY_STREAM_ARGUMENT = {
    0: "hipStreamSynchronize",
    1: "hipGraphLaunch",
    3: "hipMemcpyDtoDAsync hipMemcpyDtoHAsync hipMemcpyHtoDAsync hipMemsetAsync",
    4: "hipMemcpyAsync hipMemcpyWithStream",
    5: "hipExtLaunchKernel hipLaunchCooperativeKernel hipLaunchKernel",
    8: "hipExtModuleLaunchKernel hipHccModuleLaunchKernel hipModuleLaunchKernel",
}
_STREAM_ARGUMENT = {name: at for at, names in _FUNCTIONS_BY_STREAM_ARGUMENT.items() for name in names.split()}


def declared_in(event_names: set[str]) -> bool:
    return bool(event_names & {"hip_api", "hsa_api", "hip_activity", "kernel_event"})


def reduce(name: str, rows: pl.DataFrame, clock: Clock) -> tuple[str, pl.DataFrame]:
    if "end" in rows.columns:
        rows = rows.with_columns(clock.nanoseconds(pl.col("end")))
    rows = _split_arguments(rows) if name == "hip_api" else rows.drop("args", strict=False)
    if name == "hip_activity":
        rows = rows.with_columns(pl.col("name").cast(pl.Categorical))
    if name in ("metric_uint64", "metric_double"):
        return "metric", rows.with_columns(pl.col("value").cast(pl.Float64))
    return name, rows


def add(events: dict[str, pl.DataFrame], out: Collector) -> None:
    calls = _named_calls(events, "hip")
    if calls is not None:
        calls = _with_streams(calls)
        out.add("api", calls)
    if (hsa_calls := _named_calls(events, "hsa")) is not None:
        out.add("api", hsa_calls)
    if "hsa_activity" in events:
        copies = events["hsa_activity"].rename({"index": "correlation"})
        out.add("gpu", copies, name=pl.lit(ASYNC_COPY), kind=pl.lit("copy"))

    has_kernels = "hip_activity" in events and _add_activities(events["hip_activity"], calls, out)
    profiled = events.get("kernel_event")
    if profiled is not None and not has_kernels:
        lane = {"device": pl.col("gpu_id"), "queue": pl.col("queue_id")}
        out.add("gpu", profiled, name=pl.col("kernel_name"), kind=pl.lit("kernel"), **lane)
    if "metric" in events:
        _add_counters(events, out)
    if "roctx" in events:
        _add_markers(events["roctx"], out)


def _named_calls(events: dict[str, pl.DataFrame], api: str) -> pl.DataFrame | None:
    """The trace itself says which function each number stands for, in a field misnamed `correlation_id`."""
    if (calls := events.get(f"{api}_api")) is None:
        return None
    table = events.get(f"{api}_function_name")
    names = {} if table is None else dict(table.select("correlation_id", "name").iter_rows())
    return calls.with_columns(name=relabel(calls["cid"], lambda cid: names.get(cid, f"{api} function {cid}")))


def _split_arguments(calls: pl.DataFrame) -> pl.DataFrame:
    """Leaves the small part of `args` that is needed, while the function may still be unknown."""
    values = calls["args"].str.extract(_VALUES, 0)
    rest = calls["args"].str.strip_prefix(values)
    kernel = rest.str.strip_chars_end("0123456789")
    return calls.drop("args").with_columns(
        values=values.str.replace_all(r"\{[^}]*\}", ""),
        correlation=rest.str.strip_prefix(kernel).cast(pl.Int64, strict=False),
        kernel=relabel(kernel.cast(pl.Categorical), lambda name: name.removesuffix(", ") or None),
    )


def _with_streams(calls: pl.DataFrame) -> pl.DataFrame:
    position = pl.lit(relabel(calls["name"], _STREAM_ARGUMENT.get, pl.Int64()))
    handle = calls.select(pl.col("values").str.split(", ").list.get(position, null_on_oob=True)).to_series()
    return calls.drop("values").with_columns(stream=relabel(handle, _handle, pl.Int64()))


def _handle(text: str) -> int | None:
    return int(text, 0) if re.fullmatch(r"0x[0-9a-f]{1,15}|0|[1-9][0-9]{0,17}", text) else None


def _add_activities(rows: pl.DataFrame, calls: pl.DataFrame | None, out: Collector) -> bool:
    """A kernel is called `KernelExecution` here; the call that launched it has its name."""
    rows = rows.with_columns(correlation=pl.col("correlation_id").cast(pl.Int64, strict=False))
    rows = rows.with_columns(kind=kinds(rows["name"]))
    is_kernel = pl.col("kind") == "kernel"
    if calls is not None:
        key = ["pid", "correlation"]
        launches = calls.select(*key, "kernel").drop_nulls()
        rows = rows.join(launches.unique(key), key, "left", maintain_order="left")
        rows = rows.with_columns(name=pl.coalesce(pl.when(is_kernel).then("kernel"), "name"))
    out.add("gpu", rows, device=pl.col("device_id"), queue=pl.col("queue_id"))
    return bool(rows.select(is_kernel.any()).item())


def _add_counters(events: dict[str, pl.DataFrame], out: Collector) -> None:
    rows, kernels = events["metric"], events.get("kernel_event")
    titles = dict(events["metric_name"].select("id", "name").iter_rows()) if "metric_name" in events else {}
    if "id" not in rows.columns:
        # ROCm 4.5 lists the counters once, and writes each dispatch's values in that order.
        rows = rows.sort("file", "offset").with_columns(id=pl.int_range(pl.len()).over("dispatch", "gpu_id"))
        if "metrics_table" in events:
            titles = dict(enumerate(events["metrics_table"]["metrics_names"][0]))
    if kernels is not None:
        key = ["dispatch", "gpu_id"]
        dispatches = kernels.select(*key, "pid", "start", name="kernel_name").unique(key)
        rows = rows.drop("start").join(dispatches, key, "left", maintain_order="left")
    counter = relabel(rows["id"], lambda number: titles.get(number, f"counter {number}"))
    out.add("counters", rows, counter=counter, device=pl.col("gpu_id"))


def _add_markers(rows: pl.DataFrame, out: Collector) -> None:
    rows = rows.rename({"start": "time", "cid": "step", "rid": "range_id", "message": "name"})
    steps = set(rows["step"].unique())
    if steps <= set(Step) and (steps & {Step.POP, Step.STOP} or not (rows["name"] == "").any()):
        pair_markers(rows.sort("time", maintain_order=True), out)
    else:
        pair_unlabelled_markers(rows, out)
