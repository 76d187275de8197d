"""`nsys stats` prints one CSV report after another."""

import re
from collections.abc import Iterator
from dataclasses import replace

from traceformats.readers.containers.source import Source, decode
from traceformats.readers.csv.layout import Layout, find_layout

_HEADER = r'.*\b(?:Total|Start|Duration)[\w ]* \(\w+\)"?[,;\t|]'
_OPENING = "Processing ["


def reports(source: Source, first: Layout) -> Iterator[tuple[Source, Layout]]:
    """Each report as a file of its own, in which blank lines keep the rows at their line numbers."""
    is_announced = _OPENING in source.head_text
    openings = (block.count(_OPENING.encode()) for block in source.line_blocks())
    if first.content != "totals" and not (is_announced and sum(openings) > 1):
        yield source, first  # A long list of events is not held as text without need.
        return
    text = decode(b"".join(source.line_blocks()))
    line = 0
    for report in re.split(f"\n(?={re.escape(_OPENING) if is_announced else _HEADER}|SKIPPED: )", text):
        if layout := find_layout(report):
            layout = replace(layout, header_line=layout.header_line + line)
            yield Source(source.path, "\n" * line + report), layout
        line += report.count("\n") + 1
