"""Tells a text trace's format from its start. It imports nothing heavy: an editor asks of every file."""

import re
from dataclasses import dataclass

from traceformats.readers.csv.layout import find_layout


@dataclass(frozen=True)
class Format:
    profiler: str
    """Files of different profilers are never one trace."""
    container: str = ""

    def __str__(self) -> str:
        return f"{self.profiler}-{self.container}" if self.container else self.profiler


ATP = Format("atp")
CTF_METADATA_MAGICS = {b"\x57\x1d\xd1\x75": "<", b"\x75\xd1\x1d\x57": ">"}
"""How metadata that is cut into packets opens, in each byte order."""

# An empty first event and no category but rocprof's own, or else rocprof's arguments.
_ROCPROF_EVENTS = r'(?:\s*\{\s*\}(?!.*?"cat"\s*:\s*"(?!DataFlow))|.*?"BeginNs")'
_SIGNS = [
    (r"\ATraceFileVersion\s*=", ATP),
    (r'\A\{\s*"rocprofiler-sdk-tool"', Format("rocprofv3", "json")),
    (r'\A,\s*\{(?s:.{0,400}?)"ph"\s*:', Format("rocprof", "json")),
    (r'(?s)\A\{(?>.*?"traceEvents"\s*:\s*\[)' + _ROCPROF_EVENTS, Format("rocprof", "json")),
    (r'\A\{(?s:.*?)"(?:traceEvents|deviceProperties)"\s*:\s*\[', Format("kineto", "json")),
    (r'\A\[\s*\{(?=(?s:.{0,2000}?)"ph"\s*:)(?s:.*?)"ts"\s*:', Format("kineto", "json")),
]
RANK_LABEL = r"(?:[^<\n]{0,100}<std(?:out|err)>: ?| *[0-9]+: |\[[0-9]+\] )"
"""What `mpirun --tag-output`, `srun --label` and `mpiexec -prepend-rank` put before each line."""
# These may come after any amount of a program's own output.
_LINE_SIGNS = [
    (
        rf"(?m)^{RANK_LABEL}??[ \t]*(?:\d+:\d+ (?:\d+:\d+ (?:\w+\(|.+:\d+:\d+\s*$)|async-copy:)"
        r'|\d+ \d+:\d+ \d:\d+:"|ROCTracer \()',
        Format("roctracer", "text"),
    ),
    (
        rf"(?m)^{RANK_LABEL}??[ \t]*(?:Domain\(\w+_DOMAIN\)|Dispatch_ID\(\d+\)), \w+\(",
        Format("rocprofv2", "text"),
    ),
]


def recognize(head: str) -> Format | None:
    head = head.lstrip("\ufeff \t\r\n")
    if "\n" not in head:
        head = head.replace("\r", "\n")
    if format_ := _first_match(_SIGNS, head):
        return format_
    layout = find_layout(head)
    return Format(layout.profiler, "csv") if layout else recognize_lines(head)


def recognize_lines(head: str) -> Format | None:
    return _first_match(_LINE_SIGNS, head)


def _first_match(signs: list[tuple[str, Format]], head: str) -> Format | None:
    return next((format_ for sign, format_ in signs if re.search(sign, head)), None)
