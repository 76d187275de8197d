"""Kernel names in the ATP traces of CodeXL and the Radeon Compute Profiler."""

import re
from collections.abc import Iterator

from traceformats.normalize.edits import Edit, Result
from traceformats.normalize.renaming import choose_names
from traceformats.symbols import demangle_all

_OPENING = re.compile(
    r"(?:^|\A\ufeff)[ \t]*(?:TraceFileVersion=|=====[\w ]*hsa Kernel Timestamp Output=====)", re.MULTILINE
)
_HEAD = 4096
_KERNEL_BANNER = re.compile(r"hsa Kernel Timestamp Output=====[ \t]*(?:\r?(\n)|\r)")
_SPACE = re.compile(r"&nbsp;?")


def recognize(text: str) -> bool:
    return bool(_OPENING.search(text, 0, _HEAD))


def normalize(text: str, short: bool = True) -> Result:
    """Shortens the first field of each kernel row. `short` is ignored: ATP's viewers expect short names."""
    rows = list(_kernel_rows(text))
    names = [row[1] for row in rows]
    first_rows = dict(zip(reversed(names), reversed(rows), strict=True))
    offsets = {name: row.start(1) for name, row in first_rows.items() if name.startswith(("Z", "_Z"))}
    symbols = {name: symbol for name, symbol in demangle_all(offsets).items() if symbol.core[0] == "_"}
    taken = {_decode(name) for name in first_rows}
    new_names, problems = choose_names(offsets, symbols, short=True, taken=taken)
    encoded = {name: _encode(new) for name, new in new_names.items()}
    edits = [
        Edit(row.start(1), row.end(), new)
        for row, new in zip(rows, map(encoded.get, names), strict=True)
        if new
    ]
    return Result(edits, sorted(problems))


def _kernel_rows(text: str) -> Iterator[re.Match[str]]:
    """The first field of each line of the kernel sections. The count is among them, but is no name."""
    position = 0
    while banner := _KERNEL_BANNER.search(text, position):
        # One literal to look for is several times as fast as either of two.
        newline = banner[1] or "\r"
        start = banner.end() - 1
        position = text.find(f"{newline}=====", start)
        if position < 0:
            position = len(text)
        yield from re.compile(rf"{newline}[ \t]*+([^ \t\r\n]++)").finditer(text, start, position)


def _encode(name: str) -> str:
    return name.replace(" ", "&nbsp;").replace(",", "&comma;")


def _decode(name: str) -> str:
    return _SPACE.sub(" ", name).replace("&comma;", ",")
