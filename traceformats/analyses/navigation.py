"""Answers an editor's questions about the records of a trace's first file."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import polars as pl

from traceformats.analyses.dependencies import launches
from traceformats.analyses.summary import Timing, summarize
from traceformats.model.tables import IS_COPY, TableName, Trace

# The list of the summary in which a table's rows are counted.
_LISTS: dict[TableName, pl.Expr] = {
    "gpu": pl.when(IS_COPY).then(pl.lit("copies")).otherwise(pl.lit("kernels")),
    "api": pl.lit("api"),
    "markers": pl.when(pl.col("kind") == "operator").then(pl.lit("operators")).otherwise(pl.lit("markers")),
    "counters": pl.lit("kernels"),
    "totals": pl.when(pl.col("part").is_in(["kernels", "copies", "markers"]))
    .then("part")
    .otherwise(pl.lit("api")),
}
_TABLES: dict[str, TableName] = {"kernels": "gpu", "copies": "gpu", "api": "api"}

Place = tuple[int, int]
"""A line, counted from 1, and a number of bytes into it."""


class Record(NamedTuple):
    table: TableName
    row: int
    listed_in: str
    name: str
    symbol: str
    """The name as the file spells it, but for the format's escapes."""
    file: int
    line: int
    offset: int | None


class Navigator:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._launches = launches(trace)
        own = pl.concat(self._records(table, pl.col("file") == 0) for table in _LISTS)
        self._own = own.sort("line", "offset", maintain_order=True)

    def path(self, record: Record) -> Path:
        return self.trace.files[record.file]

    def starting_before(self, place: Place) -> list[Record]:
        """The records that start last at or before a place. One line may be a call and its kernel too."""
        places = pl.col("line", "offset")
        nearby = self._own.head(self._count_up_to(place)).tail(1000)
        return _as_records(nearby.filter(pl.all_horizontal(places.eq_missing(places.last()))))

    def kernels_in(self, start: Place, end: Place, limit: int) -> list[Record]:
        """Includes the record that `start` may be inside."""
        rows = self._own[max(self._count_up_to(start) - 1, 0) : self._count_up_to(end)]
        rows = rows.filter(listed_in="kernels").unique(["line", "offset"], keep="first", maintain_order=True)
        return _as_records(rows.head(limit))

    def _count_up_to(self, place: Place) -> int:
        line, offset = place
        first, last = (self._own["line"].search_sorted(line, side) for side in ("left", "right"))
        return first + self._own["offset"][first:last].fill_null(0).search_sorted(offset, "right")

    def counterparts(self, record: Record) -> list[Record]:
        """For an operation the call that launched it, and for a call the operations that it launched."""
        if record.table == "gpu":
            return self._rows("api", self._launches.filter(operation=record.row)["call"])
        if record.table == "api":
            return self._rows("gpu", self._launches.filter(call=record.row)["operation"])
        return []

    def occurrences(self, listed_in: str, name: str, limit: int) -> list[Record]:
        """A kernel's dispatches, or the like for a copy, a call or a marker."""
        found = self._records(_TABLES.get(listed_in, "markers"), pl.col("name") == name)
        return _as_records(found.filter(listed_in=listed_in).head(limit))

    def statistics(self, listed_in: str, name: str) -> Timing | None:
        return self._timings.get((listed_in, name))

    @cached_property
    def kernel_names(self) -> dict[str, str]:
        """The name in the summary for each symbol, and for itself."""
        tables = (self.trace.gpu.filter(~IS_COPY), self.trace.totals.filter(part="kernels"))
        names = dict(pl.concat(table.select("symbol", "name").unique() for table in tables).iter_rows())
        return {name: name for name in names.values()} | names

    @cached_property
    def _timings(self) -> dict[tuple[str, str], Timing]:
        summary = summarize(self.trace)
        lists = ("kernels", "api", "copies", "markers", "operators")
        return {(key, row["name"]): row for key in lists for row in summary[key]}  # type: ignore[literal-required]

    def _rows(self, table: TableName, rows: pl.Series) -> list[Record]:
        return _as_records(self._records(table, pl.col("row").is_in(rows.implode())))

    def _records(self, table: TableName, condition: pl.Expr) -> pl.DataFrame:
        rows = self.trace.tables()[table]
        symbol = "symbol" if "symbol" in rows.columns else "name"
        chosen = rows.lazy().with_row_index("row").filter(condition, pl.col("line").is_not_null())
        columns = {"table": pl.lit(table), "listed_in": _LISTS[table], "symbol": pl.coalesce(symbol, "name")}
        return chosen.with_columns(**columns).select(Record._fields).collect()


def _as_records(rows: pl.DataFrame) -> list[Record]:
    return list(map(Record._make, rows.iter_rows()))
