"""The PTX that a cubin was assembled from, where that can still be had."""

import hashlib
import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ptxsim.cache import Cache
from ptxsim.sources.binaries.elf import Elf
from ptxsim.syntax.source import decode

_TEXT_SECTION = ".nv_debug_ptx_txt"
_EMPTIED = re.compile(r"\.section\s+\.debug_\w+\s*\{[^{}]*\}|(?<=\w),\s*debug\b")
_RECORD = struct.Struct("<BBH")  # of `.nv.info`: a form, an attribute, and a value or a size
_SIZED, _REGISTER_COUNT = 4, 0x2F


def functions_of(cubin: Elf) -> list[str]:
    return [name.removeprefix(".text.") for name in cubin.sections if name.startswith(".text.")]


def registers_of(cubin: Elf) -> dict[str, int]:
    """How many each thread of each function uses."""
    records, names, at, counts = cubin.section(".nv.info"), cubin.symbol_names(), 0, {}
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
    """What `-lineinfo` or `-G` leaves of each module in it. ptxas blanks the debug information."""
    texts = (cubin.section(name) for name in cubin.sections if name.startswith(_TEXT_SECTION))
    return [_EMPTIED.sub("", decode(text.replace(b"\0", b"\n"))) for text in texts]
