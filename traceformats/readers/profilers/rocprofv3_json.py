"""The JSON of rocprofv3: one object per process, whose records name everything by number."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
import polars as pl

from traceformats.model.columns import relabel
from traceformats.readers.collector import Collector
from traceformats.readers.containers.json_stream import Batch, CutShort, JsonStream, integers
from traceformats.readers.containers.source import Source
from traceformats.readers.markers import add_roctx_intervals

_PROCESSES = re.compile(rb'"rocprofiler-sdk-tool"\s*:')
_NAME_LISTS = ("agents", "counters", "kernel_symbols")
_SECTIONS = ("metadata", "strings", "callback_records", "buffer_records", *_NAME_LISTS)


class _Handle(msgspec.Struct, gc=False, frozen=True):
    handle: int | None = None


class _Correlation(msgspec.Struct, gc=False, frozen=True):
    internal: int | None = None


class _Dispatch(msgspec.Struct, gc=False, frozen=True):
    agent_id: _Handle = _Handle()
    queue_id: _Handle = _Handle()
    kernel_id: int | None = None
    dispatch_id: int | None = None


class _Record(msgspec.Struct, gc=False):
    kind: int = 0
    operation: int = 0
    thread_id: int | None = None
    correlation_id: _Correlation = _Correlation()
    start_timestamp: int | None = None
    end_timestamp: int | None = None
    stream_id: _Handle = _Handle()
    dispatch_info: _Dispatch = _Dispatch()
    src_agent_id: _Handle = _Handle()
    dst_agent_id: _Handle = _Handle()
    bytes: int | None = None


class _Count(msgspec.Struct, gc=False):
    counter_id: _Handle
    value: float


class _Collection(msgspec.Struct, gc=False):
    dispatch_data: _Record
    records: list[_Count] = []


class _Described(msgspec.Struct, gc=False):
    """An entry of any of the lists that give numbers their names."""

    id: _Handle = _Handle()
    name: str = ""
    logical_node_id: int | None = None
    kernel_id: int | None = None
    kernel_name: str = ""
    operations: list[str] = []
    key: int | None = None
    value: str = ""


@dataclass
class _Process:
    pid: int | None = None
    described: defaultdict[str, list[_Described]] = field(default_factory=lambda: defaultdict(list))
    records: defaultdict[str, list[pl.DataFrame]] = field(default_factory=lambda: defaultdict(list))


def read(source: Source, out: Collector) -> None:
    stream = JsonStream(source, out)
    processes: list[_Process] = []
    try:
        stream.seek(_PROCESSES)
        for _ in stream.items():
            processes.append(_Process())
            _read_process(stream, processes[-1])
    except CutShort:
        stream.report_cut()
    for process in processes:
        _add_process(process, out)


def _members(stream: JsonStream, *wanted: str) -> Iterator[str]:
    """Walks an object, and stops at the wanted keys. A wanted `_api` stands for any key that ends so."""
    for key in stream.keys():  # noqa: SIM118
        if key in wanted or ("_api" in wanted and key.endswith("_api")):
            yield key
        else:
            stream.skip()


def _read_process(stream: JsonStream, process: _Process) -> None:
    def describe(key: str) -> None:
        for batch in stream.array(_Described):
            process.described[key] += batch.records

    for section in _members(stream, *_SECTIONS):
        match section:
            case "metadata":
                for _ in _members(stream, "pid"):
                    pid = stream.value()
                    process.pid = integers([pid]).item() if isinstance(pid, int | str) else None
            case "strings":
                for key in _members(stream, "buffer_records", "marker_api"):
                    describe(key)
            case "callback_records":
                for key in _members(stream, "counter_collection"):
                    process.records[key].extend(map(_collections_frame, stream.array(_Collection)))
            case "buffer_records":
                for key in _members(stream, "kernel_dispatch", "memory_copy", "_api"):
                    for batch in stream.array(_Record):
                        process.records[key].append(_to_frame(key, batch.records, batch.places))
            case _:
                describe(section)


def _to_frame(key: str, records: list[_Record], places: pl.DataFrame) -> pl.DataFrame:
    columns: dict[str, list[Any]] = {
        "tid": [record.thread_id for record in records],
        "correlation": [record.correlation_id.internal for record in records],
        "start": [record.start_timestamp for record in records],
        "end": [record.end_timestamp for record in records],
        "stream": [record.stream_id.handle for record in records],
    }
    if key == "kernel_dispatch":
        dispatches = [record.dispatch_info for record in records]
        columns["device"] = [dispatch.agent_id.handle for dispatch in dispatches]
        columns["queue"] = [dispatch.queue_id.handle for dispatch in dispatches]
        columns["kernel"] = [dispatch.kernel_id for dispatch in dispatches]
        columns["dispatch"] = [dispatch.dispatch_id for dispatch in dispatches]
    else:
        columns["function"] = [record.kind << 32 | record.operation for record in records]
    if key == "memory_copy":
        columns["device"] = [record.dst_agent_id.handle for record in records]
        columns["source"] = [record.src_agent_id.handle for record in records]
        columns["bytes"] = [record.bytes for record in records]
    return places.with_columns(**{name: integers(values) for name, values in columns.items()})


def _collections_frame(batch: Batch[_Collection]) -> pl.DataFrame:
    """One row for each dispatch and counter: the sum of its records for each unit of hardware."""
    sums: list[defaultdict[int | None, float]] = []
    for collection in batch.records:
        sums.append(defaultdict(float))
        for count in collection.records:
            sums[-1][count.counter_id.handle] += count.value
    dispatches = _to_frame("kernel_dispatch", [each.dispatch_data for each in batch.records], batch.places)
    return dispatches[[index for index, counts in enumerate(sums) for _ in counts]].with_columns(
        counter=integers([counter for counts in sums for counter in counts]),
        value=pl.Series([value for counts in sums for value in counts.values()], dtype=pl.Float64),
    )


def _add_process(process: _Process, out: Collector) -> None:
    described = process.described
    agents = {agent.id.handle: f"Agent {agent.logical_node_id}" for agent in described["agents"]}
    kernels = {symbol.kernel_id: symbol.kernel_name for symbol in described["kernel_symbols"]}
    counters = {counter.id.handle: counter.name for counter in described["counters"]}
    messages = {message.key: message.value for message in described["marker_api"]}
    functions = {
        kind << 32 | operation: name
        for kind, names in enumerate(described["buffer_records"])
        for operation, name in enumerate(names.operations)
    }
    for key, frames in process.records.items():
        if not frames:
            continue
        rows = pl.concat(frames).with_columns(pid=pl.lit(process.pid))
        ends = [rows[end] for end in ("device", "source") if end in rows]
        rows = rows.with_columns(_named(end, agents, "Agent ") for end in ends)
        if is_kernel := "kernel" in rows:
            rows = rows.with_columns(name=_named(rows["kernel"], kernels, "kernel "))
        else:
            rows = rows.with_columns(name=relabel(rows["function"], functions.get))
        match key:
            case "kernel_dispatch" | "memory_copy":
                out.add("gpu", rows, kind=pl.lit("kernel" if is_kernel else "copy"))
            case "counter_collection":
                out.add("counters", rows, counter=_named(rows["counter"], counters, ""))
                if not process.records.get("kernel_dispatch"):
                    timed = rows.filter(pl.col("end") > 0, pl.col("dispatch").is_first_distinct())
                    out.add("gpu", timed, kind=pl.lit("kernel"))
            case "marker_api":
                message = relabel(rows["correlation"], messages.get)
                add_roctx_intervals(rows.with_columns(name=pl.coalesce(message, "name")), out)
            case _:
                out.add("api", rows.drop("stream"))


def _named(numbers: pl.Series, names: dict[int | None, str], prefix: str) -> pl.Series:
    return relabel(numbers, lambda number: names.get(number, f"{prefix}{number}"))
