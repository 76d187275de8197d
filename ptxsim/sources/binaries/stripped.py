"""Finding the runtime's functions in a stripped file, by the toolkit's own copy of that runtime."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ptxsim.report import LaunchError
from ptxsim.sources.binaries.elf import MAGIC, Elf, Symbol
from ptxsim.sources.nvcc import toolkits

# A linker fills in four bytes at each relocation, and may rewrite the instructions around them.
_BEFORE, _AFTER = 4, 12


class _Runtime(NamedTuple):
    code: "np.typing.NDArray[np.uint8]"
    is_fixed: "np.typing.NDArray[np.bool_]"
    landmark: slice  # the longest stretch that no linker changes
    functions: dict[str, Symbol]


@cache
def _runtime_in(archive: Path) -> _Runtime:
    """It has one object, whose code a linker keeps in one piece."""
    content = archive.read_bytes()
    file = Elf(content[content.index(MAGIC) :], str(archive))
    code = np.frombuffer(file.section(".text"), np.uint8)
    places = np.sort(np.frombuffer(file.section(".rela.text"), np.int64)[::3])
    is_fixed = np.ones(len(code), np.bool_)
    is_fixed[np.add.outer(places, np.arange(-_BEFORE, _AFTER)).clip(0, len(code) - 1)] = False
    widest = int(np.diff(places).argmax())
    landmark = slice(int(places[widest]) + _AFTER, int(places[widest + 1]) - _BEFORE)
    return _Runtime(code, is_fixed, landmark, file.functions_named_as_runtime())


def _runtimes() -> Iterator[_Runtime]:
    for archive in (one for toolkit in toolkits() for one in toolkit.glob("lib*/libcudart_static.a")):
        with suppress(OSError, ValueError, LaunchError):
            yield _runtime_in(archive.resolve())


def recognized_functions(file: Elf) -> dict[str, Symbol]:
    """Nothing, unless a toolkit here has the very runtime that was linked into the file."""
    text = file.section(".text")
    for runtime in _runtimes():
        start = text.find(runtime.code[runtime.landmark].tobytes()) - runtime.landmark.start
        if not 0 <= start <= len(text) - len(runtime.code):
            continue
        is_same = np.frombuffer(text, np.uint8, len(runtime.code), start) == runtime.code
        if is_same[runtime.is_fixed].all() and (
            base := file.address_of(file.sections[".text"].start + start)
        ):
            return {name: one._replace(address=base + one.address) for name, one in runtime.functions.items()}
    return {}
