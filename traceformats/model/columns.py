"""Work on a column of names costs only as much as it has distinct values."""

from collections.abc import Callable
from typing import Any

import polars as pl

_TEXT = pl.Categorical()


def distinct(column: pl.Series) -> pl.Series:
    return column.unique(maintain_order=True).drop_nulls()


def relabel(column: pl.Series, label: Callable[[Any], Any], dtype: pl.DataType = _TEXT) -> pl.Series:
    """Maps a column, calling `label` once for each distinct value."""
    values = distinct(column)
    labels = [label(value) for value in values]
    if column.dtype == dtype and labels == values.to_list():
        return column
    return lookup(column, values, pl.Series(labels, dtype=dtype))


def matches(column: pl.Series, test: Callable[[str], object]) -> pl.Series:
    """Whether each value passes the test. A null does not."""
    return relabel(column, lambda value: bool(test(value)), pl.Boolean()).fill_null(False)


def lookup(column: pl.Series, keys: pl.Series, values: pl.Series) -> pl.Series:
    """The value of each row's key, or null."""
    if keys.is_empty():
        return values.extend_constant(None, len(column)).alias(column.name)
    positions = pl.int_range(len(keys), dtype=pl.UInt32, eager=True)
    found = column.to_physical().replace_strict(keys.to_physical(), positions, default=None)
    return values.gather(found).alias(column.name)


def spread(values: pl.Series, rows: pl.Series, height: int) -> pl.Series:
    """A column of `height` rows that has `values` at `rows`, and null elsewhere."""
    return pl.repeat(None, height, dtype=values.dtype, eager=True).scatter(rows, values)
