"""The newer generation of ROCm's CTF traces, and Exatracer's, with an event for each begin and end."""

import re

import polars as pl

from traceformats.model.columns import relabel
from traceformats.model.vocabulary import ASYNC_COPY, kinds
from traceformats.readers.collector import Collector
from traceformats.readers.ctf.model import Clock
from traceformats.readers.markers import pair_unlabelled_markers

_THREADS = ("thread_id", "lttng_thread_id", "vtid")
_IDS = {*_THREADS, "queue_id", "agent_id", "correlation_id", "gpu_id", "process_id", "vpid", "id"}
FIELDS = {
    "integer": {*_IDS, "kind", "stream", "dispatch"},
    "text": {"kernel_name", "msg"},
    "texts": {"counter_names"},
    "integers": {"counter_values"},
    "reals": {"counter_values"},
}

_EDGE = re.compile(r"(?:\w+:)?(_*(?:hip|hsa)\w*?)(?:(Begin|_begin|_entry)|End|_end|_exit)")
_NO_END, _NO_BEGIN = "{name} begins at {start}, but never ends", "{name} ends at {start}, but never began"
# By hipMemcpyKind. An operation that is no kernel has no name of its own.
_COPIES = {0: "CopyHostToHost", 1: "CopyHostToDevice", 2: "CopyDeviceToHost", 3: "CopyDeviceToDevice"}


def declared_in(event_names: set[str]) -> bool:
    return "profiler_record" in event_names or any(map(_EDGE.fullmatch, event_names))


def reduce(name: str, rows: pl.DataFrame, clock: Clock) -> tuple[str, pl.DataFrame]:
    """Gives the thousand classes of begin and end events one shape."""
    edge = _EDGE.fullmatch(name)
    if edge is None:
        return "profiler_record" if name.startswith("profiler_record") else name, rows

    def number(*choices: str) -> pl.Expr:
        present = [pl.col(choice) for choice in choices if choice in rows.columns]
        return (present[0] if present else pl.lit(None)).cast(pl.Int64, strict=False)

    function, begins = edge.groups()
    is_operation = function in ("hip_op", "hsa_op")
    columns = {"name": pl.lit(function, pl.Categorical), "correlation": number("correlation_id")}
    if is_operation:
        columns |= {"device": number("agent_id"), "queue": number("queue_id")}
    else:
        columns |= {"tid": number(*_THREADS), "pid": number("vpid")}
    if begins:
        kernel = pl.col("kernel_name") if "kernel_name" in rows.columns else pl.lit("")
        columns["kernel"] = pl.when(kernel != "").then(kernel).cast(pl.Categorical)
        columns |= {"direction": number("kind"), "stream": number("stream")}
    group = f"{'operation' if is_operation else 'call'} {'begins' if begins else 'ends'}"
    return group, rows.select("start", "file", "offset", **columns)


def add(events: dict[str, pl.DataFrame], out: Collector) -> None:
    calls = pair(events.get("call begins"), events.get("call ends"), ["name", "tid", "correlation"], out)
    if calls is not None:
        out.add("api", calls)
    key = ["name", "device", "queue", "correlation"]
    operations = pair(events.get("operation begins"), events.get("operation ends"), key, out)
    if operations is not None:
        _add_operations(operations, calls, out)
    if "roctx" in events:
        names = {"start": "time", "thread_id": "tid", "id": "range_id", "msg": "name"}
        pair_unlabelled_markers(events["roctx"].rename(names), out)
    if "profiler_record" in events:
        is_complete = pl.col("counter_names").list.len() == pl.col("counter_values").list.len()
        records = events["profiler_record"].filter(is_complete)
        names = {"kernel_name": "name", "gpu_id": "device", "process_id": "pid"}
        counts = records.rename(names | {"counter_names": "counter", "counter_values": "value"})
        out.add("counters", counts.explode("counter", "value").drop_nulls("value"))


def pair(
    begins: pl.DataFrame | None, ends: pl.DataFrame | None, key: list[str], out: Collector
) -> pl.DataFrame | None:
    """The begins, each with the `end` that has its key. The last of the key's columns is an id."""
    if begins is None or ends is None:
        out.skip_rows(pl.DataFrame(begins), "cut-short", _NO_END)
        out.skip_rows(pl.DataFrame(ends), "cut-short", _NO_BEGIN)
        return None
    # Several operations of one graph share a correlation id, and Exatracer's calls have none.
    if begins[key[-1]].n_unique() < begins.height or ends[key[-1]].n_unique() < ends.height:
        turn = pl.col("start").rank("ordinal").over(key)
        begins, ends, key = begins.with_columns(turn=turn), ends.with_columns(turn=turn), [*key, "turn"]
    pairs = begins.join(ends.select(*key, end="start"), key, "left", nulls_equal=True, maintain_order="left")
    pairs = out.without(pairs, pl.col("end").is_null(), "cut-short", _NO_END)
    if pairs.height < ends.height:
        out.skip_rows(ends.join(begins, key, "anti", nulls_equal=True), "cut-short", _NO_BEGIN)
    return pairs


def _add_operations(rows: pl.DataFrame, calls: pl.DataFrame | None, out: Collector) -> None:
    own_name = pl.coalesce("kernel", pl.when(pl.col("name") == "hsa_op").then(pl.lit(ASYNC_COPY)))
    name = own_name
    if calls is not None:
        origins = calls.filter(pl.col("correlation") > 0).unique("correlation", keep="first")
        by_function = relabel(origins["name"], _work_of)
        by_direction = pl.when(by_function == "Copy").then(relabel(origins["direction"], _COPIES.get))
        asked = pl.coalesce("kernel", by_direction)
        origins = origins.select("correlation", asked=asked, implied=by_function)
        rows = rows.join(origins, "correlation", "left", maintain_order="left")
        name = pl.coalesce("asked", own_name, "implied")
    rows = rows.with_columns(name=name.cast(pl.Categorical).fill_null("Marker"))
    out.add("gpu", rows, kind=kinds(rows["name"]))


def _work_of(function: str) -> str | None:
    return "Copy" if "Memcpy" in function else "FillBuffer" if "Memset" in function else None
