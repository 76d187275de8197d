"""The CSV files of rocprof v1, v2 and v3 and of Nsight Systems."""

import polars as pl

from traceformats.model.columns import matches, relabel
from traceformats.model.problems import TraceError
from traceformats.model.vocabulary import kinds, without_cupti_version
from traceformats.readers.collector import Collector, with_agents
from traceformats.readers.containers.source import Source
from traceformats.readers.csv.added_rows import without_added_rows
from traceformats.readers.csv.layout import Layout, find_layout
from traceformats.readers.csv.nsight_reports import reports
from traceformats.readers.csv.rows import read_rows
from traceformats.readers.csv.totals import add_totals
from traceformats.readers.markers import add_roctx_intervals, pair_unlabelled_markers

_SPREADSHEET_DIGITS = 15


def read(source: Source, out: Collector) -> None:
    layout = find_layout(source.head_text)
    assert layout is not None
    headers = []
    for table, its_layout in reports(source, layout) if layout.profiler == "nsys" else [(source, layout)]:
        # `nsys stats` may list the same events twice, with mangled names and with readable ones.
        if its_layout.content == "totals" or its_layout.titles not in headers:
            _read_table(table, its_layout, out)
        headers.append(its_layout.titles)


def _read_table(source: Source, layout: Layout, out: Collector) -> None:
    if layout.content == "kernels" and not layout.counters and not {"start", "end"} <= layout.columns.keys():
        raise TraceError(f"{source.path}: it has neither times nor counters; profile with --timestamp on")
    if title := layout.title_with_unknown_unit():
        raise TraceError(f"{source.path}: the unit of the column {title!r} is not known")
    if layout.rivals:
        raise TraceError(f"{source.path}: {layout.rivals[0]!r} is ambiguous; rename the added column")
    rows = pl.concat(read_rows(source, layout, out))
    rows = without_added_rows(rows, out)
    if layout.counters or layout.content == "counters":
        rows = out.without(rows, pl.col("name").is_null(), "broken-record", "the record has no name")
    if {"start", "duration"} <= set(rows.columns):
        rows = rows.with_columns(end=pl.col("start") + pl.col("duration"))
    if {"start", "end"} <= set(rows.columns):
        _report_lost_digits(rows, out)
    if layout.content == "totals":
        add_totals(rows, layout, out)
    else:
        add_rows(rows, layout, out)


def add_rows(rows: pl.DataFrame, layout: Layout, out: Collector) -> None:
    if layout.profiler == "rocprofv3":
        rows = with_agents(rows)
    if "bytes" in rows.columns:
        rows = rows.with_columns((pl.col("bytes") * layout.scale("bytes")).round())
    match layout.content:
        case "kernels":
            _add_kernels(rows, layout, out)
        case "operations":
            _add_operations(rows, out)
        case "copies":
            out.add("gpu", rows, kind=pl.lit("copy"))
        case "api":
            _add_calls(rows, out)
        case "ranges":
            out.add("markers", rows, kind=pl.lit("range" if "level" in rows.columns else "span"))
        case "roctx":
            pair_unlabelled_markers(rows.rename({"start": "time"}), out)
        case "counters":
            _add_counters(rows, out)


def _add_kernels(rows: pl.DataFrame, layout: Layout, out: Collector) -> None:
    if "end" in rows.columns and "start" in rows.columns:
        out.add("gpu", rows, kind=pl.lit("kernel"))
    if not layout.counters:
        return
    titles = {f"counter {position}": layout.titles[position] for position in layout.counters}
    for column, title in titles.items():
        if 0 < (missing := rows[column].null_count()) < rows.height:
            out.notes.append(f"{title} has no number in {missing:,} of {rows.height:,} rows.")
    dispatch = [column for column in ("line", "name", "device", "dispatch", "start", "pid") if column in rows]
    values = rows.unpivot(list(titles), index=dispatch, variable_name="counter").drop_nulls("value")
    out.add("counters", values, counter=relabel(values["counter"], titles.get))


def _add_operations(rows: pl.DataFrame, out: Collector) -> None:
    if "operation" in rows.columns:
        rows = rows.with_columns(name=pl.coalesce("name", "operation"))
    out.add("gpu", rows, kind=kinds(rows["name"]))


def _add_calls(rows: pl.DataFrame, out: Collector) -> None:
    if "domain" in rows.columns:
        is_marker = matches(rows["domain"], lambda domain: "MARKER" in domain.upper())
        if is_marker.any():
            add_roctx_intervals(rows.filter(is_marker), out)
            rows = rows.filter(~is_marker)
    out.add("api", rows, name=relabel(rows["name"], without_cupti_version))


def _add_counters(rows: pl.DataFrame, out: Collector) -> None:
    valueless = pl.col("value").is_null() | pl.col("counter").is_null()
    out.add("counters", out.without(rows, valueless, "broken-record", "the row lacks a counter or a value"))
    if "end" in rows.columns:
        key = [role for role in ("pid", "dispatch", "start") if role in rows.columns]
        out.add("gpu", rows.unique(key, keep="first", maintain_order=True), kind=pl.lit("kernel"))


def _report_lost_digits(rows: pl.DataFrame, out: Collector) -> None:
    """A spreadsheet that shows a long number in full still keeps only its first 15 digits."""
    times = pl.concat([rows["start"].head(1000), rows["end"].head(1000)]).drop_nulls().to_list()
    lost = len(str(min(times, default=0))) - _SPREADSHEET_DIGITS
    if lost <= 0 or any(time % 10**lost for time in times):
        return
    message = f"every time is a multiple of {10**lost} ns, as when a spreadsheet has rounded it to 15 digits"
    # Some GPU clocks tick in tens of nanoseconds, and a few round times may be chance.
    if lost > 1 and (rows["start"] == rows["end"]).any() and len(times) > 2:
        out.skip(None, "rounded-time", message)
    elif lost * len(times) >= 8:
        out.notes.append(f"In {out.files[0].name}, {message}.")
