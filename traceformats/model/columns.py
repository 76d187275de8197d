"""Work on a column of names costs only as much as it has distinct values."""

from collections.abc import Callable
from typing import Any, cast

import polars as pl

_TEXT = pl.Categorical()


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
