"""Reads a whole profiler run: the file that is named, and its siblings for whatever that one lacks."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import polars as pl

from traceformats.model.columns import distinct, relabel
from traceformats.model.problems import TraceError
from traceformats.model.tables import IS_COPY, TableName, Trace
from traceformats.model.vocabulary import ASYNC_COPY
from traceformats.readers.containers.source import Progress, Source
from traceformats.readers.recognize import ATP, Format
from traceformats.readers.runs.files import CTF, format_of, holds_totals, read_file
from traceformats.readers.runs.repairs import drop_repeated_allocations, separate_hsa_ids
from traceformats.readers.runs.siblings import run_of, siblings_of
from traceformats.readers.runs.staleness import is_same_run
from traceformats.symbols import demangle_all, distinct_names

# Among siblings, the cheapest to read comes first. The last two hold all that a run recorded.
_CONTAINERS = ("csv", "text", "sqlite", "json")
_WHOLE_RUN = ("sqlite", "json")

# A part is what is taken from a single file: kernels, copies, markers, counters, or the calls of one API.
_PART: dict[TableName, pl.Expr] = {
    "api": pl.col("domain"),
    "gpu": pl.when(IS_COPY).then(pl.lit("copies")).otherwise(pl.lit("kernels")),
    "markers": pl.lit("markers"),
    "counters": pl.lit("counters"),
    "totals": pl.col("part"),
}


def read(
    path: str | os.PathLike[str],
    *,
    unsaved: Mapping[Path, str] | None = None,
    progress: Progress | None = None,
) -> Trace:
    """Reads a trace file with its siblings, or a folder that holds one run.

    `unsaved` has the text that stands in for some of the files, as in an editor. Damage is listed in the
    result's `skipped`. Raises `TraceError` if there is no good record.
    """
    trace = read_leniently(Path(path), unsaved or {}, progress)
    if trace.is_empty() and trace.skipped:
        more = f" ({len(trace.skipped) - 1} more like it)" if len(trace.skipped) > 1 else ""
        raise TraceError(f"{trace.skipped[0]}{more}; no record is usable")
    if trace.is_empty():
        raise TraceError(f"{path}: this {trace.format} trace holds no GPU work, calls, markers or counters")
    return trace


def read_leniently(path: Path, unsaved: Mapping[Path, str], progress: Progress | None) -> Trace:
    """As `read`, but a trace may have no good record."""

    def source_of(file: Path) -> Source:
        return Source(file, unsaved.get(file), progress)

    try:
        source = source_of(path if path in unsaved else _file_to_read(path))
        format_ = format_of(source)
        trace = _read_run(source, format_, source_of)
    except OSError as error:
        raise TraceError(f"{error.filename or path}: {error.strerror or error}") from None
    if format_.profiler in ("roctracer", "rocprof") or (format_ == CTF and ASYNC_COPY in trace.gpu["name"]):
        separate_hsa_ids(trace)
    drop_repeated_allocations(trace)
    _name_kernels(trace, short=format_ == ATP)
    return trace


def _file_to_read(path: Path) -> Path:
    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise TraceError(f"{path}: a trace must be a file or a folder, not a pipe or a device")
        return path
    if (path / "metadata").is_file():
        return path / "metadata"
    runs: dict[object, Path] = {metadata: metadata for metadata in sorted(path.glob("*/metadata"))}
    notes: list[str] = []
    for source, format_ in _recognized(map(Source, sorted(filter(Path.is_file, path.iterdir()))), notes):
        runs.setdefault((format_.profiler, run_of(source.path, format_.profiler) or source.path), source.path)
    if len(runs) == 1:
        return next(iter(runs.values()))
    if not runs:
        raise TraceError(" ".join([f"{path}: it holds no trace that can be read.", *notes[:3]]))
    examples = ", ".join(str(file.relative_to(path)) for file in list(runs.values())[:5])
    raise TraceError(f"{path}: it holds {len(runs)} runs; name one, such as {examples}")


def _recognized(sources: Iterable[Source], notes: list[str]) -> list[tuple[Source, Format]]:
    """Those that are traces, in the order in which to draw on them. The others get a note."""
    found = []
    for source in sources:
        try:
            found.append((source, format_of(source)))
        except (OSError, TraceError) as error:
            notes.append(f"Left out {error}.")
    return sorted((pair for pair in found if pair[1] != CTF), key=lambda pair: _preference(*pair))


def _preference(source: Source, format_: Format) -> tuple[bool, bool, int]:
    cost = _CONTAINERS.index(format_.container or "text")
    return holds_totals(source, format_), "counter_collection" in source.path.name, cost


def _read_run(named: Source, named_format: Format, source_of: Callable[[Path], Source]) -> Trace:
    run = read_file(named, named_format)
    # Statistics do not say which profiler wrote them.
    writers = ("rocprofv3", "rocprof", "nsys") if holds_totals(named, named_format) else ()
    profiler = next((name for name in writers if run_of(named.path, name)), named_format.profiler)
    found = _recognized(map(source_of, siblings_of(named.path, profiler)), run.notes)
    siblings = [(other, its) for other, its in found if its.profiler == profiler or holds_totals(other, its)]
    # With no prefix to vouch for a sibling, its times must.
    has_prefix = profiler != "rocprofv3" or run_of(named.path, profiler) != ("",)
    if not siblings:
        return run
    run.siblings = [source.path for source, _ in siblings]
    # Counters may have been collected for some kernels only, so their times are the last resort.
    counted_kernels = run.gpu if named_format.container == "csv" and run.counters.height else run.gpu.clear()
    run.gpu = run.gpu.clear() if counted_kernels.height else run.gpu
    has_whole_run = named_format.container in _WHOLE_RUN and not run.skipped
    for source, format_ in siblings:
        if has_whole_run and format_.container in _WHOLE_RUN:
            continue
        try:
            trace = read_file(source, format_)
        except (OSError, TraceError) as error:
            run.notes.append(f"Left out {error}.")
            continue
        same_run = is_same_run(trace, run)
        if same_run is False:
            run.notes.append(f"Left out {source.path.name}: its times show that another run wrote it.")
        elif same_run or has_prefix:
            has_whole_run |= format_.container in _WHOLE_RUN and not trace.skipped
            _merge(run, trace)
    if counted_kernels.height and "kernels" not in _parts(run, "gpu"):
        run.gpu = pl.concat([run.gpu, counted_kernels])
    return run


def _parts(trace: Trace, table: TableName) -> set[str]:
    rows: pl.DataFrame = getattr(trace, table)
    telling = {"api": "domain", "gpu": "kind", "totals": "part"}.get(table)
    sample = distinct(rows[telling]).to_frame() if telling else rows.head(1)
    return set(sample.with_columns(part=_PART[table])["part"])


def _merge(run: Trace, trace: Trace) -> None:
    """Adds the parts that the run lacks. Events are added even where it has their statistics."""
    has_events = {part for table in _PART if table != "totals" for part in _parts(run, table)}
    used = False
    for table, rows in trace.tables().items():
        offered = _parts(trace, table)
        new = offered - has_events - _parts(run, table)
        if new:
            rows = rows if new == offered else rows.filter(_PART[table].is_in(list(new)))
            rows = rows.rechunk().with_columns(file=pl.lit(len(run.files), pl.UInt32))
            setattr(run, table, pl.concat([run.tables()[table], rows]))
            used = True
    # A sibling with nothing readable may be where a missing part should have been.
    if used or (trace.skipped and trace.is_empty()):
        run.files += trace.files
        run.skipped += trace.skipped
        run.notes += trace.notes


def _name_kernels(trace: Trace, *, short: bool) -> None:
    """Makes `name` readable, and keeps the file's own spelling in `symbol`."""
    tables = (trace.gpu, trace.counters, trace.totals)
    symbols = {symbol for table in tables for symbol in distinct(table["name"])}
    known = demangle_all(sorted(symbols))
    # A name that was readable but for its `.kd` is the same kernel as the mangled name with that signature.
    shown = {name: it.signature for name, it in known.items() if it.core == it.signature and not it.variant}
    mangled = {name: symbol for name, symbol in known.items() if name not in shown}
    shown |= distinct_names(mangled, short=short, taken={*symbols, *shown.values()})

    def readable(table: pl.DataFrame) -> pl.Series:
        return relabel(table["name"], lambda name: shown.get(name, name)) if shown else table["name"]

    trace.gpu = trace.gpu.with_columns(readable(trace.gpu), symbol="name")
    counted = readable(trace.counters).fill_null("(unknown kernel)")
    trace.counters = trace.counters.with_columns(counted, symbol="name")
    trace.totals = trace.totals.with_columns(readable(trace.totals), symbol="name")
