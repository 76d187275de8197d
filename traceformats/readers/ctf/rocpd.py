"""A rocpd database as Babeltrace's plug-in exports it: each row is a `_start` and an `_end` event."""

import re

import polars as pl

from traceformats.readers.collector import Collector, with_agents
from traceformats.readers.ctf.begin_end import pair
from traceformats.readers.ctf.model import Clock
from traceformats.readers.profilers.rocprofv3_sqlite import add_regions

_AGENTS = {"agent_abs_index": "device", "dst_agent_abs_index": "device", "src_agent_abs_index": "source"}
_IDS = {"stack_id": "correlation", "queue_id": "queue", "stream_id": "stream", "dispatch_id": "dispatch"}
_COLUMNS = {**_AGENTS, **_IDS, "size": "bytes", "extdata": "message", "counter_name": "counter"}
_ROW_IDS = {"region": "region_id", "kernel_dispatch": "kernel_id", "memory_copy": "copy_id"}
FIELDS = {
    "integer": {*_AGENTS, *_IDS, *_ROW_IDS.values(), "size", "pid", "tid"},
    "text": {"name", "category", "extdata", "counter_name"},
    "real": {"value"},
}

_EDGE = re.compile(rf"\w*?({'|'.join(_ROW_IDS)})_event_(start|end)")


def declared_in(event_names: set[str]) -> bool:
    return any(map(_EDGE.fullmatch, event_names))


def reduce(name: str, rows: pl.DataFrame, clock: Clock) -> tuple[str, pl.DataFrame]:
    edge = _EDGE.fullmatch(name)
    return " ".join(edge.groups()) if edge else name, rows.rename(_COLUMNS, strict=False)


def add(events: dict[str, pl.DataFrame], out: Collector) -> None:
    for table, row_id in _ROW_IDS.items():
        rows = pair(events.get(f"{table} start"), events.get(f"{table} end"), ["pid", row_id], out)
        if rows is not None and table == "region":
            add_regions(rows, out)
        elif rows is not None:
            out.add("gpu", with_agents(rows), kind=pl.lit("copy" if table == "memory_copy" else "kernel"))
    if "counter_collection_event" in events:
        out.add("counters", with_agents(events["counter_collection_event"]))
