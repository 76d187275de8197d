"""Finds the header of a CSV trace, and what each of its columns means."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, starmap
from typing import Literal

Content = Literal["kernels", "operations", "copies", "api", "ranges", "roctx", "counters", "totals"]

MAX_LINES_ABOVE_HEADER = 100

# A column's title is compared in lower case, without punctuation or unit. An earlier title is preferred.
_TITLES = {
    "name": "function kernelname direction message name range operation",
    "operation": "operation",
    "start": "starttimestamp beginns begintimestamp start timestamp",
    "end": "endtimestamp stoptimestamp endns end",
    "duration": "duration",
    "pid": "processid pid",
    "tid": "threadid tid",
    "device": "gpuid agentid device destinationagentid",
    "source": "sourceagentid",
    "queue": "queueid",
    "stream": "streamid strm",
    "correlation": "correlationid corrid",
    "dispatch": "dispatchid index",
    "domain": "domain category",
    "bytes": "bytes",
    "counter": "countername",
    "value": "countervalue",
    "range_id": "roctxid",
    "level": "lvl",
    "calls": "calls numcalls instances count operations",
    "total": "totaldurationns totaltime",
    "min": "minns min minimum",
    "max": "maxns max maximum",
}
_KNOWN_TITLES = {title for titles in _TITLES.values() for title in titles.split()}
# In rocprof v1 and v2, any other column of kernels is a counter. A title that repeats gets a number.
_NOT_COUNTERS = (
    rf"(?:|{'|'.join(_KNOWN_TITLES)}|queueindex|grd|wgr|lds|scr|(?:arch|accum)?[vs]gpr(?:count)?|fbar|sig|obj"
    r"|(?:lds|scratch)(?:per\w+|(?:block)?size)|wavesize|(?:grid|workgroup)size.?|(?:dispatch|complete|duration)ns"
    r"|unnamed|kernelid)\d*"
)
_UNIT = re.compile(r"\(([^\W\d]+)\)\s*$")
_TIME_UNITS = {"ns nsec": 1, "us µs μs usec": 10**3, "ms msec": 10**6, "s sec seconds": 10**9}
_SIZE_UNITS = {"b byte bytes": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9}
_SIZE_UNITS |= {"kib": 2**10, "mib": 2**20, "gib": 2**30}
_SCALES = {unit: scale for units, scale in (_TIME_UNITS | _SIZE_UNITS).items() for unit in units.split()}

_STATISTICS_ROLES = {"calls", "total", "min", "max"}
TIME_ROLES = {"start", "end", "duration", "total", "min", "max"}


@dataclass(frozen=True)
class Layout:
    profiler: str
    content: Content
    header_line: int
    delimiter: str
    titles: list[str]
    columns: dict[str, int]
    """The position of each role in `_TITLES` that the file has."""
    counters: list[int]
    rivals: list[str]
    """Titles that are as fit for a name or a time as the one that was chosen."""

    def scale(self, role: str) -> int:
        """Nanoseconds or bytes in one of the column's units, or 0 if the unit is not known."""
        return _scale(self.titles[self.columns[role]])

    def title_with_unknown_unit(self) -> str | None:
        scaled = (role for role in self.columns if role in TIME_ROLES or role == "bytes")
        return next((self.titles[self.columns[role]] for role in scaled if not self.scale(role)), None)


def _scale(title: str) -> int:
    unit = _UNIT.search(title)
    return _SCALES.get(unit[1].lower(), 0) if unit else 1


def title_key(title: str) -> str:
    return re.sub(r"[\W_]", "", _UNIT.sub("", title)).lower()


def _possible_headers(head: str) -> Iterator[tuple[list[str], int, str]]:
    for number, line in enumerate(islice(io.StringIO(head, newline=None), MAX_LINES_ABOVE_HEADER), 1):
        delimiter = max(",;\t|", key=line.count)
        if line.count(delimiter) >= 2 and len(line) < csv.field_size_limit():
            titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            yield [title.strip() for title in titles], number, delimiter


def find_layout(head: str) -> Layout | None:
    return next(filter(None, starmap(layout_of, _possible_headers(head))), None)


