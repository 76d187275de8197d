"""Where a reader puts its rows and its complaints."""

from pathlib import Path
from typing import cast

import polars as pl

from traceformats.model.columns import distinct, matches, relabel
from traceformats.model.problems import Code, Skipped
from traceformats.model.tables import SCHEMAS, TableName, Trace

MAX_SKIPPED_LISTED = 1000
_MINUTE_NS = 60 * 10**9
_YEAR_NS = 365 * 24 * 60 * _MINUTE_NS


class Collector:
    """Takes a reader's rows, with any subset of a table's columns, and keeps the sound ones."""

    def __init__(self, path: Path) -> None:
        self.files = [path]
        self.file = 0
        """The index of the file that rows and problems now come from."""
        self.notes: list[str] = []
        self._frames: dict[TableName, list[pl.DataFrame]] = {name: [] for name in SCHEMAS}
        self.skipped: list[Skipped] = []
        self._unlisted = 0

    def skip(self, line: int | None, code: Code, message: str) -> None:
        if len(self.skipped) < MAX_SKIPPED_LISTED:
            self.skipped.append(Skipped(self.files[self.file], line, code, message))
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
            is_missing = pl.col(column).is_null()
            events = self.without(events, is_missing, "broken-record", f"the record has no {column}")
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
        if "source" in rows.columns and "device" in rows.columns:
            # A copy belongs to the GPU, at whichever end that is.
            to_host = matches(rows["name"], lambda name: name.endswith("TO_HOST"))
            rows = rows.with_columns(device=pl.when(to_host).then("source").otherwise("device"))
        if "device" in schema and "device" in rows.columns:
            rows = rows.with_columns(relabel(rows["device"], _device_label))
        absent = {name: pl.lit(self.file if name == "file" else None) for name in schema if name not in rows}
        rows = rows.with_columns(**absent).select(*schema).cast(pl.Schema(schema), strict=False)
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
        skipped = sorted(self.skipped, key=lambda problem: (problem.file, problem.line or 0))
        if self._unlisted:
            more = f"{self._unlisted:,} more were skipped"
            skipped.append(Skipped(self.files[0], None, "broken-record", more))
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


def with_agents(rows: pl.DataFrame) -> pl.DataFrame:
    """rocprofv3 numbers its CPUs and GPUs together, as agents."""
    ends = (rows[end] for end in ("device", "source") if end in rows)
    return rows.with_columns(relabel(end, lambda agent: _device_label(agent, "Agent")) for end in ends)


def _device_label(device: int | str, word: str = "GPU") -> str:
    label = str(device).strip().removesuffix(".0")
    return f"{word} {label}" if label.isdecimal() else label
