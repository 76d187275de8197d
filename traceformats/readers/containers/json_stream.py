"""Reads the long arrays of a JSON trace a block at a time, and gets past the damage that real ones have.

Counting braces finds the records of a block, and msgspec decodes them in one call. If that fails, or finds
another number of records, the block is taken a record at a time.
"""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any, Generic, TypeVar, cast

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from traceformats.model.problems import Code
from traceformats.readers.collector import Collector
from traceformats.readers.containers.source import MAX_RECORD_BYTES, Source

T = TypeVar("T")

_WINDOW = 1 << 20
_NESTING = np.array([(byte == ord("{")) - (byte == ord("}")) for byte in range(256)])
_GAP = re.compile(rb"[\s,]*")
_KEY = re.compile(rb'"((?:[^"\\]|\\.)*)"\s*:\s*')
_NEXT_RECORD = re.compile(r'\}\s*,\s*(?=\{\s*["}])|\}\s*(?=\]\s*(?:\}\s*$|,\s*"[^"]*"\s*:))')
_NAME = re.compile(
    r'("(?:name|Name|KernelName|args)"\s*:\s*)"(.*?)"(?=\s*(?:,\s*"[\w -]+"\s*:|\}\s*(?:\}\s*)?$))', re.S
)
_JUNK = re.compile(r'.+?(?=\{\s*"|\]\s*\}?\s*\Z|\]\s*,\s*"[^"]*"\s*:)', re.S)
# Kineto divides bytes by a duration that may be zero.
_NOT_FINITE = re.compile(r'("\s*:\s*)-?(?:nan|inf(?:inity)?)(?=\s*[,}])', re.I)
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_LONGEST_REPAIRED = 1 << 15
_STDLIB = json.JSONDecoder(strict=False)


class CutShort(Exception):
    """The document ends early, or its outer structure is broken."""


@dataclass
class Batch(Generic[T]):
    records: list[T]
    lines: NDArray[np.intp]
    offsets: NDArray[np.intp]

    @property
    def places(self) -> pl.DataFrame:
        return pl.DataFrame({"line": self.lines, "offset": self.offsets})

    def where(self, wanted: list[bool]) -> "Batch[T]":
        if all(wanted):
            return self
        kept = np.flatnonzero(np.frombuffer(bytes(wanted), np.bool_))
        return Batch(list(compress(self.records, wanted)), self.lines[kept], self.offsets[kept])


