"""Which call put each operation on the GPU, and which call waited for it.

`call` and `operation` are row numbers in `trace.api` and `trace.gpu`.
"""

import re

import polars as pl

from traceformats.readers.tables import Trace, relabel
from traceformats.readers.vocabulary import ASYNC_COPY

_WAIT = re.compile(
    r"(?P<device>(?:hip|cuda|cu)(?:Device|Ctx|Thread)Synchronize\w*)"
    r"|(?P<stream>(?:hip|cuda|cu)StreamSynchronize\w*|clFinish)"
    r"|(?P<event>(?:hip|cuda|cu)EventSynchronize\w*|clWaitForEvents|hsa(?:_amd)?_signal(?:_group)?_wait\w*)"
    r"|(?P<copy>(?:hip|cuda|cu)Memcpy(?!\w*Async)\w*|clEnqueue(?:Read|Write|Map)\w*)"
)


def launches(trace: Trace) -> pl.DataFrame:
    """`operation`, `call`, and the `latency` from the start of the call to the start of the operation."""
    has_id = pl.col("correlation") != 0
    columns = ("correlation", "pid", "tid", "start", "name")
    operations = trace.gpu.lazy().select(columns).with_row_index("operation").filter(has_id)
    calls = trace.api.lazy().select(*columns, "domain").with_row_index("call").filter(has_id)
    if trace.api.is_empty():
        operations = operations.clear()
    key = ["correlation"]
    if not (trace.gpu["pid"].has_nulls() or trace.api["pid"].has_nulls()):
        key.append("pid")
    pairs = operations.join(calls, key, suffix="_call", coalesce=False, maintain_order="left")
    # Not every format gives an operation its process; some give the thread that launched it.
    pairs = pairs.filter(_agree("pid").fill_null(_agree("tid")).fill_null(True))
    found = pairs.select(
        "operation",
        "call",
        "pid_call",
        latency=pl.col("start") - pl.col("start_call"),
        other_api=(pl.col("domain") == "HSA") != (pl.col("name") == ASYNC_COPY),
    ).collect()
    if found["operation"].rle_id().max() != found.height - 1:
        # HIP and HSA may count their ids apart, and nested calls may share one. No process is guessed at.
        found = found.filter(pl.col("pid_call").n_unique().over("operation") == 1)
        found = found.sort("operation", "other_api", -pl.col("latency"))
        found = found.unique("operation", keep="first", maintain_order=True)
    return found.select("operation", "call", "latency")


def _agree(column: str) -> pl.Expr:
    return pl.col(column) == pl.col(f"{column}_call")


def launched_operations(trace: Trace) -> pl.DataFrame:
    """`trace.gpu` with `operation`, `call` and `issued`. A missing process or stream is the call's."""
    links = launches(trace)
    call = pl.repeat(None, trace.gpu.height, dtype=pl.UInt32, eager=True).scatter(
        links["operation"], links["call"]
    )
    return trace.gpu.with_row_index("operation").with_columns(
        call=call,
        issued=trace.api["start"].gather(call),
        pid=pl.coalesce("pid", trace.api["pid"].gather(call)),
        stream=pl.coalesce("stream", trace.api["stream"].gather(call)),
    )


def _wait_kind(name: str) -> str | None:
    found = _WAIT.fullmatch(name)
    return found and found.lastgroup


def waits(trace: Trace) -> pl.DataFrame:
    """`operation` and `call`, for each operation that was in flight when a call began to wait for it.

    Few traces say which device or stream a call waits for. It is the one whose work ended last during the
    call, among those that had finished all that was issued to them before it.
    """
    calls = trace.api.with_row_index("wait").with_columns(awaits=relabel(trace.api["name"], _wait_kind))
    calls = calls.drop_nulls("awaits").select(
        "wait", "awaits", began="start", returned="end", pid_call="pid", stream_call="stream"
    )
    operations = launched_operations(trace).select(
        "operation",
        "call",
        "end",
        "pid",
        "stream",
        issued=pl.coalesce("issued", "start"),
        device=pl.struct("pid", "device").rank("dense"),
        lane=pl.struct("pid", "device", lane=pl.coalesce("stream", "queue")).rank("dense"),
    )
    operations = operations.sort("end")
    first = operations["end"].search_sorted(calls["began"], "right")
    last = operations["end"].search_sorted(calls["returned"], "right")
    spans = (
        calls.with_columns(row=pl.int_ranges(first, last, dtype=pl.UInt32))
        .filter(first < last)
        .explode("row")
    )
    pairs = spans.hstack(operations[spans["row"]])

    awaits, own = pl.col("awaits"), (pl.col("call") == pl.col("wait")).fill_null(False)
    pairs = pairs.filter(
        _agree("pid").fill_null(True),
        (pl.col("issued") <= pl.col("began")) | own,
        (awaits != "stream") | _agree("stream").fill_null(True),
    )
    pairs = pairs.filter((awaits != "copy") | own.any().over("wait", "lane"))
    pairs = pl.concat(
        [
            _drained(pairs.filter(awaits == "device"), operations, "device"),
            _drained(pairs.filter(awaits == "stream"), operations, "lane"),
            pairs.filter(awaits.is_in(["event", "copy"])).with_columns(scope="lane"),
        ]
    )
    # Within a wait the rows are still in the order of their ends.
    pairs = pairs.filter(pl.col("scope") == pl.col("scope").last().over("wait"))
    outermost = pairs.sort("operation", "began").unique("operation", keep="first", maintain_order=True)
    return outermost.select("operation", call="wait")


def _drained(pairs: pl.DataFrame, operations: pl.DataFrame, scope: str) -> pl.DataFrame:
    """The pairs whose device or lane had nothing left to do when the wait returned."""
    backlog = operations.sort("issued").select(
        scope, "issued", busy_until=pl.col("end").cum_max().over(scope)
    )
    checked = pairs.sort("began", maintain_order=True).join_asof(
        backlog.rename({"issued": "began"}), on="began", by=scope, check_sortedness=False
    )
    return (
        checked.filter(pl.col("busy_until") <= pl.col("returned"))
        .drop("busy_until")
        .with_columns(scope=scope)
    )
