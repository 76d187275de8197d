"""Recognises one file by its content, and reads it."""

import importlib
import re

from traceformats.model.columns import relabel
from traceformats.model.problems import TraceError
from traceformats.model.tables import Trace
from traceformats.model.vocabulary import domain_of
from traceformats.readers.collector import Collector
from traceformats.readers.containers.source import Source
from traceformats.readers.csv.layout import fault_in_header, find_layout
from traceformats.readers.recognize import CTF_METADATA_MAGICS, RANK_LABEL, Format, recognize

CTF = Format("ctf")
_CTF_OPENINGS = (b"/* CTF 1.8", *CTF_METADATA_MAGICS)

_ADVICE = {
    rb"\ANVIDIA Tegra Profiler Report": "the format is closed; export it with `nsys export --type sqlite`",
    rb"\APK\x03\x04": "it is a ZIP archive or a workbook; unpack it, or save the sheet as CSV",
    rb"(?s)\A\n.*\x12.(?:/host:|/device:|Task Environment)": "XProf's xplane format is not read; "
    "open it in XProf or TensorBoard, or profile with Nsight Systems or rocprofv3",
    rb"(?s)\A\n.{0,64}[\0-\x08]": "Perfetto's pftrace format is not read; open it at ui.perfetto.dev, "
    "or run rocprofv3 with `--output-format csv`, `json` or `rocpd`",
    rb'\ANVR\0|"?Process ID"?,.*"?Kernel Name|==PROF== ': "Nsight Compute (ncu) measures kernels one by one, "
    "and its reports and CSV are not read; open them in ncu-ui, or record a trace with `nsys profile`",
    rb"Time ?\(%\) +Total Time|Start ?\(\w+\) +(?:Duration|End)": "the text of `nsys stats` is not read; "
    "name the .sqlite file that it made, or run it with `--format csv`",
    rb"(?m)^==\d+== (?:NVPROF|Profiling)": "nvprof's output is not read; record a trace with `nsys profile`",
    rf'(?m)^{RANK_LABEL}"?(?:Start|Name|Time)\b.*,'.encode(): "mpirun or srun has labelled the lines of this "
    "CSV; keep those of one rank, without the labels",
}


def format_of(source: Source) -> Format:
    if source.head.startswith(_CTF_OPENINGS):
        return CTF
    is_database = source.head.startswith(b"SQLite format 3\0")
    if found := _database_format(source) if is_database else recognize(source.head_text):
        return found
    raise _why_unknown(source)


def _database_format(source: Source) -> Format | None:
    from traceformats.readers.containers.database import open_database

    with open_database(source) as database:
        tables = database.tables
    if "StringIds" in tables:
        return Format("nsys", "sqlite")
    if {"rocpd_api", "rocpd_op"} <= tables:
        return Format("rpd", "sqlite")
    if any(table.startswith(("rocpd_kernel_dispatch", "rocpd_metadata")) for table in tables):
        return Format("rocprofv3", "sqlite")
    return Format("rocprof", "sqlite") if tables & {"A", "KERN", "HIP", "HSA", "OPS"} else None


def _why_unknown(source: Source) -> TraceError:
    if not source.head_text.strip():
        cause = f"its gzip stream is damaged: {source.gzip_error}" if source.gzip_error else "it is empty"
    elif advice := next((text for sign, text in _ADVICE.items() if re.search(sign, source.head)), None):
        cause = advice
    elif source.head.startswith(b"SQLite"):
        cause = "the database has none of the tables that rocprof, RPD or Nsight Systems write"
    elif source.head_text.lstrip().startswith(("{", "[")):
        cause = "the JSON has neither `traceEvents` nor `rocprofiler-sdk-tool` near its start"
    else:
        cause = fault_in_header(source.head_text) or (
            "it is not a known kind of trace: no line is a record of ATP, roctracer or rocprofv2, "
            "or a CSV header with the name and time columns of rocprof or Nsight Systems"
        )
    return TraceError(f"{source.path}: {cause}")


def holds_totals(source: Source, format_: Format) -> bool:
    layout = find_layout(source.head_text) if format_.container == "csv" else None
    return layout is not None and layout.content == "totals"


def read_file(source: Source, format_: Format) -> Trace:
    out = Collector(source.path)
    package = "csv" if format_.container == "csv" else "ctf" if format_ == CTF else None
    reader = f"{package}.reading" if package else f"profilers.{str(format_).replace('-', '_')}"
    importlib.import_module(f"traceformats.readers.{reader}").read(source, out)
    if source.gzip_error:
        out.skip(None, "cut-short", f"the gzip stream is damaged, and the rest is lost: {source.gzip_error}")
    trace = out.finish(str(format_))
    trace.api = trace.api.with_columns(domain=relabel(trace.api["name"], domain_of))
    return trace
