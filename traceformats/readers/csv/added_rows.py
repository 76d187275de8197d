"""Finds the totals and averages that someone added to a CSV trace in a spreadsheet.

A kernel or a marker may be called `sum` or `Total` too, so a label alone proves nothing.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import polars as pl

from traceformats.model.columns import distinct
from traceformats.readers.collector import Collector

_FORMULAS: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    r"(sub)?totals?|sums?": pl.Expr.sum,
    r"averages?|avg|means?": pl.Expr.mean,
    r"median": pl.Expr.median,
    r"min|minimum": pl.Expr.min,
    r"max|maximum": pl.Expr.max,
    r"std ?dev|stdev|standard deviation": pl.Expr.std,
    r"count": pl.Expr.count,
}
_LABEL = r"(?i)\W*(?:grand |overall )?(?:{})(?: time| duration| of .*| \(.*\))?\W*"
is_label = re.compile(_LABEL.format("|".join(_FORMULAS))).fullmatch
_MAX_ADDED_ROWS = 20


def without_added_rows(rows: pl.DataFrame, out: Collector) -> pl.DataFrame:
    labels = [name for name in distinct(rows["name"]) if is_label(name)]
    suspects = rows.filter(pl.col("name").is_in(labels)) if labels else rows.clear()
    suspects = suspects.filter(pl.len().over("name") <= _MAX_ADDED_ROWS).tail(_MAX_ADDED_ROWS)
    added: list[int] = []
    for row in suspects.iter_rows(named=True):
        line = pl.col("line")
        above = rows.filter(line < row["line"], ~line.is_in(added))
        unsuspected = rows.filter(~line.is_in(suspects["line"].to_list()))
        if _is_made_from(row, above) or _is_made_from(row, unsuspected):
            added.append(row["line"])
    if "total" in rows.columns:
        added += _sums_of_all(rows.filter(~pl.col("line").is_in(added)))
    if not added:
        return rows
    is_added = pl.col("line").is_in(added)
    for number, name in rows.filter(is_added).select("line", "name").iter_rows():
        note_added_row(name, number, out)
    return rows.filter(~is_added)


def note_added_row(label: str, line: int, out: Collector) -> None:
    out.notes.append(f"Left out {label!r} at {out.files[0].name}:{line}: it sums up the other rows.")


def _is_made_from(row: dict[str, Any], others: pl.DataFrame) -> bool:
    """True if it has blanks where a profiler leaves none, or if its figures are what its label says."""
    if others.is_empty():
        return False
    if any(row[name] is None and not others[name].has_nulls() for name in row.keys() - {"bytes"}):
        return True
    counters = [name for name in row if name.startswith(("counter ", "dispatch"))]
    measures: list[str] = next(([name] for name in ("total", "value", "start") if name in row), counters)
    formula = next(
        each for label, each in _FORMULAS.items() if re.fullmatch(_LABEL.format(label), row["name"])
    )
    results = others.select(formula(pl.col(measures).cast(pl.Float64))).row(0, named=True)
    return all(
        None not in (row[name], result) and math.isclose(row[name], result, rel_tol=1e-14, abs_tol=0.5)
        for name, result in results.items()
    )


def _sums_of_all(statistics: pl.DataFrame) -> list[int]:
    """Under any label, in any language."""
    halves = [2 * pl.col(name) == pl.col(name).sum() for name in ("calls", "total")]
    return statistics.filter(*halves, pl.len() > 2)["line"].to_list()
