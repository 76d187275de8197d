"""roctracer's text: its five files, or all five mixed with the program's own output."""

import polars as pl

from traceformats.model.vocabulary import ASYNC_COPY, kinds
from traceformats.readers.collector import Collector
from traceformats.readers.containers.lines import numbered_lines, parse
from traceformats.readers.containers.source import Source
from traceformats.readers.markers import pair_markers
from traceformats.readers.recognize import RANK_LABEL

_INTERVAL = r"^(?<start>[0-9]+):(?<end>[0-9]+) "
_IDS = r":(?<correlation>[0-9]+):(?<pid>[0-9]+)$"
_MARKER = r'^(?<time>[0-9]+) (?<pid>[0-9]+):(?<tid>[0-9]+) (?<step>[0-4]):(?<range_id>[0-9]+):"(?<name>.*)"$'
_RECORD_START = r'(?:[0-9]+:[0-9]+ (?:[0-9]+:[0-9]+ |async-copy)|[0-9]+ [0-9]+:[0-9]+ [0-4]:[0-9]+:")'
_LOOKS_LIKE_RECORD = r"^[0-9]{6,}:[0-9]*( |$)|^[0-9]{6,} [0-9]+:"

_IS_OPERATION = r"^[0-9]+:[0-9]+ [0-9]+:[0-9]+ .+:[0-9]+:[0-9]+$"
_IS_CALL = r"^[0-9]+:[0-9]+ [0-9]+:[0-9]+ [A-Za-z_][A-Za-z0-9_]*\(.*\)( = .*| kernel=.*)?( :[0-9]+)?$"
_IS_ASYNC_COPY = r"^[0-9]+:[0-9]+ async-copy"


def read(source: Source, out: Collector) -> None:
    markers = []
    for lines in numbered_lines(source):
        operations, lines = _take(_without_lead_ins(lines), _IS_OPERATION)
        calls, lines = _take(lines, _IS_CALL)
        copies, lines = _take(lines, _IS_ASYNC_COPY + _IDS)
        marks, lines = _take(lines, _MARKER)
        out.skip_rows(_take(lines, _LOOKS_LIKE_RECORD)[0], "broken-record", "the record is incomplete")
        _add_operations(operations, out)
        _add_calls(calls, out)
        copies = parse(copies, _INTERVAL + "async-copy" + _IDS)
        out.add("gpu", copies, name=pl.lit(ASYNC_COPY), kind=pl.lit("copy"))
        markers.append(parse(marks, _MARKER, "name").drop("text"))
    records = pl.concat(markers)
    records = out.without(records, pl.col("time").is_null(), "broken-record", "the time is out of range")
    pair_markers(records.sort("time", maintain_order=True), out)


def _without_lead_ins(lines: pl.DataFrame) -> pl.DataFrame:
    """A record may follow a launcher's label, or output that the program did not end with a line break."""
    if lines["text"].str.contains(f"^{_RECORD_START}").all():
        return lines
    record = pl.col("text").str.extract(f"[0-9]{{6}}{_RECORD_START}.*", 0)
    return lines.with_columns(text=pl.coalesce(record, pl.col("text").str.replace(f"^{RANK_LABEL}", "")))


def _take(lines: pl.DataFrame, pattern: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    matches = lines["text"].str.contains(pattern)
    return lines.filter(matches), lines.filter(~matches)


def _add_operations(lines: pl.DataFrame, out: Collector) -> None:
    rows = parse(lines, _INTERVAL + r"(?<device>[0-9]+):(?<queue>[0-9]+) ")
    ids = pl.col("text").str.extract(r":[0-9]+:[0-9]+$", 0).str.split(":")
    name = pl.col("text").str.splitn(" ", 3).struct[2].str.replace(r":[0-9]+:[0-9]+$", "")
    rows = rows.with_columns(name=name.cast(pl.Categorical), correlation=ids.list.get(1), pid=ids.list.get(2))
    out.add("gpu", rows, kind=kinds(rows["name"]))


def _add_calls(lines: pl.DataFrame, out: Collector) -> None:
    rows = parse(lines, _INTERVAL + r"(?<pid>[0-9]+):(?<tid>[0-9]+) (?<name>[A-Za-z0-9_]+)", "name")
    handle = pl.col("text").str.extract(r"(?-u:\b)h?[sS]tream=(?:0x)?([0-9a-f]+)[,)]")
    # Push and pop of the launch configuration print a stream that they have not been given yet.
    has_stream = ~pl.col("name").str.starts_with("__") & ~pl.col("name").str.contains("Create")
    stream = pl.when(has_stream).then(handle.str.to_integer(base=16, strict=False))
    out.add("api", rows, correlation=pl.col("text").str.extract(r" :[0-9]+$", 0).str.slice(2), stream=stream)
