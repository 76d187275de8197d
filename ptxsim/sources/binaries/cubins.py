"""The PTX that a cubin was assembled from, where that can still be had."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ptxsim.sources.binaries.elf import Elf
from ptxsim.syntax.source import decode

_TEXT_SECTION = ".nv_debug_ptx_txt"
_EMPTIED = re.compile(r"\.section\s+\.debug_\w+\s*\{[^{}]*\}|(?<=\w),\s*debug\b")


def functions_of(cubin: Elf) -> list[str]:
    return [name.removeprefix(".text.") for name in cubin.sections if name.startswith(".text.")]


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
