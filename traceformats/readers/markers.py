"""Pairs the begin and end records of marker ranges."""

from collections import defaultdict
from enum import IntEnum
from typing import NamedTuple

import polars as pl

from traceformats.readers.collector import Collector

# rocprofv3 lists these roctx calls among the markers, which have their message in the same column.
_ROCTX_CONTROL = r"^roctx(Profiler|Name|GetThreadId)"


class Step(IntEnum):
    """Numbered as roctx numbers its functions."""

    MARK = 0
    PUSH = 1
    POP = 2
    START = 3
    STOP = 4


class _Record(NamedTuple):
    step: int
    time: int
    pid: int | None
    tid: int | None
    range_id: int | None
    name: str | None
    file: int
    line: int | None
    offset: int | None


_SCHEMA = {"name": pl.String, "kind": pl.String} | dict.fromkeys(
    ("start", "end", "pid", "tid", "file", "line", "offset"), pl.Int64
)


def _completed(records: pl.DataFrame, out: Collector) -> pl.DataFrame:
    return records.select(
        name if name in records else pl.lit(out.file if name == "file" else None, pl.Int64).alias(name)
        for name in _Record._fields
    )


def pair_markers(records: pl.DataFrame, out: Collector) -> None:
    """Takes rows in the order that they happened, with `step`, `time` and any other field of `_Record`."""
    opened: defaultdict[tuple[object, ...], list[_Record]] = defaultdict(list)
    rows = []

    def close(begin: _Record, kind: str, end: int, name: str | None = None) -> None:
        rows.append((name or begin.name or "", kind, begin.time, end, begin.pid, begin.tid, *begin[-3:]))

    for record in map(_Record._make, _completed(records, out).iter_rows()):
        nests = record.step in (Step.PUSH, Step.POP)
        key = (nests, record.pid, record.tid if nests else record.range_id)
        if record.step in (Step.PUSH, Step.START):
            opened[key].append(record)
        elif record.step == Step.MARK:
            close(record, "mark", record.time)
        elif opened[key]:
            close(opened[key].pop(), "range" if nests else "span", record.time, record.name)
        else:
            out.skip(record.line, "unbalanced-marker", f"a marker ends at {record.time}, but none is open")
    for stack in opened.values():
        for record in stack:
            out.skip(record.line, "unbalanced-marker", f"the marker {record.name!r} never ends")
    out.add("markers", pl.DataFrame(rows, _SCHEMA, orient="row"))


def add_roctx_intervals(rows: pl.DataFrame, out: Collector) -> None:
    """For markers that come paired. rocprofv3 gives a start/stop range the thread 0."""
    has_no_thread = pl.col("tid") == 0 if "tid" in rows.columns else pl.lit(False)
    lasting = pl.when(has_no_thread).then(pl.lit("span")).otherwise(pl.lit("range"))
    kind = pl.when(pl.col("start") == pl.col("end")).then(pl.lit("mark")).otherwise(lasting)
    rows = rows.with_columns(pl.col("name").cast(pl.String).fill_null(""))
    out.add("markers", rows.filter(~pl.col("name").str.contains(_ROCTX_CONTROL)), kind=kind)


def pair_unlabelled_markers(records: pl.DataFrame, out: Collector) -> None:
    """For writers that leave out which roctx function was called.

    A record with no message ends a range, and a range id tells start and stop from push and pop. A mark
    looks just like a push, so a thread's records are paired only when none would be left over.
    """
    records = _completed(records, out).sort("time", maintain_order=True)
    records = records.with_columns(ends=pl.col("name").fill_null("") == "", thread=pl.struct("pid", "tid"))
    ends, has_id = pl.col("ends"), pl.col("range_id").fill_null(0) != 0
    spans = has_id & ((ends.sum() == 1) & (pl.len() == 2)).over("pid", "range_id")
    records = records.with_columns(spans=spans)
    opens = pl.when("spans").then(0).when(ends).then(-1).otherwise(1)
    unclear = ~pl.col("spans") & (opens.sum().over("thread") > 0)
    of_span = pl.when(ends).then(int(Step.STOP)).otherwise(int(Step.START))
    of_range = pl.when(ends).then(int(Step.POP)).otherwise(int(Step.PUSH))
    of_mark = pl.when(~ends).then(int(Step.MARK))
    step = pl.when("spans").then(of_span).when(unclear).then(of_mark).otherwise(of_range)
    records = records.with_columns(step=step)
    if records["step"].has_nulls():
        out.notes.append("This format does not tell a roctx mark from a push, so some ranges show as marks.")
    pair_markers(records.drop_nulls("step"), out)
