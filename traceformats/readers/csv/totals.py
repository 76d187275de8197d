"""The statistics that rocprof and Nsight Systems write as CSV."""

import re

import polars as pl

from traceformats.model.problems import TraceError
from traceformats.model.vocabulary import domain_of, kind_of
from traceformats.readers.collector import Collector
from traceformats.readers.csv.layout import Layout, title_key

_API_NAME = re.compile(r"_*(?:(?:hip|cuda|cu|cl|[nr]ccl|rocDec|rocJpeg)[A-Z]|hsa_|MEMORY_ALLOCATION_)\w*")


def add_totals(rows: pl.DataFrame, layout: Layout, out: Collector) -> None:
    calls, total = pl.col("calls"), pl.col("total")
    unusable = pl.col("name").is_null() | (calls < 1).fill_null(True) | (total < 0).fill_null(True)
    rows = out.without(rows, unusable, "broken-record", "the row lacks a name, a count or a total")
    if "domain_stats" in out.files[0].name.lower():
        raise TraceError(f"{out.files[0]}: it sums whole domains; name the kernel_stats or a trace file")
    rows = rows.with_columns(part=pl.Series(_parts(rows, layout, out.files[0].name.lower()), dtype=pl.String))
    # Reports overlap, as `cuda_gpu_sum` does with `cuda_gpu_kern_sum`. Those of unknown APIs do not.
    out.add("totals", rows.filter(~pl.col("part").is_in(out.distinct("totals", "part") - {"API"})))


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
