"""Reads the packets of a CTF trace's stream files into a table for each class of event."""

import contextlib
import functools
import mmap
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from traceformats.readers.collector import Collector
from traceformats.readers.containers.source import Progress, decode
from traceformats.readers.ctf.decoder import Decoder, Field
from traceformats.readers.ctf.model import Array, Metadata, Number, StreamClass, Struct, Type, shape_of

_MAGIC = 0xC1FC1FC1
_MAX_PACKET_HEAD_BYTES = 1024
_BATCH_BYTES = 4 << 20
_DECODING_ERRORS = (struct.error, ValueError, OverflowError)

Wanted = Callable[[str, str], bool]
"""Takes a field's name and the `shape_of` its type."""


def stream_files(folder: Path) -> list[Path]:
    """Whatever else lies in the folder, such as an export, has a name with an extension."""
    files = (path for path in folder.iterdir() if path.is_file() and path.name != "metadata")
    return sorted(path for path in files if not path.name.startswith(".") and _may_be_stream(path))


def _may_be_stream(path: Path) -> bool:
    with path.open("rb") as file:
        return not path.suffix or file.read(4) in (_MAGIC.to_bytes(4, "little"), _MAGIC.to_bytes(4, "big"))


def read_events(
    folder: Path, metadata: Metadata, out: Collector, wanted: Wanted, progress: Progress | None = None
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Batches of events of one name: `@time` in nanoseconds, `@file`, `@offset` and the wanted fields."""
    reader = _Reader(metadata, out, wanted)
    files = stream_files(folder)
    total, done = sum(path.stat().st_size for path in files), 0
    for path in files:
        out.file = len(out.files)
        out.files.append(path)
        with path.open("rb") as file:
            for position in reader.read_file(file, path.stat().st_size):
                yield from reader.drain()
                if progress:
                    progress(folder, (done + position) / max(total, 1))
        done += path.stat().st_size
    out.file = 0


@dataclass
class _Rows:
    """The values of many events in one flat list, which is the cheapest to fill and to cut into columns."""

    name: str
    fields: list[Field]
    values: list[Any] = field(default_factory=list)


class _Reader:
    def __init__(self, metadata: Metadata, out: Collector, wanted: Wanted) -> None:
        self._metadata, self._out, self._wanted = metadata, out, wanted
        self._rows: list[_Rows] = []
        self._header = self._compile_scope(metadata.packet_header)
        self._streams: dict[int, tuple[Callable[..., Any], ...]] = {}

    def read_file(self, file: BinaryIO, size: int) -> Iterator[int]:
        """Pauses, with its position, whenever there is a batch to drain."""
        at = drained = clock = discarded = 0
        while at < size:
            file.seek(at)
            try:
                values, start, stream_id = self._packet_head(file.read(_MAX_PACKET_HEAD_BYTES))
                length = values.get("packet_size", values.get("content_size", 8 * (size - at))) // 8
                used = -(-values.get("content_size", 8 * length) // 8)
                if not start <= used <= length or not length:
                    raise ValueError
            except _DECODING_ERRORS:
                self._out.skip(None, "broken-record", f"no packet starts at byte {at}")
                at = self._next_packet(file, at + 1, size)
                continue
            file.seek(at)
            packet = file.read(min(used, size - at))
            _, decode_events, decoders = self._streams[stream_id]
            stopped, clock = decode_events(packet, start, values.get("timestamp_begin", clock), at, decoders)
            if len(packet) < used:
                self._out.skip(None, "cut-short", f"the file ends inside a packet, after byte {at + stopped}")
            elif stopped < used:
                lost = f"{used - stopped} bytes of its packet were skipped"
                self._out.skip(None, "broken-record", f"the event at byte {at + stopped} is broken; {lost}")
            discarded = max(discarded, values.get("events_discarded", 0))
            at += length
            if at - drained >= _BATCH_BYTES:
                drained = at
                yield min(at, size)
        if discarded:
            self._out.notes.append(f"The tracer discarded {discarded} events of {self._out.files[-1].name}.")
        yield size

    def drain(self) -> Iterator[tuple[str, pl.DataFrame]]:
        for rows in self._rows:
            if not rows.values:
                continue
            step = len(rows.fields) + 2
            columns = {
                "@time": _numbers(rows.values[0::step], pl.UInt64),
                "@offset": pl.Series(rows.values[1::step], dtype=pl.Int64),
            }
            for index, leaf in enumerate(rows.fields, 2):
                columns[leaf.name] = _column(rows.values[index::step], leaf.type)
            rows.values.clear()
            time = self._metadata.clock.nanoseconds(pl.col("@time"))
            yield rows.name, pl.DataFrame(columns).with_columns(time, pl.lit(self._out.file).alias("@file"))

    def _packet_head(self, head: bytes) -> tuple[dict[str, int], int, int]:
        values, start = self._header(head, 0)
        stream_id = values.get("stream_id", next(iter(self._metadata.streams), 0))
        if values.get("magic", _MAGIC) != _MAGIC or stream_id not in self._metadata.streams:
            raise ValueError
        if stream_id not in self._streams:
            stream = self._metadata.streams[stream_id]
            # ROCm declares a thousand classes of event, and only the few that a run has are compiled.
            decoders = functools.cache(functools.partial(self._compile_event, stream))
            read_context = self._compile_scope(stream.packet_context)
            self._streams[stream_id] = read_context, self._compile_loop(stream), decoders
        context, start = self._streams[stream_id][0](head, start)
        return context, start, stream_id

    def _next_packet(self, file: BinaryIO, at: int, size: int) -> int:
        magic = _MAGIC.to_bytes(4, "little" if self._metadata.byte_order == "le" else "big")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            found = content.find(magic, at)
        return size if found < 0 else found

    def _compile_scope(self, scope: Struct) -> Callable[[bytes, int], tuple[dict[str, int], int]]:
        decoder = Decoder(self._metadata.byte_order, "b, p")
        leaves = [leaf for leaf in decoder.scope(scope) if shape_of(leaf.type) == "integer"]
        decoder.end_on_byte(8)
        decoder.line(f"return [{', '.join(leaf.variable for leaf in leaves)}], p")
        read, names = decoder.finish(), [leaf.name for leaf in leaves]

        def by_name(head: bytes, start: int) -> tuple[dict[str, int], int]:
            values, end = read(head, start)
            return dict(zip(names, values, strict=True)), end

        return by_name

    def _compile_loop(self, stream: StreamClass) -> Callable[..., tuple[int, int]]:
        """The function returns where it stopped, and the clock."""
        decoder = Decoder(self._metadata.byte_order, "b, p, t, base, decoders")
        decoder.line(f"size = len(b); event = {next(iter(stream.events), 0)}")
        with decoder.block("try:"), decoder.block("while p < size:"):
            decoder.line("start = p")
            decoder.scope(stream.event_header, is_header=True)
            decoder.end_on_byte(stream.event_context.align)
            decoder.line("p = decoders(event)(b, p, t, base + start)")
            decoder.line("if p == start: raise ValueError")
        decoder.line(f"except {decoder.constant((*_DECODING_ERRORS, KeyError))}: return start, t")
        decoder.line("return size, t")
        return decoder.finish()

    def _compile_event(self, stream: StreamClass, event_id: int) -> Callable[..., int]:
        event = stream.events[event_id]
        decoder = Decoder(self._metadata.byte_order, "b, p, t, offset")
        scopes = (stream.event_context, event.context, event.fields)
        kept: dict[str, Field] = {}
        for leaf in (leaf for scope in scopes for leaf in decoder.scope(scope)):
            if self._wanted(leaf.name, shape_of(leaf.type)):
                kept.setdefault(leaf.name, leaf)  # A context's `thread_id` outranks an argument of that name.
        rows = _Rows(event.name, list(kept.values()))
        self._rows.append(rows)
        decoder.end_on_byte(stream.event_header.align)
        values = "".join(f", {leaf.variable}" for leaf in rows.fields)
        decoder.line(f"{decoder.constant(rows.values.extend)}((t, offset{values}))")
        decoder.line("return p")
        return decoder.finish()


def _column(values: list[Any], type_: Type) -> pl.Series:
    shape = shape_of(type_)
    if shape == "text":
        return _texts(values)
    if shape == "texts":
        return pl.Series([[decode(text) for text in texts] for texts in values], dtype=pl.List(pl.String))
    number = type_.element if isinstance(type_, Array) else type_
    if not isinstance(number, Number):
        return pl.Series(values, dtype=pl.Object)
    dtype = pl.Float64 if number.real else pl.Int64 if number.signed else pl.UInt64
    return _numbers(values, dtype) if number is type_ else pl.Series(map(list, values), dtype=pl.List(dtype))


def _numbers(values: list[Any], dtype: type[pl.DataType]) -> pl.Series:
    if dtype == pl.UInt64:
        with contextlib.suppress(TypeError, OverflowError):
            return pl.Series(values, dtype=pl.Int64).cast(dtype)  # Four times as fast, where the values fit.
    return pl.Series(values, dtype=dtype, strict=False)


def _texts(values: list[bytes]) -> pl.Series:
    try:
        return pl.Series(values, dtype=pl.Binary).cast(pl.String)
    except pl.exceptions.ComputeError:
        return pl.Series([decode(value) for value in values], dtype=pl.String)
