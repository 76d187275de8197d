"""A trace's summary as tables, for the terminal and for an editor."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from traceformats.symbols import abbreviations

if TYPE_CHECKING:
    from traceformats.analyses.summary import Summary

_TITLES = {
    "kernels": "Kernels",
    "api": "API calls",
    "copies": "Copies",
    "markers": "Markers",
    "operators": "Operators",
}
_TIMING = ("calls", "total_ns", "min_ns", "max_ns", "mean_ns", "share")
_FIGURES = (*_TIMING, "self_ns", "mean_latency_ns", "bytes")  # these three are not in every table
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    """Numbers come first, and the one cell that may be long is last."""
    omitted: int


def duration(nanoseconds: float) -> str:
    for scale, unit in ((1e9, "s"), (1e6, "ms"), (1e3, "µs")):
        if abs(nanoseconds) >= scale:
            return f"{nanoseconds / scale:,.3f} {unit}"
    return f"{nanoseconds:.0f} ns"


def printable(text: str) -> str:
    """A name must not be able to move the cursor or restyle the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def amount(value: float) -> str:
    return f"{value:,.3f}".rstrip("0").rstrip(".")


_Column = tuple[str, str, Callable[[Any], str]]
_TIMES: list[_Column] = [
    ("Share", "share", "{:.1%}".format),
    ("Total", "total_ns", duration),
    ("Self", "self_ns", duration),
    ("Calls", "calls", amount),
    ("Mean", "mean_ns", duration),
    ("Min", "min_ns", duration),
    ("Max", "max_ns", duration),
    ("Latency", "mean_latency_ns", duration),
    ("Bytes", "bytes", amount),
    ("Name", "name", printable),
]
_GPUS: list[_Column] = [
    ("Busy", "busy_ns", duration),
    ("Idle", "idle_ns", duration),
    ("Utilization", "utilization", "{:.1%}".format),
    ("Operations", "operations", amount),
    ("GPU", "name", printable),
]
_COUNTERS: list[_Column] = [
    ("Total", "total", amount),
    ("Mean", "mean", amount),
    ("Dispatches", "dispatches", amount),
    ("Counter", "counter", printable),
    ("GPU", "gpu", printable),
    ("Kernel", "kernel", printable),
]


def tables(summary: "Summary", limit: int | None = None) -> Iterator[Table]:
    lists: Mapping[str, Any] = summary
    sections = [(title, key, _TIMES) for key, title in _TITLES.items()]
    for title, key, columns in [*sections, ("GPUs", "gpus", _GPUS), ("Counters", "counters", _COUNTERS)]:
        if shown := lists[key][:limit]:
            used = [column for column in columns if any(row.get(column[1]) is not None for row in shown)]
            rows = [["" if row.get(at) is None else show(row[at]) for _, at, show in used] for row in shown]
            yield Table(title, [heading for heading, _, _ in used], rows, len(lists[key]) - len(shown))


def as_text(summary: "Summary", limit: int | None = None, width: int | None = None) -> str:
    """With a `width`, names are cut to fit it, as far as they stay distinct."""
    lines = [printable(f"{summary['format']}: {', '.join(summary['files'])}")]
    for table in tables(summary, limit):
        lines += ["", table.title]
        widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
        names = [row[-1] for row in table.rows]
        shown = abbreviations(names, max(width - sum(widths[:-1]) - 2 * len(widths), 30)) if width else {}
        for *figures, name in [table.header, *table.rows]:
            start = "".join(f"  {figure:>{size}}" for figure, size in zip(figures, widths, strict=False))
            lines.append(f"{start}  {shown.get(name, name)}")
        if table.omitted:
            lines.append(f"  and {table.omitted:,} more")
    return "\n".join(lines) + "\n"


def as_csv(summary: "Summary") -> str:
    lists: Mapping[str, Any] = summary
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(("kind", "name", *_FIGURES))
    for kind in _TITLES:
        for entry in lists[kind]:
            writer.writerow((kind, _no_formula(entry["name"]), *map(entry.get, _FIGURES)))
    return text.getvalue()


def _no_formula(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    name = printable(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
