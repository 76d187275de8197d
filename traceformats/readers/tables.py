"""The tables that every reader fills."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, cast

import polars as pl

from traceformats.readers.problems import Code, Skipped

OperationKind = pl.Enum(["kernel", "copy", "fill", "barrier"])
MarkerKind = pl.Enum(["range", "span", "mark", "operator"])
"""A range nests on its thread, a span may end on another, a mark is an instant, an operator is PyTorch's."""

IS_COPY = pl.col("kind").is_in(["copy", "fill"])

_TEXT, _NUMBER = pl.Categorical(), pl.Int64()
_EVENT = {"name": _TEXT, "start": _NUMBER, "end": _NUMBER, "pid": _NUMBER, "tid": _NUMBER}
_PLACE = {"file": pl.UInt32(), "line": pl.UInt32(), "offset": _NUMBER}

TableName = Literal["api", "gpu", "markers", "counters", "totals"]
SCHEMAS: dict[TableName, dict[str, pl.DataType]] = {
    "api": {**_EVENT, "domain": _TEXT, "correlation": _NUMBER, "stream": _NUMBER, **_PLACE},
    "gpu": {
        **_EVENT,
        "kind": OperationKind,
        "symbol": _TEXT,
        "device": _TEXT,
        "queue": _NUMBER,
        "stream": _NUMBER,
        "correlation": _NUMBER,
        "bytes": _NUMBER,
        **_PLACE,
    },
    "markers": {**_EVENT, "kind": MarkerKind, **_PLACE},
    "counters": {
        "name": _TEXT,
        "symbol": _TEXT,
        "counter": _TEXT,
        "value": pl.Float64(),
        "device": _TEXT,
        "dispatch": _NUMBER,
        "start": _NUMBER,
        "pid": _NUMBER,
        **_PLACE,
    },
    "totals": {
        "name": _TEXT,
        "symbol": _TEXT,
        "part": pl.String(),
        "calls": _NUMBER,
        "total": _NUMBER,
        "min": _NUMBER,
        "max": _NUMBER,
        **_PLACE,
    },
}

MAX_SKIPPED_LISTED = 1000
_MINUTE_NS = 60 * 10**9
_YEAR_NS = 365 * 24 * 60 * _MINUTE_NS


@dataclass
class Trace:
    """One profiler run. Times are integer nanoseconds, and what a format does not record is null.

    `file` indexes `files`. `line` counts from 1; in a database it is the row. `offset` counts bytes from
    the start of the line in JSON, and from the start of the file in CTF.
    """

    format: str
    files: list[Path]
    api: pl.DataFrame
    gpu: pl.DataFrame
    markers: pl.DataFrame
    counters: pl.DataFrame
    totals: pl.DataFrame
    """The profiler's own statistics. They stand in for the parts of a run whose events were not saved."""
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    siblings: list[Path] = field(default_factory=list)
    """The profiler's other files under the same prefix, whether or not they were used."""

    def tables(self) -> dict[TableName, pl.DataFrame]:
        return {name: getattr(self, name) for name in SCHEMAS}

    def is_empty(self) -> bool:
        return not any(table.height for table in self.tables().values())


