"""The tables that every reader fills."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import polars as pl

from traceformats.model.problems import Skipped

OperationKind = pl.Enum(["kernel", "copy", "fill", "barrier"])
MarkerKind = pl.Enum(["range", "span", "mark", "operator"])
"""A range nests on its thread, a span may end on another, a mark is an instant, an operator is PyTorch's."""

IS_COPY = pl.col("kind").is_in(["copy", "fill"])

_TEXT, _NUMBER = pl.Categorical(), pl.Int64()
_EVENT = {"name": _TEXT, "start": _NUMBER, "end": _NUMBER, "pid": _NUMBER, "tid": _NUMBER}
_PLACE = {"file": pl.UInt32(), "line": pl.UInt32(), "offset": _NUMBER}

TableName = Literal["api", "gpu", "markers", "counters", "totals"]
SCHEMAS: dict[TableName, dict[str, pl.DataType]] = {
    "api": {**_EVENT, "domain": _TEXT, "correlation": _NUMBER, "stream": _NUMBER, **_PLACE},
    "gpu": {
        **_EVENT,
        "kind": OperationKind,
        "symbol": _TEXT,
        "device": _TEXT,
        "queue": _NUMBER,
        "stream": _NUMBER,
        "correlation": _NUMBER,
        "bytes": _NUMBER,
        **_PLACE,
    },
    "markers": {**_EVENT, "kind": MarkerKind, **_PLACE},
    "counters": {
        "name": _TEXT,
        "symbol": _TEXT,
        "counter": _TEXT,
        "value": pl.Float64(),
        "device": _TEXT,
        "dispatch": _NUMBER,
        "start": _NUMBER,
        "pid": _NUMBER,
        **_PLACE,
    },
    "totals": {
        "name": _TEXT,
        "symbol": _TEXT,
        "part": pl.String(),
        "calls": _NUMBER,
        "total": _NUMBER,
        "min": _NUMBER,
        "max": _NUMBER,
        **_PLACE,
    },
}


@dataclass
class Trace:
    """One profiler run. Times are integer nanoseconds, and what a format does not record is null.

    `file` indexes `files`. `line` counts from 1; in a database it is the row. `offset` counts bytes from
    the start of the line in JSON, and from the start of the file in CTF.
    """

    format: str
    files: list[Path]
    api: pl.DataFrame
    gpu: pl.DataFrame
    markers: pl.DataFrame
    counters: pl.DataFrame
    totals: pl.DataFrame
    """The profiler's own statistics. They stand in for the parts of a run whose events were not saved."""
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    siblings: list[Path] = field(default_factory=list)
    """The profiler's other files under the same prefix, whether or not they were used."""

    def tables(self) -> dict[TableName, pl.DataFrame]:
        return {name: getattr(self, name) for name in SCHEMAS}

    def complaints(self, most: int = 20) -> list[str]:
        """The notes and the first records that were skipped, for showing beside a result."""
        rest = "; `warplens trace summary --format json` lists more" if len(self.skipped) > most else ""
        in_part = [f"The trace was read in part{rest}."] if self.skipped else []
        return [*self.notes, *map(str, self.skipped[:most]), *in_part]

    def is_empty(self) -> bool:
        return not any(table.height for table in self.tables().values())
