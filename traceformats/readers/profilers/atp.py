"""ATP, the trace of CodeXL and the Radeon Compute Profiler, for HSA and OpenCL."""

import html

import polars as pl

from traceformats.model.columns import relabel
from traceformats.model.problems import TraceError
from traceformats.model.vocabulary import ASYNC_COPY, kinds
from traceformats.readers.collector import Collector
from traceformats.readers.containers.lines import numbered_lines, parse
from traceformats.readers.containers.source import Source
from traceformats.readers.markers import Step, pair_markers
from traceformats.readers.profilers.atp_sections import STRUCTURE, Section, find_sections, unescape

_MAX_SECTIONS = 100
_N = "[0-9]+"
# A name that fills its 45 columns runs into the start time.
_CALL = (
    rf"^{_N}[ \t]+(?:(?<name>[A-Za-z0-9_]{{1,44}})[ \t]+|(?<long_name>[A-Za-z0-9_]{{44,}}[A-Za-z_])[ \t]*)"
    rf"(?<start>{_N})[ \t]+(?<end>{_N})(?:[ \t]+(?<tail>.*))?$"
)
_MARKER = (
    rf"^(?:clBeginPerfMarker\s+(?<name>.*?)\s+(?<begin>{_N})(?:\s.*)?"
    rf"|clEndPerfMarker(?:Ex)?\s+(?<end>{_N})(?:\s+(?<new_name>\S+).*)?)$"
)
# A device that fills its 30 columns runs into a kernel's handle or a copy's size.
_FULL_DEVICE = rf"^(\S{{30,}})(0x[0-9A-Fa-f]+ )|^(\S{{29,}}[^0-9 ])({_N})$"
_DEVICE_AND_WORK = rf"^(?<device>.+?)(?: \S+ (?<kernel>\S+) \{{.*| (?<bytes>{_N}))?$"
_UNTIMED_PACKET = r"^\S+\s+\{[^}]*\}\s.*HSA_PACKET_TYPE_(?:BARRIER|AGENT|VENDOR|INVALID)"


def read(source: Source, out: Collector) -> None:
    lines = pl.concat(numbered_lines(source))
    structure = lines.filter(pl.col("text").str.contains(STRUCTURE))
    sections = find_sections(structure.iter_rows(), lines.height)
    if len(sections) > _MAX_SECTIONS:
        raise TraceError(f"{source.path}: it has more than {_MAX_SECTIONS} sections")
    if unknown := ", ".join(repr(section.title) for section in sections if section.content is None):
        if not any(section.content for section in sections):
            raise TraceError(
                f"{source.path}: only HSA's and OpenCL's sections are read, and it has {unknown}"
            )
        out.notes.append(f"Left out the sections that are not HSA's or OpenCL's: {unknown}.")
    call_lines: dict[str | None, pl.DataFrame] = {}
    for section in sections:
        if section.content is None:
            continue
        entries = _entries(lines, section, out)
        match section.content:
            case "calls":
                call_lines[section.api] = entries.select("tid", "entry", call_line="line")
            case "timestamps":
                _add_calls(entries, call_lines.get(section.api), out)
            case "kernels":
                _add_dispatches(entries, out)
            case "markers":
                _add_markers(entries, out)


def _entries(lines: pl.DataFrame, section: Section, out: Collector) -> pl.DataFrame:
    """The section's entries, with their thread and their number in its block. Checks each block's count."""
    body = lines.slice(section.first_line, section.last_line - section.first_line)
    body = body.filter(pl.col("text") != "", ~pl.col("text").str.contains(STRUCTURE))
    blocks = pl.DataFrame(
        [(block.count_line, block.thread) for block in section.blocks],
        {"block": pl.UInt32, "tid": pl.Int64},
        orient="row",
    )
    entries = body.join_asof(blocks, left_on="line", right_on="block", check_sortedness=False)
    found = dict(entries["block"].value_counts().iter_rows())
    if None in found:
        out.skip(section.first_line, "wrong-count", "entries follow the banner with no count before them")
    for block in section.blocks:
        actual = found.get(block.count_line, 0)
        if block.count is None:
            out.skip(block.count_line, "wrong-count", "the thread id is not followed by a count")
        elif block.count != actual:
            follow = "1 entry follows" if actual == 1 else f"{actual} entries follow"
            out.skip(block.count_line, "wrong-count", f"the count is {block.count}, but {follow}")
    return entries.with_columns(entry=pl.int_range(pl.len()).over("block"))


def _word(index: int) -> pl.Expr:
    return pl.col("words").list.get(index, null_on_oob=True)


def _number(index: int) -> pl.Expr:
    return _word(index).cast(pl.Int64, strict=False)


def _split(column: str) -> pl.Expr:
    return pl.col(column).str.extract_all(r"[^ \t]+")


