"""What rocprofv2 prints when it has no output file: `Key(value), Key(value)` on each line."""

import re
from collections import defaultdict

import polars as pl

from traceformats.readers.collector import Collector
from traceformats.readers.containers.source import Source, decode
from traceformats.readers.csv.layout import layout_of
from traceformats.readers.csv.reading import add_rows
from traceformats.readers.recognize import RANK_LABEL

_RECORD = re.compile(rf"({RANK_LABEL}?)\s*((?:Domain|Dispatch_ID)\(.*)")
_RANK = re.compile(r"(\d+)(?:\]|: $)")
# A name may hold brackets, so it runs to the key that follows it.
_FIELD = re.compile(
    r"(Kernel_Name|ROCTX_Message)\(\"?(.*?)\"?\)(?=, \w+_Timestamp\(|\s*$)|([\w\[\]]+)\(([^()]*)\)"
)
_TEXT_ROLES = ("name", "operation", "domain", "device")


def read(source: Source, out: Collector) -> None:
    by_keys: defaultdict[tuple[str, ...], list[list[str]]] = defaultdict(list)
    lines = (line for block in source.line_blocks() for line in block.removesuffix(b"\n").split(b"\n"))
    for number, line in enumerate(lines, 1):
        if record := _RECORD.match(decode(line).strip()):
            fields = {
                (named or key).replace("ROCTX_Message", "Message"): name or value
                for named, name, key, value in _FIELD.findall(record[2])
            }
            if "ROCTX_ID" in fields:
                fields.setdefault("Message", "")
            if rank := _RANK.search(record[1]):
                # Each rank numbers its calls from 1, and a call does not name its process.
                fields["Process_ID"] = rank[1]
            by_keys[tuple(fields)].append([str(number), *fields.values()])

    for keys, records in by_keys.items():
        cells = pl.DataFrame(records, dict.fromkeys(("line", *keys), pl.String), orient="row")
        line_column = pl.col("line").cast(pl.UInt32)
        layout = layout_of(list(keys))
        if layout is None or not {"End_Timestamp", "Timestamp"} & set(keys):
            out.skip_rows(cells.select(line_column), "broken-record", "the record lacks a name or a time")
            continue
        columns = {
            role: pl.nth(position + 1).cast(pl.Categorical if role in _TEXT_ROLES else pl.Int64, strict=False)
            for role, position in layout.columns.items()
        }
        for position in layout.counters:
            columns[f"counter {position}"] = pl.nth(position + 1).cast(pl.Float64, strict=False)
        add_rows(cells.select(line_column, **columns), layout, out)
