"""The database of rocmProfileData (RPD), read through its views."""

import polars as pl

from traceformats.model.problems import TraceError
from traceformats.model.vocabulary import kinds
from traceformats.readers.collector import Collector
from traceformats.readers.containers.database import open_database
from traceformats.readers.containers.source import Source
from traceformats.readers.markers import add_roctx_intervals

_INTERVAL = {"line": "id", "id": "id", "start": "start", "end": "end"}
_IS_MARKER = pl.col("name") == "UserMarker"
_IS_OWN_OVERHEAD = pl.col("name").str.contains(r"Table::|_callback$")
_CUPTI_TYPES = {"Memcpy": "Copy", "Memset": "FillBuffer"}


def read(source: Source, out: Collector) -> None:
    with open_database(source) as database:
        if not {"api", "op"} <= database.tables:
            raise TraceError(f"{source.path}: this RPD database lacks its views `api` and `op`")
        calls = database.select("api", out, **_INTERVAL, name="apiName", message="args", pid="pid", tid="tid")
        operations = database.select(
            "op", out, **_INTERVAL, name="description", category="opType", device="gpuId", queue="queueId"
        )
        links = database.select("rocpd_api_ops", out, id="op_id", correlation="api_id").unique("id")
        sizes = database.select("rocpd_copyapi", out, correlation="api_ptr_id", bytes="size")

    add_roctx_intervals(calls.filter(_IS_MARKER).with_columns(name="message"), out)
    out.add("api", calls.remove(_IS_MARKER | _IS_OWN_OVERHEAD), correlation=pl.col("id"))
    operations = operations.join(links, "id", "left", maintain_order="left")
    out.add(
        "gpu",
        operations.join(sizes.unique("correlation"), "correlation", "left", maintain_order="left"),
        name=pl.coalesce(pl.col("name").replace("", None), "category"),
        kind=kinds(operations["category"].replace(_CUPTI_TYPES)),
        # The size is the call's, and one call may copy in several operations.
        bytes=pl.when(pl.col("correlation").is_first_distinct()).then("bytes"),
    )
