"""The SQLite export of Nsight Systems."""

import polars as pl

from traceformats.model.columns import lookup, relabel
from traceformats.model.vocabulary import without_cupti_version
from traceformats.readers.collector import Collector
from traceformats.readers.containers.database import Database, open_database
from traceformats.readers.containers.source import Source

_TABLE = "CUPTI_ACTIVITY_KIND_"
_INTERVAL = {"line": "rowid", "start": "start", "end": "end"}
_ON_GPU = {"device": "deviceId", "stream": "streamId", "correlation": "correlationId", "owner": "globalPid"}

_ID_RANGE = 1 << 24
_PID = pl.col("owner") // _ID_RANGE % _ID_RANGE
_TID = pl.col("owner") % _ID_RANGE
_NO_STREAM = 0xFFFFFFFF

# The values of `copyKind` from 1, named as the CSV export names them.
_DIRECTIONS = (
    "Host-to-Device,Device-to-Host,Host-to-Array,Array-to-Host,Array-to-Array,Array-to-Device,"
    "Device-to-Array,Device-to-Device,Host-to-Host,Peer-to-Peer,"
    "Unified Host-to-Device,Unified Device-to-Host,Unified Device-to-Device"
)
_COPY_NAMES = dict(enumerate(_DIRECTIONS.split(","), 1))
_MARKER_KINDS = {34: "mark", 59: "range", 60: "span"}


def read(source: Source, out: Collector) -> None:
    with open_database(source) as database:
        strings = database.select("StringIds", out, id="id", name="value").drop_nulls("id").unique("id")

        def named(rows: pl.DataFrame) -> pl.Series:
            return lookup(rows["string"], strings["id"], strings["name"]).cast(pl.Categorical)

        def operations(table: str, **wanted: str | tuple[str, ...]) -> pl.DataFrame:
            rows = database.select(_TABLE + table, out, **_INTERVAL, **_ON_GPU, **wanted)
            return rows.with_columns(pid=_PID)

        kernels = operations("KERNEL", string=("demangledName", "mangledName", "shortName"))
        out.add("gpu", kernels, name=named(kernels), kind=pl.lit("kernel"))
        copies = operations("MEMCPY", bytes="bytes", way="copyKind")
        name = relabel(copies["way"].fill_null(0), lambda way: f"[CUDA memcpy {_COPY_NAMES.get(way, way)}]")
        out.add("gpu", copies, name=name, kind=pl.lit("copy"))
        out.add("gpu", operations("MEMSET", bytes="bytes"), name=pl.lit("[CUDA memset]"), kind=pl.lit("fill"))
        graphs = operations("GRAPH_TRACE", graph="graphId")
        name = relabel(graphs["graph"].fill_null(0), "[CUDA graph {}]".format)
        out.add("gpu", graphs, name=name, kind=pl.lit("kernel"))
        if graphs.height:
            out.notes.append("CUDA graphs were timed whole; --cuda-graph-trace=node records their kernels.")

        calls = _calls(database, out)
        out.add("api", calls, name=relabel(named(calls), without_cupti_version), tid=_TID)

        markers = database.select(
            "NVTX_EVENTS", out, **_INTERVAL, type="eventType", name="text", string="textId", owner="globalTid"
        ).filter(pl.col("type").is_in(list(_MARKER_KINDS)))
        markers = markers.with_columns(
            name=pl.coalesce("name", named(markers).cast(pl.String), pl.lit("")),
            kind=pl.col("type").replace_strict(_MARKER_KINDS, return_dtype=pl.String),
        ).with_columns(end=pl.when(pl.col("kind") == "mark").then("start").otherwise("end"))
        is_open = pl.col("end").is_null()
        markers = out.without(markers, is_open, "unbalanced-marker", "the marker {name!r} never ends")
        out.add("markers", markers, pid=_PID, tid=_TID)


def _calls(database: Database, out: Collector) -> pl.DataFrame:
    ids = {"owner": "globalTid", "correlation": "correlationId", "string": "nameId", "origin": "eventClass"}
    calls = database.select(f"{_TABLE}RUNTIME", out, **_INTERVAL, **ids).with_columns(pid=_PID)
    # A call whose backtrace was taken has a second row, of a higher class.
    origin, correlation = pl.col("origin").fill_null(0), pl.col("correlation")
    if calls["origin"].n_unique() > 1:
        repeats = (origin > 1) & (origin > origin.min().over("owner", "correlation")) & (correlation > 0)
        calls = calls.filter(~repeats.fill_null(False))
    waits = database.select(f"{_TABLE}SYNCHRONIZATION", out, **_ON_GPU).remove(stream=_NO_STREAM)
    waits = waits.select("correlation", "stream", pid=_PID).unique(["pid", "correlation"])
    return calls.join(waits, ["pid", "correlation"], "left", maintain_order="left")