def fault_in_header(head: str) -> str | None:
    """For a file with no layout: what is amiss with a line that looks like a trace's header."""
    for titles, number, _ in _possible_headers(head):
        keys = set(map(title_key, titles))
        if len(keys & _KNOWN_TITLES) >= 3:
            needed = (("name", "names"), ("start", "start times"), ("end", "end times"))
            absent = [what for role, what in needed if not keys & set(_TITLES[role].split())]
            return f"the header on line {number} has no column for {next(iter(absent), 'the GPU or the API')}"
    return None


def layout_of(titles: list[str], header_line: int = 0, delimiter: str = ",") -> Layout | None:
    """Passes over the columns that someone has added, such as a time again in a coarser unit."""
    keys = [title_key(title) for title in titles]
    known = {role: choices.split() for role, choices in _TITLES.items() if set(choices.split()) & set(keys)}
    found = _classify(set(keys), set(known), titles) if "name" in known else None
    if found is None:
        return None
    profiler, content, own_names = found

    def rank(role: str, position: int) -> tuple[bool, int, float]:
        """The profiler's own title is lowest. Only Nsight's state their units."""
        title, key = titles[position], keys[position]
        is_foreign = bool(_UNIT.search(title)) != (profiler == "nsys" and role in TIME_ROLES)
        is_own = role == "name" and key in own_names.split()
        return is_foreign, -1 if is_own else known[role].index(key), _scale(title) or math.inf

    ranked = {
        role: sorted((rank(role, at), at) for at, key in enumerate(keys) if key in choices)
        for role, choices in known.items()
    }
    columns = {role: ranks[0][1] for role, ranks in ranked.items()}
    of_events = columns.keys() - {"name", "domain", *_STATISTICS_ROLES}
    unused = of_events if content == "totals" else _STATISTICS_ROLES
    if {"end", "duration"} <= columns.keys():
        unused = unused | {max("duration", "end", key=lambda role: ranked[role][0][0][::2])}
    columns = {role: position for role, position in columns.items() if role not in unused}
    has_counters = content == "kernels" and profiler != "rocprofv3"
    counters = [
        position
        for position, key in enumerate(keys)
        if has_counters and not re.fullmatch(_NOT_COUNTERS, key) and not _UNIT.search(titles[position])
    ]
    vital = (ranked[role] for role in columns if role == "name" or role in TIME_ROLES)
    rivals = [titles[at] for (best, _), *others in vital for other, at in others if other == best]
    return Layout(profiler, content, header_line, delimiter, titles, columns, counters, rivals)


def _classify(keys: set[str], roles: set[str], titles: list[str]) -> tuple[str, Content, str] | None:
    """The profiler, what the rows are, and the titles that it gives to their names."""
    timed = "start" in roles and bool(roles & {"end", "duration"})
    if {"calls", "totaldurationns"} <= keys:
        return "rocprofv3" if "min" in roles else "rocprof", "totals", "name"
    if {"calls", "total"} <= roles and keys & {"med", "stddev", "minimum"}:
        return "nsys", "totals", "name range operation"
    if {"counter", "value", "dispatch"} <= roles:
        return "rocprofv3", "counters", "kernelname"
    if timed and {"kernelname", "agentid"} <= keys:
        return "rocprofv3", "kernels", "kernelname"
    if timed and {"direction", "sourceagentid"} <= keys:
        return "rocprofv3", "copies", "direction"
    if timed and {"kind", "operation", "correlationid"} <= keys:
        return "rocprofv3", "api", "operation"  # Allocations, which the host does.
    if timed and {"domain", "function"} <= keys and not {"operation", "stoptimestamp"} <= keys:
        return "rocprofv3" if "pid" in roles else "rocprofv2", "api", "function"
    if timed and {"domain", "operation", "kernelname"} <= keys:
        return "rocprofv2", "operations", "kernelname"
    if timed and {"domain", "operation"} <= keys:
        return "rocprofv2", "copies", "operation"
    if {"roctxid", "timestamp"} <= keys:
        return "rocprofv2", "roctx", "message"
    if {"kernelname", "gpuid"} <= keys:
        return "rocprofv2" if "dispatchid" in keys else "rocprof", "kernels", "kernelname"
    # Nsight's titles are the likeliest to be added to another profiler's file, so they are tried last.
    if timed and {"start", "corrid"} <= keys:
        return "nsys", "operations" if "stream" in roles else "api", "name"
    if timed and {"start", "pid", "tid"} <= keys and any(title.endswith(")") for title in titles):
        return "nsys", "ranges", "name"
    return None
