"""The little that is needed of a 64-bit little-endian ELF file, read fast enough for each program's start."""

import mmap
import re
import struct
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from ptxsim.report import LaunchError

MAGIC = b"\x7fELF\x02\x01"
HEADER = struct.Struct("<18xH12xQQ8xH2xHH")
_SECTION = struct.Struct("<II16xQQ24x")
_SEGMENT = struct.Struct("<I4xQQ8xQ16x")
_SYMBOL = struct.Struct("<IBxHQQ")
_DYNAMIC = struct.Struct("<qQ")
_EM_CUDA, _SHT_NOBITS, _PT_LOAD, _STT_FUNC, _DT_NEEDED = 190, 8, 1, 2, 1

_RUNTIME_NAME = re.compile(rb"(?:__)?cuda[A-Z]\w*(?=\0)")
# One of `cudaGetErrorString`'s answers, which stripping leaves.
_RUNTIME_MARK = b"CUDA driver version is insufficient for CUDA runtime version"


class Symbol(NamedTuple):
    address: int  # before the loader adds its bias
    size: int


class Header(NamedTuple):
    machine: int
    segments_at: int
    sections_at: int
    segments: int
    sections: int
    names_section: int

    @property
    def tables_end(self) -> int:
        segments_end = self.segments_at + self.segments * _SEGMENT.size
        return max(segments_end, self.sections_at + self.sections * _SECTION.size)


class Elf:
    def __init__(self, data: bytes | mmap.mmap, name: str) -> None:
        self._data = data
        try:
            self._header = header = Header(*HEADER.unpack_from(data))
            rows = [*self._table(_SECTION, header.sections_at, header.sections)]
            names = rows[header.names_section][2] if rows else 0
            self._segments = [*self._table(_SEGMENT, header.segments_at, header.segments)]
            self.sections = {
                self._string(names + at): slice(start, start + size)
                for at, kind, start, size in rows
                if kind != _SHT_NOBITS
            }
        except (struct.error, IndexError, OverflowError):
            raise LaunchError(f"{name} is a damaged ELF file") from None

    @classmethod
    def open(cls, path: Path) -> Self | None:
        """None for another kind of file, such as a script."""
        with path.open("rb") as file:
            if file.read(len(MAGIC)) != MAGIC:
                return None
            return cls(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), str(path))

    def _table(self, row: struct.Struct, start: int, count: int) -> Iterator[tuple[int, ...]]:
        return (row.unpack_from(self._data, start + number * row.size) for number in range(count))

    def _rows(self, row: struct.Struct, section: str) -> Iterator[tuple[int, ...]]:
        content = self.section(section)
        return row.iter_unpack(content[: len(content) - len(content) % row.size])

    def _string(self, at: int) -> str:
        return self._data[at : self._data.find(b"\0", at)].decode(errors="replace")

    def section(self, name: str) -> bytes:
        """Empty if there is none."""
        return self._data[self.sections.get(name, slice(0))]

    @property
    def is_cubin(self) -> bool:
        return self._header.machine == _EM_CUDA

    @property
    def is_stripped(self) -> bool:
        return ".symtab" not in self.sections

    @property
    def has_device_code(self) -> bool:
        return ".nvFatBinSegment" in self.sections

    @cached_property
    def has_static_runtime(self) -> bool:
        """Whether or not it is stripped."""
        constants = self.sections.get(".rodata", slice(0, 0))
        return self._data.find(_RUNTIME_MARK, constants.start, constants.stop) >= 0

    @property
    def needed(self) -> list[str]:
        """The libraries that it names itself."""
        names = self.sections.get(".dynstr", slice(0, 0)).start
        return [self._string(names + at) for tag, at in self._rows(_DYNAMIC, ".dynamic") if tag == _DT_NEEDED]

    def runtime_functions(self) -> dict[str, Symbol]:
        """Those of a statically linked CUDA runtime, and any of the program's own that are named alike."""
        return self.functions_named_as_runtime() if self.has_static_runtime else {}

    def functions_named_as_runtime(self) -> dict[str, Symbol]:
        return self._functions(".symtab", ".strtab", _RUNTIME_NAME)

    def exported_functions(self, pattern: bytes) -> dict[str, Symbol]:
        return self._functions(".dynsym", ".dynstr", re.compile(rb"(?:%s)(?=\0)" % pattern))

    def _functions(self, table: str, strings: str, pattern: re.Pattern[bytes]) -> dict[str, Symbol]:
        names = self.section(strings)
        return {
            name[0].decode(): Symbol(address, size)
            for at, kind, section, address, size in self._rows(_SYMBOL, table)
            if kind & 0xF == _STT_FUNC and section and (name := pattern.match(names, at))
        }

    def symbol_names(self) -> list[str]:
        """By index."""
        names = self.sections.get(".strtab", slice(0, 0)).start
        return [self._string(names + row[0]) for row in self._rows(_SYMBOL, ".symtab")]

    def loaded_bytes(self, address: int, size: int) -> bytes:
        for kind, start, first, length in self._segments:
            if kind == _PT_LOAD and first <= address < first + length:
                return self._data[start + address - first : start + address - first + size]
        return b""

    def address_of(self, offset: int) -> int | None:
        """Where a byte of the file is loaded, before the loader adds its bias."""
        for kind, start, address, size in self._segments:
            if kind == _PT_LOAD and start <= offset < start + size:
                return address + offset - start
        return None
