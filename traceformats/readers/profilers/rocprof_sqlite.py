"""The `results.db` of rocprof v1."""

import polars as pl

from traceformats.model.vocabulary import ASYNC_COPY, kinds
from traceformats.readers.collector import Collector
from traceformats.readers.containers.database import Database, open_database
from traceformats.readers.containers.source import Source
from traceformats.readers.csv.layout import layout_of

_INTERVAL = {"line": "rowid", "name": "Name", "start": "BeginNs", "end": "EndNs"}
_UNQUOTED = pl.col("name").str.replace(r'(?s)^"(.*)"$', "$1")


def read(source: Source, out: Collector) -> None:
    with open_database(source) as database:

        def select(table: str, **wanted: str) -> pl.DataFrame:
            # `pid` is a lane of the viewer, except in the versions that have `__section` for that.
            process = "pid" if "__section" in database.columns(table) else "proc-id"
            return database.select(table, out, **_INTERVAL, pid=process, correlation="Index", **wanted)

        for table in ("HIP", "HSA"):
            out.add("api", select(table, tid="tid"))
        out.add("markers", select("rocTX", tid="tid"), name=_UNQUOTED, kind=pl.lit("range"))

        on_device = {"device": "dev-id", "queue": "queue-id", "stream": "stream-id"}
        operations, copies = select("OPS", **on_device), select("COPY", **on_device)
        out.add("gpu", operations, kind=kinds(operations["name"]))
        name = pl.col("name").str.replace(rf"^{ASYNC_COPY}.*", ASYNC_COPY)
        kind = pl.when(kinds(copies["name"]) == "fill").then(pl.lit("fill")).otherwise(pl.lit("copy"))
        out.add("gpu", copies, name=name, kind=kind)
        _add_profiled_kernels(database, out, with_times=operations.is_empty())


def _add_profiled_kernels(database: Database, out: Collector, *, with_times: bool) -> None:
    """The table `KERN`, which older versions call `A`, holds the rows of `results.csv`."""
    table = "KERN" if "KERN" in database.tables else "A"
    titles = database.columns(table)
    layout = layout_of(titles)
    if layout is None:
        return
    columns = {"line": "rowid"} | {role: titles[position] for role, position in layout.columns.items()}
    if with_times and "end" in columns:
        out.add("gpu", database.select(table, out, **columns), name=_UNQUOTED, kind=pl.lit("kernel"))
    for position in layout.counters:
        values = database.select(table, out, **columns, value=titles[position])
        out.add("counters", values.drop_nulls("value"), name=_UNQUOTED, counter=pl.lit(titles[position]))
