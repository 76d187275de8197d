"""The statistics that rocprof and Nsight Systems write as CSV."""

import re
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from traceformats.readers.csv_layout import Layout, find_layout, title_key
from traceformats.readers.problems import TraceError
from traceformats.readers.source import Source
from traceformats.readers.tables import Collector
from traceformats.readers.vocabulary import domain_of, kind_of

_API_NAME = re.compile(r"_*(?:(?:hip|cuda|cu|cl|[nr]ccl|rocDec|rocJpeg)[A-Z]|hsa_|MEMORY_ALLOCATION_)\w*")
_NSIGHT_HEADER = r'.*\b(?:Total|Start|Duration)[\w ]* \(\w+\)"?[,;\t|]'
_NSIGHT_REMARK = r"Processing \[|SKIPPED: "


def reports(source: Source) -> Iterator[tuple[Source, Layout]]:
    """`nsys stats` prints one report after another. Each comes with the lines above it left blank."""
    text = b"".join(source.line_blocks()).decode(errors="replace")
    line = 0
    for report in re.split(f"(?m)^(?={_NSIGHT_HEADER}|{_NSIGHT_REMARK})", text):
        layout = find_layout(report)
        if layout and layout.content == "totals":
            yield (
                Source(source.path, "\n" * line + report),
                replace(layout, header_line=layout.header_line + line),
            )
        line += report.count("\n")


def add_totals(rows: pl.DataFrame, layout: Layout, out: Collector) -> None:
    unusable = (
        pl.any_horizontal(pl.col("name", "calls", "total").is_null())
        | (pl.col("calls") < 1)
        | (pl.col("total") < 0)
    )
    rows = out.without(rows, unusable, "broken-record", "the row lacks a name, a count or a total")
    if "domain_stats" in out.files[0].name.lower():
        raise TraceError(
            f"{out.files[0]}: it sums whole domains; name the run's kernel_stats or a trace file"
        )
    out.add("totals", rows, part=pl.Series(_parts(rows, layout, out.files[0].name.lower()), dtype=pl.String))


def _parts(rows: pl.DataFrame, layout: Layout, file_name: str) -> list[str]:
    """rocprof's header is the same whatever was counted, so the file's name or else the rows' names tell."""
    titles = set(map(title_key, layout.titles))
    names = rows["name"].to_list()
    if "range" in titles or re.search(r"marker_(core_)?(api_)?stats\.", file_name):
        return ["markers"] * len(names)
    if "domain" in rows.columns:
        are_calls = ["API" in (category or "") for category in rows["domain"]]
    elif re.search(r"kernel_stats\.|kern_?sum\.|\.stats\.", file_name):
        are_calls = [False] * len(names)
    else:
        look_like_calls = 2 * sum(bool(_API_NAME.fullmatch(name)) for name in names) > len(names)
        are_calls = ["numcalls" in titles or look_like_calls] * len(names)
    return [
        domain_of(name) if is_call else "copies" if kind_of(name) in ("copy", "fill") else "kernels"
        for name, is_call in zip(names, are_calls, strict=True)
    ]
