"""The PTX that a cubin was assembled from, where that can still be had."""

import hashlib
import json
import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ptxsim.cache import Cache
from ptxsim.sources.binaries.elf import Elf
from ptxsim.sources.binaries.line_tables import Row, source_lines
from ptxsim.syntax.source import decode

_TEXT_SECTION = ".nv_debug_ptx_txt"
_EMPTIED = re.compile(r"\.section\s+\.debug_\w+\s*\{[^{}]*\}|(?<=\w),\s*debug\b")
_INSTRUCTION = re.compile(r"[\s{]*[@a-z]")
_RECORD = struct.Struct("<BBH")  # of `.nv.info`: a form, an attribute, and a value or a size
_SIZED, _REGISTER_COUNT = 4, 0x2F


def functions_of(cubin: Elf) -> list[str]:
    return [name.removeprefix(".text.") for name in cubin.sections if name.startswith(".text.")]


def registers_of(cubin: Elf) -> dict[str, int]:
    """How many each thread of each function uses."""
    records, at, counts = cubin.section(".nv.info"), 0, {}
    names = cubin.symbol_names() if records else []
    with suppress(struct.error, IndexError):
        while at < len(records):
            form, attribute, size = _RECORD.unpack_from(records, at)
            at += _RECORD.size
            if (form, attribute) == (_SIZED, _REGISTER_COUNT):
                symbol, count = struct.unpack_from("<II", records, at)
                counts[names[symbol]] = count
            at += size if form == _SIZED else 0
    return counts


def remember_ptx(image: bytes, ptx: bytes) -> None:
    """On disk, since a program may keep the cubin for its next run."""
    Cache("cubins", "1").write(hashlib.sha256(image).hexdigest(), ptx)


def remembered_ptx(image: bytes) -> str:
    return decode(Cache("cubins", "1").read(hashlib.sha256(image).hexdigest()) or b"")


def cached_ptx(image: bytes, cubin: Elf, folders: Iterable[Path]) -> str | None:
    """Triton's cache has a folder for each compilation, with `KERNEL.cubin` beside `KERNEL.ptx`."""
    names = functions_of(cubin)
    for compilation in (one for folder in folders for one in folder.glob("*")):
        for name in names:
            with suppress(OSError):
                file = compilation / f"{name}.cubin"
                if file.stat().st_size == len(image) and file.read_bytes() == image:
                    return decode(file.with_suffix(".ptx").read_bytes())
    return None


def embedded_ptx(cubin: Elf) -> list[str]:
    """What `-lineinfo` or `-G` leaves of each module in it. ptxas blanks the debug information,
    so source lines are put back from the cubin's own tables.
    """
    names = [name for name in cubin.sections if name.startswith(_TEXT_SECTION)]
    found, texts = source_lines(cubin) if names else {}, []
    for name in names:
        sources = {line: row for (section, line), row in found.items() if section == name or len(names) == 1}
        lines = decode(cubin.section(name).replace(b"\0", b"\n")).split("\n")
        texts.append(_EMPTIED.sub("", _with_sources(lines, sources)))
    return texts


def _with_sources(lines: list[str], sources: dict[int, Row]) -> str:
    """An instruction that has no machine code of its own stays with the one before it."""
    files: dict[str, int] = {}
    for number, row in sources.items():
        if (
            0 < number <= len(lines)
            and _INSTRUCTION.match(lines[number - 1])
            and _starts_statement(lines, number - 1)
        ):
            file = files.setdefault(row.file, len(files) + 1)
            lines[number - 1] = f".loc {file} {row.line} 0\n{lines[number - 1]}"
    return "\n".join(
        [
            *lines,
            *(f".file {number} {json.dumps(file, ensure_ascii=False)}" for file, number in files.items()),
            "",
        ]
    )


def _starts_statement(lines: list[str], index: int) -> bool:
    before = next((text for at in range(index - 1, -1, -1) if (text := lines[at].strip())), "")
    return before.endswith((";", ":", "{", "}"))
