"""`warplens trace`: the summary, the timeline and the export of a profiler's output."""

import atexit
import gc
import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

import traceformats
from traceformats.symbols import DemanglerUnavailable
from warplens import trace_report
from warplens.cli import PROBLEMS_FOUND, BadInput

# How often progress is shown, and so how long a read may last in silence.
_TERMINAL_SECONDS, _LOG_SECONDS = 0.5, 3

_trace_argument = click.argument("path", metavar="TRACE", type=click.Path(path_type=Path))
_FILE = click.Path(dir_okay=False, path_type=Path)
_output_option = click.option("-o", "--output", required=True, type=_FILE, help="The file to write.")


@click.group()
def command() -> None:
    """Read a GPU profiler's output.

    TRACE is a file from rocprof (v1, v2 or v3), roctracer, RPD, Nsight Systems, PyTorch or CodeXL, gzipped
    or not, or a folder that holds one run. The other files of the same run are read with it.
    """
    # The garbage collector would find nothing, and add a tenth to the time of a large trace.
    gc.disable()
    atexit.register(gc.freeze)
    click.get_current_context().call_on_close(gc.enable)
    # Polars reads these as it loads. With one arena of huge pages it takes half as many page faults.
    os.environ.setdefault("POLARS_THP", "1")
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start threads that nothing here uses.


@command.command()
@_trace_argument
@click.option("--format", "format_", type=click.Choice(["text", "json", "csv"]), default="text")
@click.option("--top", type=click.IntRange(min=1), metavar="N", help="In text, show N rows of each table.")
def summary(path: Path, format_: str, top: int | None) -> None:
    """Time per kernel, API call, copy and marker range."""
    with _reading(path) as trace, _writing("the summary"):
        result = traceformats.summarize(trace)
        if format_ == "json":
            text = json.dumps(result, indent=2) + "\n"
        elif format_ == "csv":
            text = trace_report.as_csv(result)
        else:
            width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
            text = trace_report.as_text(result, top, width)
        click.echo(text.encode(errors="replace"), nl=False)


@command.command()
@_trace_argument
@_output_option
def timeline(path: Path, output: Path) -> None:
    """Write one self-contained HTML page."""
    with _reading(path) as trace, _writing(output):
        traceformats.write_timeline(trace, output)


@command.command()
@_trace_argument
@_output_option
def export(path: Path, output: Path) -> None:
    """Write Chrome trace JSON with flow arrows, for Perfetto."""
    with _reading(path) as trace, _writing(output):
        traceformats.write_chrome_trace(trace, output)


@contextmanager
def _reading(path: Path) -> Iterator["traceformats.Trace"]:
    """What was skipped is told last, where it is not scrolled away."""
    try:
        with _progress() as report:
            trace = traceformats.read(path, progress=report)
        yield trace
    except (traceformats.TraceError, DemanglerUnavailable) as error:
        raise BadInput(trace_report.printable(str(error))) from None
    for complaint in trace.complaints():
        click.echo(trace_report.printable(complaint), err=True)
    if trace.skipped:
        sys.exit(PROBLEMS_FOUND)


@contextmanager
def _writing(output: Path | str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly.
    except OSError as error:
        raise BadInput(f"cannot write {output}: {error.strerror}") from None


@contextmanager
def _progress() -> Iterator[Callable[[Path, float], None]]:
    """A terminal gets one line that changes and then goes, and a log a line now and then."""
    clear, end = ("\r\x1b[K", "") if sys.stderr.isatty() else ("", "\n")
    pause = _TERMINAL_SECONDS if clear else _LOG_SECONDS
    due = time.monotonic() + pause

    def report(file: Path, fraction: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            line = f"Reading {trace_report.printable(file.name)}: {fraction:.0%}"
            click.echo(clear + line + end, nl=False, err=True)
            due = time.monotonic() + pause

    try:
        yield report
    finally:
        click.echo(clear, nl=False, err=True)
