"""rocpd, the database of rocprofv3, read through its views, which outlive changes to its tables."""

import polars as pl

from traceformats.model.problems import TraceError
from traceformats.readers.collector import Collector, with_agents
from traceformats.readers.containers.database import open_database
from traceformats.readers.containers.source import Source
from traceformats.readers.markers import add_roctx_intervals

# `stack_id` is what the CSV files call the correlation id; `corr_id` is the user's own.
_EVENT = {"line": "id", "name": "name", "pid": "pid", "tid": "tid", "correlation": "stack_id"}
_INTERVAL = {**_EVENT, "start": "start", "end": "end"}
_LANE = {"queue": "queue_id", "stream": "stream_id"}
_IS_MARKER = pl.col("category").fill_null("").str.contains("(?i)marker")


def _index_of(agent: str) -> tuple[str, str]:
    return f"{agent}_abs_index", f"{agent}_absolute_index"


def read(source: Source, out: Collector) -> None:
    with open_database(source) as database:
        if "kernels" not in database.tables:
            raise TraceError(f"{source.path}: this rocpd database lacks its views, such as `kernels`")
        kernels = database.select("kernels", out, **_INTERVAL, **_LANE, device=_index_of("agent"))
        out.add("gpu", with_agents(kernels), kind=pl.lit("kernel"))
        agents = {"source": _index_of("src_agent"), "device": _index_of("dst_agent")}
        copies = database.select("memory_copies", out, **_INTERVAL, **_LANE, **agents, bytes="size")
        out.add("gpu", with_agents(copies), kind=pl.lit("copy"))

        text = {"category": "category", "message": "extdata"}
        add_regions(database.select("regions", out, **_INTERVAL, **text), out)
        instants = database.select("samples", out, **_EVENT, start="timestamp", end="timestamp", **text)
        add_regions(instants.filter(_IS_MARKER), out)

        counters = database.select(
            "counters_collection" if "counters_collection" in database.tables else "kernel_pmc_events",
            out,
            line="id",
            name=("kernel_name", "name"),
            counter=("counter_name", "pmc_name"),
            value=("value", "pmc_value"),
            dispatch="dispatch_id",
            start="start",
            pid="pid",
            device=_index_of("agent"),
        )
        out.add("counters", with_agents(counters))


def add_regions(rows: pl.DataFrame, out: Collector) -> None:
    out.add("api", rows.filter(~_IS_MARKER))
    message = pl.col("message").str.json_path_match("$.message")
    add_roctx_intervals(rows.filter(_IS_MARKER).with_columns(name=pl.coalesce(message, "name")), out)
