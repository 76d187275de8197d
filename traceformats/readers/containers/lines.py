"""Text traces with one record a line."""

from collections.abc import Iterator

import polars as pl

from traceformats.readers.containers.source import Source, decode


def numbered_lines(source: Source) -> Iterator[pl.DataFrame]:
    """Frames of `line`, counted from 1, and `text` without its outer blanks."""
    first = 1
    for block in source.line_blocks():
        text = block if block.isascii() else decode(block).encode()
        # The extra first line keeps Polars from taking the text for a compressed file.
        lines = pl.read_lines(b"\n" + text, name="text").slice(1).with_row_index("line", first)
        first += lines.height
        yield lines.with_columns(pl.col("text").str.strip_chars())


def parse(lines: pl.DataFrame, pattern: str, *text_groups: str) -> pl.DataFrame:
    """Adds a column for each named group, null where none matches. All but `text_groups` are integers."""
    groups = lines["text"].str.extract_groups(pattern).struct.unnest()
    return lines.with_columns(groups.with_columns(pl.exclude(text_groups).cast(pl.Int64, strict=False)))
