"""Which call put each operation on the GPU, and which call waited for it.

`call` and `operation` are row numbers in `trace.api` and `trace.gpu`.
"""

import re

import polars as pl

from traceformats.model.columns import matches, relabel, spread
from traceformats.model.tables import Trace

_MAX_CALLS_WITH_ONE_ID = 64
_MAX_WAITS_AT_ONCE = 256
_BATCH_PAIRS = 500_000
_ON_DEFAULT_STREAM = re.compile(r"hipMem(?:cpy|set)(?!\w*(?:Async|WithStream))\w*")
_WAIT = re.compile(
    r"(?P<device>(?:hip|cuda|cu)(?:Device|Ctx|Thread)Synchronize\w*)"
    r"|(?P<stream>(?:hip|cuda|cu)StreamSynchronize\w*|clFinish)"
    r"|(?P<event>(?:hip|cuda|cu)EventSynchronize\w*|clWaitForEvents|hsa(?:_amd)?_signal(?:_group)?_wait\w*)"
    r"|(?P<copy>(?:hip|cuda|cu)Memcpy(?!\w*Async)\w*|clEnqueue(?:Read|Write|Map)\w*)"
)


def launches(trace: Trace) -> pl.DataFrame:
    """`operation`, `call`, and the `latency` from the start of the call to the start of the operation."""
    pairs = _same_id(trace.gpu, trace.api)

    def own(column: str) -> pl.Series:
        return trace.gpu[column].gather(pairs["operation"])

    def calls(column: str) -> pl.Series:
        return trace.api[column].gather(pairs["call"])

    # Not every format gives an operation its process; some give the thread that launched it.
    related = pl.coalesce(own("pid") == calls("pid"), own("tid") == calls("tid"), True)
    found = pairs.with_columns(latency=own("start") - calls("start"), pid=calls("pid")).filter(related)
    if (found["operation"] == found["operation"].shift()).any():
        # Of nested calls that share an id the outermost counts. No process is guessed at.
        found = found.filter(pl.col("pid").n_unique().over("operation") == 1)
        found = found.sort("operation", -pl.col("latency")).filter(pl.col("operation").is_first_distinct())
    return found.select("operation", "call", "latency")


def _same_id(operations: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """Candidates, by operation. Ids come nearly in order, so a search is several times as fast as a join."""
    key: pl.Expr = pl.when(pl.col("correlation") != 0).then("correlation")
    if not (operations["pid"].has_nulls() or calls["pid"].has_nulls()):
        key += pl.col("pid") * 2**40  # One number for both, since a search takes one column.
    called = calls.select(key=key).with_row_index("call").drop_nulls().sort("key")
    wanted = operations.select(key=key).with_row_index("operation").drop_nulls()
    first, last = (called["key"].search_sorted(wanted["key"], side) for side in ("left", "right"))
    pairs = wanted.select("operation", first=first, last=last).filter(first < last)
    if ((last - first) > 1).any():
        # The limit keeps a file in which every id is the same from pairing all with all.
        last_tried = pl.min_horizontal("last", pl.col("first") + _MAX_CALLS_WITH_ONE_ID)
        pairs = pairs.with_columns(first=pl.int_ranges("first", last_tried)).explode("first")
    return pairs.select("operation", call=called["call"].gather(pairs["first"]))


def _agree(column: str) -> pl.Expr:
    return pl.col(column) == pl.col(f"{column}_call")


def launched_operations(trace: Trace) -> pl.DataFrame:
    """`trace.gpu` with `operation`, `call` and `issued`. A missing process or stream is the call's."""
    links = launches(trace)
    call = spread(links["call"], links["operation"], trace.gpu.height)
    streams = trace.api["stream"]
    if streams.count():
        uses_default = matches(trace.api["name"], _ON_DEFAULT_STREAM.fullmatch)
        streams = streams.set(uses_default & streams.is_null(), 0)
    return trace.gpu.with_row_index("operation").with_columns(
        call=call,
        issued=trace.api["start"].gather(call),
        pid=pl.coalesce("pid", trace.api["pid"].gather(call)),
        stream=pl.coalesce("stream", streams.gather(call)),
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
        pl.col("operation", "call", "end", "pid", "stream"),
        issued=pl.coalesce("issued", "start"),
        device=pl.struct("pid", "device").rank("dense"),
        lane=pl.struct("pid", "device", lane=pl.coalesce("stream", "queue")).rank("dense"),
    )
    operations = operations.sort("end")
    backlogs = {scope: _backlog(operations, scope) for scope in ("device", "lane")}
    calls = calls.sort("began", maintain_order=True)
    # A wait is passed over if too many that began before it are still going on.
    over = pl.col("returned").sort().search_sorted(pl.col("began"), "right")
    calls = calls.filter(pl.int_range(pl.len(), dtype=pl.Int64) - over < _MAX_WAITS_AT_ONCE)
    first, last = (operations["end"].search_sorted(calls[time], "right") for time in ("began", "returned"))
    calls = calls.with_columns(first=first, last=last).filter(first < last)
    # Each waiting thread is paired with all that ends meanwhile, so the pairs are made a batch at a time.
    pairs_so_far = (pl.col("last") - pl.col("first")).cast(pl.Int64).cum_sum()
    found = pl.DataFrame(schema={"operation": pl.UInt32, "wait": pl.UInt32})
    for batch in calls.with_columns(batch=pairs_so_far // _BATCH_PAIRS).partition_by("batch"):
        spans = batch.with_columns(row=pl.int_ranges("first", "last", dtype=pl.UInt32)).explode("row")
        pairs = _awaited(spans.hstack(operations[spans["row"]]), backlogs)
        # Of nested waits the outermost counts, which began first.
        found = pl.concat([found, pairs.sort("began").select(found.columns)])
        found = found.unique("operation", keep="first")
    return found.sort("operation").rename({"wait": "call"})


def _awaited(pairs: pl.DataFrame, backlogs: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Takes each wait with every operation that ended during it."""
    awaits, own = pl.col("awaits"), (pl.col("call") == pl.col("wait")).fill_null(False)
    pairs = pairs.filter(
        _agree("pid").fill_null(True),
        (pl.col("issued") <= pl.col("began")) | own,
        (awaits != "stream") | _agree("stream").fill_null(True),
    )
    pairs = pairs.filter((awaits != "copy") | own.any().over("wait", "lane"))
    of_devices = _drained(pairs.filter(awaits == "device"), backlogs["device"], "device")
    of_streams = _drained(pairs.filter(awaits == "stream"), backlogs["lane"], "lane")
    others = pairs.filter(awaits.is_in(["event", "copy"])).with_columns(scope="lane")
    pairs = pl.concat([of_devices, of_streams, others])
    # Within a wait the rows are still in the order of their ends.
    return pairs.filter(pl.col("scope") == pl.col("scope").last().over("wait"))


def _backlog(operations: pl.DataFrame, scope: str) -> pl.DataFrame:
    """Until when each device or lane is busy with what had been issued by the time that a wait `began`."""
    busy_until = pl.col("end").cum_max().over(scope)
    return operations.sort("issued").select(scope, began="issued", busy_until=busy_until)


def _drained(pairs: pl.DataFrame, backlog: pl.DataFrame, scope: str) -> pl.DataFrame:
    """The pairs whose device or lane had nothing left to do when the wait returned."""
    checked = pairs.join_asof(backlog, on="began", by=scope, check_sortedness=False)
    drained = checked.filter(pl.col("busy_until") <= pl.col("returned"))
    return drained.drop("busy_until").with_columns(scope=scope)