def _readable(rows: pl.DataFrame, what: str, out: Collector) -> pl.DataFrame:
    unreadable = pl.col("start").is_null() | pl.col("end").is_null()
    return out.sound(out.without(rows, unreadable, "broken-record", f"the entry is not {what}"))


def _add_calls(entries: pl.DataFrame, call_lines: pl.DataFrame | None, out: Collector) -> None:
    rows = parse(entries, _CALL, "name", "long_name", "tail")
    # The work that a call put on the device is on the call's own line.
    rows = rows.with_columns(name=pl.coalesce("name", "long_name"), correlation="line")
    rows = _readable(rows, "a type, a function, a start and an end", out)
    work = rows.drop_nulls("tail").with_columns(words=_split("tail"))
    # A copy that the profiler could not time has an id in place of the two times.
    copies = work.filter(pl.col("name").str.starts_with("hsa_amd_memory_async_copy"), _word(1).is_not_null())
    out.add("gpu", copies, name=pl.lit(ASYNC_COPY), kind=pl.lit("copy"), start=_number(0), end=_number(1))
    commands = work.filter(_word(1).str.starts_with("CL_COMMAND_"))
    _add_commands(commands, out)
    if call_lines is not None:
        # A call is placed at its entry in the API section, which shows its arguments.
        rows = rows.join(call_lines.unique(["tid", "entry"]), ["tid", "entry"], "left", maintain_order="left")
        rows = rows.with_columns(line=pl.coalesce("call_line", "line"))
    out.add("api", rows)


def _add_commands(rows: pl.DataFrame, out: Collector) -> None:
    rows = rows.with_columns(command=_word(1))
    command, kind = pl.col("command"), pl.col("kind")
    # Only what follows a device's name tells where it ends, since it may hold spaces.
    rest = pl.col("words").list.slice(10).list.join(" ").str.replace(_FULL_DEVICE, "$1$3 $2$4")
    # A native kernel has the address of its function, and no name.
    is_native = command == "CL_COMMAND_NATIVE_KERNEL"
    rest = pl.when(is_native).then(rest.str.replace(r" 0x\w+$", "")).otherwise(rest)
    rows = rows.with_columns(kind=kinds(rows["command"]), work=rest.str.extract_groups(_DEVICE_AND_WORK))
    work, moves_bytes = pl.col("work").struct, kind.is_in(["copy", "fill"])
    is_cut = (kind == "kernel") & work["kernel"].is_null() & rest.str.contains(" 0x")
    rows = out.without(rows, is_cut, "broken-record", "the kernel's name and size are incomplete")
    device = pl.when(work["kernel"].is_null() & ~moves_bytes).then(rest).otherwise(work["device"])
    rows = rows.with_columns(
        name=pl.coalesce(work["kernel"], command),
        start=_number(4),
        end=_number(5),
        queue=_number(6),
        device=device.replace("", None),
        bytes=pl.when(moves_bytes).then(work["bytes"]),
    )
    out.add("gpu", rows, name=relabel(rows["name"], unescape), device=relabel(rows["device"], unescape))


def _add_dispatches(entries: pl.DataFrame, out: Collector) -> None:
    rows = entries.filter(~pl.col("text").str.contains(_UNTIMED_PACKET)).with_columns(words=_split("text"))
    # Only the last writer has an agent index; before 3.2 the queue is a handle, which is no number here.
    agent_id = pl.when(_word(8).str.starts_with("HSA_PACKET_TYPE_")).then(_word(7)).otherwise(_word(5))
    rows = rows.select(
        "line",
        name=_word(0),
        start=_number(2),
        end=pl.when(_word(4).is_not_null()).then(_number(3)),
        device=pl.format("{} ({})", _word(4), agent_id).fill_null(_word(4)),
        queue=_number(6),
    )
    rows = _readable(rows, "a kernel, a handle, a start, an end and an agent", out)
    # An agent's name has more escapes than a kernel's, such as `&#64;`.
    devices = relabel(rows["device"], lambda agent: html.unescape(unescape(agent)))
    out.add("gpu", rows, name=relabel(rows["name"], unescape), device=devices, kind=pl.lit("kernel"))


def _add_markers(entries: pl.DataFrame, out: Collector) -> None:
    rows = parse(entries, _MARKER, "name", "new_name").with_columns(
        name=pl.coalesce("name", "new_name"),
        time=pl.coalesce("begin", "end"),
        step=pl.when(pl.col("begin").is_null()).then(int(Step.POP)).otherwise(int(Step.PUSH)),
    )
    rows = out.without(rows, pl.col("time").is_null(), "broken-record", "the entry is not a marker")
    pair_markers(rows.with_columns(relabel(rows["name"], unescape)), out)