class Collector:
    """Takes a reader's rows, with any subset of a table's columns, and keeps the sound ones."""

    def __init__(self, path: Path) -> None:
        self.files = [path]
        self.file = 0
        """The index of the file that rows and problems now come from."""
        self.notes: list[str] = []
        self._frames: dict[TableName, list[pl.DataFrame]] = {name: [] for name in SCHEMAS}
        self._skipped: list[Skipped] = []
        self._unlisted = 0

    def skip(self, line: int | None, code: Code, message: str) -> None:
        if len(self._skipped) < MAX_SKIPPED_LISTED:
            self._skipped.append(Skipped(self.files[self.file], line, code, message))
        else:
            self._unlisted += 1

    def skip_rows(self, rows: pl.DataFrame, code: Code, message: str) -> None:
        """Reports each row, with its columns formatted into `message`."""
        for row in rows.head(MAX_SKIPPED_LISTED).iter_rows(named=True):
            self.skip(row.get("line"), code, message.format_map(row))
        self._unlisted += max(0, rows.height - MAX_SKIPPED_LISTED)

    def sound(self, events: pl.DataFrame) -> pl.DataFrame:
        """The events that have a name and an interval. The others are reported."""
        start, end = events["start"], events["end"]
        is_complete = not (events["name"].has_nulls() or start.has_nulls() or end.has_nulls())
        if events.is_empty() or (is_complete and not (end < start).any() and _is_plausible(start, end)):
            return events
        for column in ("name", "start", "end"):
            events = self.without(
                events, pl.col(column).is_null(), "broken-record", f"the record has no {column}"
            )
        first, last = pl.col("start"), pl.col("end")
        message = "the record ends at {end}, before its start at {start}"
        events = self.without(events, last < first, "end-before-start", message)
        impossible = (first < -_YEAR_NS) | (last - _YEAR_NS > first)  # Sums of these would overflow.
        return self.without(events, impossible, "broken-record", "no record lasts from {start} to {end}")

    def without(self, rows: pl.DataFrame, is_bad: pl.Expr, code: Code, message: str) -> pl.DataFrame:
        """Reports the bad rows, and returns the others."""
        bad = rows.select(is_bad.fill_null(False)).to_series()
        if not bad.any():
            return rows
        self.skip_rows(rows.filter(bad), code, message)
        return rows.filter(~bad)

    def add(self, table: TableName, rows: pl.DataFrame, **columns: pl.Expr | pl.Series) -> None:
        if rows.is_empty():
            return
        schema = SCHEMAS[table]
        rows = rows.with_columns(**columns)
        if "device" in schema and "device" in rows.columns:
            rows = rows.with_columns(relabel(rows["device"], _device_label))
        defaults = {"file": self.file}
        rows = rows.select(
            (pl.col(name) if name in rows.columns else pl.lit(defaults.get(name)))
            .cast(dtype, strict=False)
            .alias(name)
            for name, dtype in schema.items()
        )
        self._frames[table].append(self.sound(rows) if "end" in schema else rows)

    def distinct(self, table: TableName, column: str) -> set[str]:
        """Among the rows that were added so far."""
        return {value for rows in self._frames[table] for value in distinct(rows[column])}

    def finish(self, format_name: str) -> Trace:
        tables: dict[str, pl.DataFrame] = {
            name: pl.concat(frames or [pl.DataFrame(schema=SCHEMAS[name])])
            for name, frames in self._frames.items()
        }
        tables["gpu"] = self._timed(tables["gpu"])
        skipped = sorted(self._skipped, key=lambda problem: (problem.file, problem.line or 0))
        if self._unlisted:
            skipped.append(
                Skipped(self.files[0], None, "broken-record", f"{self._unlisted:,} more were skipped")
            )
        return Trace(format_name, self.files, skipped=skipped, notes=self.notes, siblings=[], **tables)

    def _timed(self, operations: pl.DataFrame) -> pl.DataFrame:
        """Profilers write 0 for a time that the GPU never gave. It is a real one only if others are near."""
        start, end = pl.col("start"), pl.col("end")
        if not (operations["start"] == 0).any():
            return operations
        first = start.filter(start != 0).min()
        others_are_far = first > pl.max_horizontal(end.max() - first, _MINUTE_NS)
        is_unset = (start == 0) & ~end.is_between(1, _MINUTE_NS) & others_are_far
        return self.without(operations, is_unset, "broken-record", "the start is 0: it was never recorded")


def _is_plausible(start: pl.Series, end: pl.Series) -> bool:
    first, last = cast(int, start.min()), cast(int, end.max())
    return first >= -_YEAR_NS and last - first <= _YEAR_NS


def distinct(column: pl.Series) -> pl.Series:
    """Without nulls. Categories are quicker to hash than to sort, and many columns hold only one."""
    codes = column.to_physical()
    if column.dtype == _TEXT and codes.min() == codes.max():
        return column.drop_nulls().head(1)
    return column.unique(maintain_order=column.dtype == _TEXT).drop_nulls()


def relabel(column: pl.Series, label: Callable[[Any], Any], dtype: pl.DataType = _TEXT) -> pl.Series:
    """Maps a column, calling `label` once for each distinct value."""
    values = distinct(column)
    labels = [label(value) for value in values]
    if column.dtype == dtype and labels == values.to_list():
        return column
    return lookup(column, values, pl.Series(labels, dtype=dtype))


def lookup(column: pl.Series, keys: pl.Series, values: pl.Series) -> pl.Series:
    """The value of each row's key, or null."""
    if keys.is_empty():
        return values.extend_constant(None, len(column)).alias(column.name)
    positions = pl.int_range(len(keys), dtype=pl.UInt32, eager=True)
    codes, key_codes = column.to_physical(), keys.to_physical()
    # Categories are small numbers, for which indexing a table is several times faster than hashing.
    highest = cast(int, pl.concat([codes, key_codes]).max()) if column.dtype == _TEXT else None
    if highest is not None and highest < len(column):
        found = spread(positions, key_codes, highest + 1).gather(codes)
    else:
        found = codes.replace_strict(key_codes, positions, default=None)
    return values.gather(found).alias(column.name)


def spread(values: pl.Series, rows: pl.Series, height: int) -> pl.Series:
    """A column of `height` rows that has `values` at `rows`, and null elsewhere."""
    return pl.repeat(None, height, dtype=values.dtype, eager=True).scatter(rows, values)


def _device_label(device: int | str) -> str:
    label = str(device).strip().removesuffix(".0")
    return f"GPU {label}" if label.isdecimal() else label
