"""Reads GPU traces, analyses them, and normalises generated files.

    trace = traceformats.read("run_kernel_trace.csv")
    traceformats.summarize(trace)["kernels"][0]

Each name is imported when it is first used, so that `traceformats.symbols` does not load Polars.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from traceformats.analyses.chrome_trace import write_chrome_trace as write_chrome_trace
    from traceformats.analyses.dependencies import launches as launches
    from traceformats.analyses.dependencies import waits as waits
    from traceformats.analyses.lanes import lanes as lanes
    from traceformats.analyses.stacks import call_stacks as call_stacks
    from traceformats.analyses.summary import summarize as summarize
    from traceformats.analyses.timeline import write_timeline as write_timeline
    from traceformats.model.problems import Skipped as Skipped
    from traceformats.model.problems import TraceError as TraceError
    from traceformats.model.tables import Trace as Trace
    from traceformats.readers.runs.reading import read as read

_HOMES = {
    "Skipped": "model.problems",
    "Trace": "model.tables",
    "TraceError": "model.problems",
    "call_stacks": "analyses.stacks",
    "lanes": "analyses.lanes",
    "launches": "analyses.dependencies",
    "read": "readers.runs.reading",
    "summarize": "analyses.summary",
    "waits": "analyses.dependencies",
    "write_chrome_trace": "analyses.chrome_trace",
    "write_timeline": "analyses.timeline",
}


def __dir__() -> list[str]:
    return list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