class JsonStream:
    def __init__(self, source: Source, out: Collector) -> None:
        self._blocks = source.blocks()
        self._out = out
        self._buffer = b""
        self._at = 0
        self._exhausted = False
        # Lines are counted up to `_counted`, an index into the buffer, as is the start of that line.
        self._counted = self._line_start = 0
        self._line = 1

    def seek(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        """Moves past the next match, whatever lies before it. The match must be short."""
        while True:
            self._fill(_WINDOW)
            safe_end = len(self._buffer) - (0 if self._exhausted else 256)
            found = pattern.search(self._buffer, self._at)
            if found and found.end() <= safe_end:
                self._at = found.end()
                return found
            self._at = max(self._at, safe_end - 256)
            if self._exhausted:
                return None

    def ends_properly(self) -> bool:
        """After a `seek` that found nothing."""
        return self._buffer.rstrip(b" \t\r\n\x1a\0").endswith((b"}", b"]"))

    def keys(self) -> Iterator[str]:
        """Walks an object. The caller takes or skips each value."""
        self._expect(b"{")
        while self._peek() != b"}":
            key = _KEY.match(self._buffer, self._at)
            if key is None:
                raise CutShort
            self._at = key.end()
            yield key[1].decode(errors="replace")
        self._at += 1

    def items(self) -> Iterator[None]:
        """Walks an array. The caller takes or skips each value."""
        self._expect(b"[")
        while self._peek() != b"]":
            yield
        self._at += 1

    def value(self) -> Any:
        """A whole value, for those that are small."""
        self._peek()
        size = 1 << 16
        while True:
            self._fill(size)
            window = self._buffer[self._at : self._at + size]
            try:
                _, end = _STDLIB.raw_decode(window.decode("latin-1"))
                break
            except (ValueError, RecursionError):
                if len(window) < size or size >= MAX_RECORD_BYTES:
                    raise CutShort from None
                size *= 4
        self._at += end
        return _STDLIB.decode(window[:end].decode(errors="replace"))

    def skip(self) -> None:
        if self._peek() == b"[" and re.compile(rb"\[\s*\{").match(self._buffer, self._at):
            for _ in self.array(msgspec.Raw):
                pass
        else:
            self.value()

    def array(self, record: type[T]) -> Iterator[Batch[T]]:
        self._expect(b"[")
        return self.records(record)

    def records(self, record: type[T]) -> Iterator[Batch[T]]:
        """The objects from here to the end of the array that is open."""
        many = msgspec.json.Decoder(list[record], strict=False)  # type: ignore[valid-type]
        one = msgspec.json.Decoder(record, strict=False)
        while self._peek() != b"]":
            self._fill(_WINDOW)
            yield self._decode_together(many) or self._decode_singly(one)
        self._at += 1

    def report_cut(self) -> None:
        self.report("cut-short", "the JSON breaks off here; the file was cut short or is damaged")

    def report(self, code: Code, message: str) -> None:
        lines, _ = self._places(np.array([min(self._at, len(self._buffer))]))
        self._out.skip(lines.item(), code, message)

    def _decode_together(self, decoder: msgspec.json.Decoder[list[T]]) -> Batch[T] | None:
        window = np.frombuffer(self._buffer, np.uint8)[self._at : self._at + _WINDOW]
        # Only `{`, `|`, `}` and rarer bytes are this high, so one comparison finds the braces.
        candidates = np.flatnonzero(window >= ord("{"))
        steps = _NESTING.take(window.take(candidates))
        depth = np.cumsum(steps)
        starts, ends = candidates[(steps == 1) & (depth == 1)], candidates[(steps == -1) & (depth == 0)] + 1
        count = min(len(starts), len(ends))
        # The array is over at the first record that no comma follows, if that is in this window.
        following = np.minimum(ends[:count], len(window) - 1)
        for _ in range(2):  # Past a line end, which may be CRLF.
            following = np.minimum(following + (window[following] <= ord(" ")), len(window) - 1)
        for index in np.flatnonzero(window[following] != ord(",")):
            gap = _GAP.match(self._buffer, self._at + ends[index])
            if gap and self._buffer[gap.end() : gap.end() + 1] != b"{":
                count = int(index) + 1
                break
        if not count:
            return None
        end = self._at + int(ends[count - 1])
        try:
            records = decoder.decode(b"".join((b"[", memoryview(self._buffer)[self._at : end], b"]")))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return None
        if len(records) != count:
            return None
        places = self._places(starts[:count] + self._at)
        self._at = end
        return Batch(records, *places)

    def _decode_singly(self, decoder: msgspec.json.Decoder[T]) -> Batch[T]:
        records: list[T | str] = []
        starts: list[int] = []
        size = _WINDOW
        while not starts:
            self._fill(size)
            # Latin-1 keeps one character a byte, and so the offsets.
            text = self._buffer[self._at : self._at + size].decode("latin-1")
            at = 0
            while text[at : at + 1] not in ("", "]") and (end := _record_end(text, at)):
                records.append(_decode_record(decoder, text[at:end]))
                starts.append(self._at + at)
                at = end
                while text[at : at + 1] in (",", " ", "\t", "\r", "\n"):
                    at += 1
            if not starts and (len(text) < size or size >= MAX_RECORD_BYTES):
                raise CutShort
            size *= 4
        lines, offsets = self._places(np.array(starts))
        self._at += at
        for record, line in zip(records, lines.tolist(), strict=True):
            if isinstance(record, str):
                self._out.skip(line, "broken-record", record)
        return Batch(cast("list[T]", records), lines, offsets).where([type(r) is not str for r in records])

    def _places(self, starts: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The line of each index into the buffer, and its offset in that line."""
        text = np.frombuffer(self._buffer, np.uint8)[self._counted : starts[-1]]
        line_starts = np.append(self._line_start, np.flatnonzero(text == ord("\n")) + self._counted + 1)
        passed = np.searchsorted(line_starts, starts, side="right") - 1
        places = self._line + passed, starts - line_starts[passed]
        self._line += len(line_starts) - 1
        self._counted, self._line_start = int(starts[-1]), int(line_starts[-1])
        return places

    def _fill(self, size: int) -> None:
        while len(self._buffer) - self._at < size and not self._exhausted:
            block = next(self._blocks, None)
            if block is None:
                self._exhausted = True
                return
            if self._at > self._counted:
                self._places(np.array([self._at]))
            self._buffer = self._buffer[self._at :] + block
            self._line_start -= self._at
            self._at = self._counted = 0

    def _peek(self) -> bytes:
        """The next byte that is no blank or comma."""
        while True:
            self._fill(4096)
            gap = _GAP.match(self._buffer, self._at)
            if not gap or gap.end() == self._at:
                break
            self._at = gap.end()
        if self._at >= len(self._buffer):
            raise CutShort
        return self._buffer[self._at : self._at + 1]

    def _expect(self, opening: bytes) -> None:
        if self._peek() != opening:
            raise CutShort
        self._at += 1


def _record_end(text: str, at: int) -> int | None:
    """None if the record goes on past the text."""
    if text[at] != "{":
        junk = _JUNK.match(text, at)
        return junk.end() if junk else None
    boundary = _NEXT_RECORD.search(text, at)
    likely_end = boundary and boundary.start() + 1
    # An error is slow to make in much text, so the likely record is tried alone, and then ever more.
    while True:
        piece = text[at : boundary and boundary.start() + 1]
        try:
            return at + _STDLIB.raw_decode(piece)[1]
        except json.JSONDecodeError as error:
            if error.pos < len(piece) and not error.msg.startswith("Unterminated"):
                return likely_end
        except (ValueError, RecursionError):
            return likely_end
        if not boundary:
            return None
        boundary = _NEXT_RECORD.search(text, at + 2 * len(piece))


def _decode_record(decoder: msgspec.json.Decoder[T], latin1: str) -> T | str:
    """The record, or why it cannot be read. Profilers write names without escaping them."""
    text = latin1.encode("latin-1").decode(errors="surrogateescape")
    text = _NOT_UTF8.sub(lambda byte: f"\\\\x{ord(byte[0]) & 0xFF:02x}", text)
    try:
        return decoder.decode(text)
    except msgspec.ValidationError as error:
        return f"the record is not an event: {error}"
    except (msgspec.DecodeError, RecursionError):
        pass
    try:
        # A record that breaks off inside its name would swallow the next one.
        if len(text) <= _LONGEST_REPAIRED and len(re.findall(r'"ph"\s*:', text)) <= 1:
            text = _NOT_FINITE.sub(r"\1null", text)
            return decoder.decode(_NAME.sub(lambda field: field[1] + _as_string(field[2]), text))
    except (msgspec.DecodeError, RecursionError):
        pass
    return "the record is not valid JSON"


def _as_string(content: str) -> str:
    try:
        return json.dumps(json.loads(f'"{content}"'))
    except ValueError:
        return json.dumps(content)


def categories(values: list[Any]) -> pl.Series:
    return pl.Series(values, dtype=pl.String).cast(pl.Categorical)


def integers(values: list[Any]) -> pl.Series:
    """Ids that may be numbers, or words such as `stream 7`."""
    # Polars is slow to find that text is no number, and to fill a column that has no values.
    if not values or (values[0] is None and values.count(None) == len(values)):
        return pl.Series([None], dtype=pl.Int64).new_from_index(0, len(values))
    if not isinstance(next(value for value in values if value is not None), str):
        with contextlib.suppress(TypeError, OverflowError):
            return pl.Series(values, dtype=pl.Int64)
    try:
        text = pl.Series(values, dtype=pl.String)
    except (TypeError, OverflowError):
        words = [str(value) if isinstance(value, int | float | str) else None for value in values]
        text = pl.Series(words, dtype=pl.String)
    numbers = text.cast(pl.Int64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    return text.str.extract(r"-?[0-9]+", 0).cast(pl.Int64, strict=False)
