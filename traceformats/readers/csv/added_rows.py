"""Finds the totals and averages that someone added to a CSV trace in a spreadsheet.

A kernel or a marker may be called `sum` or `Total` too, so a label alone proves nothing.
"""

import re

import polars as pl

from traceformats.model.columns import distinct
from traceformats.readers.collector import Collector

# Each group has the name of the Polars method that computes it.
LABEL = re.compile(
    r"(?i)\W*(?:grand |overall )?(?:(?P<sum>(?:sub)?totals?|sums?)|(?P<mean>averages?|avg|means?)"
    r"|(?P<median>median)|(?P<min>min|minimum)|(?P<max>max|maximum)|(?P<count>count)"
    r"|(?P<std>std ?dev|stdev|standard deviation))(?: time| duration| of .*| \(.*\))?\W*"
)
_MAX_ADDED_ROWS = 20


def without_added_rows(rows: pl.DataFrame, out: Collector) -> pl.DataFrame:
    formulas = {name: found.lastgroup for name in distinct(rows["name"]) if (found := LABEL.fullmatch(name))}
    is_labelled, line = pl.col("name").is_in(list(formulas)), pl.col("line")
    suspects = rows.filter(is_labelled).filter(pl.len().over("name") <= _MAX_ADDED_ROWS)
    added: list[int] = []
    for row in suspects.tail(_MAX_ADDED_ROWS).iter_slices(1):
        above = rows.filter(line < row["line"].item(), ~line.is_in(added))
        formula = str(formulas[row["name"].item()])
        if any(_is_made_from(row, others, formula) for others in (above, rows.remove(is_labelled))):
            added.append(row["line"].item())
    if "total" in rows.columns:
        # A row that holds half of all the calls and time is their sum, in whatever language its label is.
        halves = [2 * pl.col(name) == pl.col(name).sum() for name in ("calls", "total")]
        added += rows.remove(line.is_in(added)).filter(*halves, pl.len() > 2)["line"].to_list()
    for number, name in rows.filter(line.is_in(added)).select("line", "name").iter_rows():
        note_added_row(name, number, out)
    return rows.remove(line.is_in(added)) if added else rows


def note_added_row(label: str, line: int, out: Collector) -> None:
    out.notes.append(f"Left out {label!r} at {out.files[0].name}:{line}: it sums up the other rows.")


def _is_made_from(row: pl.DataFrame, others: pl.DataFrame, formula: str) -> bool:
    """True if it has blanks where a profiler leaves none, or if its figures are what its label says."""
    blanks = (cell.name for cell in row.drop("bytes", strict=False) if cell.has_nulls())
    measures = [name for name in ("total", "value", "start") if name in row][:1] or ["^(counter|dispatch).*$"]
    figures = pl.col(measures).cast(pl.Float64)
    results = zip(row.select(figures), others.select(getattr(figures, formula)()), strict=True)
    return not others.is_empty() and (
        any(not others[name].has_nulls() for name in blanks)
        or all(cell.is_close(result, rel_tol=1e-14, abs_tol=0.5).item() for cell, result in results)
    )
