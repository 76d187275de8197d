"""The bytes of one file, gzipped or not, on disk or in an editor."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from traceformats.model.problems import TraceError

Progress = Callable[[Path, float], None]
"""Called with the file that is being read and the fraction of it that is done."""

BLOCK_BYTES = 4 << 20
HEAD_BYTES = 1 << 18
MAX_RECORD_BYTES = 64 << 20


def decode(data: bytes) -> str:
    """A byte that is not UTF-8 shows as `\\xe9`, so that names in a Windows code page stay distinct."""
    return data.decode(errors="backslashreplace")


@dataclass
class Source:
    path: Path
    text: str | None = None
    progress: Progress | None = None
    gzip_error: str | None = None
    """Set by a read that met the damaged end of a gzip stream."""

    @cached_property
    def gzipped(self) -> bool:
        with self._open() as file:
            return file.read(2) == b"\x1f\x8b"

    @cached_property
    def head(self) -> bytes:
        with closing(self.raw_blocks(HEAD_BYTES, quiet=True)) as blocks:
            return next(blocks, b"")

    @cached_property
    def encoding(self) -> str:
        return json.detect_encoding(self.head)

    @cached_property
    def head_text(self) -> str:
        return self.head.decode(self.encoding, "backslashreplace")

    def report(self, fraction: float) -> None:
        if self.progress:
            self.progress(self.path, fraction)

    def raw_blocks(self, size: int, *, quiet: bool = False) -> Generator[bytes, None, None]:
        with self._open() as file:
            total = file.seek(0, io.SEEK_END)
            file.seek(0)
            # A block that ends with its line need not be copied to cut it there.
            plain = iter(lambda: file.read(size) + file.readline(1 << 16), b"")
            for block in self._unzip(file, size) if self.gzipped else plain:
                if not quiet:
                    self.report(min(file.tell() / max(total, 1), 1))
                yield block

    def blocks(self) -> Iterator[bytes]:
        """The text as UTF-8, cut anywhere. Every line ends in LF or CRLF."""
        blocks = self.raw_blocks(BLOCK_BYTES)
        if self.encoding == "utf-8" and self.head.count(b"\r") <= self.head.count(b"\r\n") + 1:
            return blocks
        decoder = codecs.getincrementaldecoder(self.encoding)("backslashreplace")
        newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
        return (newlines.decode(block, final=not block).encode() for block in chain(blocks, [b""]))

    def line_blocks(self) -> Iterator[bytes]:
        """The text in one or more runs of whole lines. Only the last may lack its line end."""
        rest, is_first = b"", True
        for block in self.blocks():
            cut = block.rfind(b"\n") + 1
            if cut:
                yield rest + block[:cut]
                rest, is_first = b"", False
            rest += block[cut:]
            if len(rest) > MAX_RECORD_BYTES:
                raise TraceError(f"{self.path}: a line is longer than {MAX_RECORD_BYTES >> 20} MB")
        # What follows the last line end of a damaged stream is half a record.
        if is_first or (rest and not self.gzip_error):
            yield b"" if self.gzip_error else rest

    def _open(self) -> BinaryIO:
        return self.path.open("rb") if self.text is None else io.BytesIO(self.text.encode(errors="replace"))

    def _unzip(self, file: BinaryIO, size: int) -> Iterator[bytes]:
        block = bytearray()
        try:
            with gzip.GzipFile(fileobj=file) as unzipped:
                # `read` would throw away what it had gathered when it met the damage.
                while piece := unzipped.read1(size):
                    block += piece
                    if len(block) >= size:
                        yield bytes(block)
                        block.clear()
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            self.gzip_error = str(error)
        if block:
            yield bytes(block)
