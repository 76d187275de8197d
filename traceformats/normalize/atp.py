"""Kernel names in the ATP traces of CodeXL and the Radeon Compute Profiler."""

import re

from traceformats.normalize.edits import Edit, Result
from traceformats.normalize.renaming import choose_names
from traceformats.readers.profilers.atp_sections import escape, unescape
from traceformats.symbols import demangle_all

_OPENING = re.compile(
    r"(?:^|\A\ufeff)[ \t]*(?:TraceFileVersion=|=====[\w ]*hsa Kernel Timestamp Output=====)", re.MULTILINE
)
_HEAD = 4096
_KERNEL_BANNER = re.compile(r"hsa Kernel Timestamp Output=====[ \t]*(?:\r?(\n)|\r)")
_PIECE = 1 << 16
_FIELD = re.compile(r"[^ \t\r]+")


def recognize(text: str) -> bool:
    return bool(_OPENING.search(text, 0, _HEAD))


def normalize(text: str, short: bool = True) -> Result:
    """Shortens the first field of each kernel row. `short` is ignored: ATP's viewers expect short names."""
    starts, heads = _kernel_rows(text)
    # Most rows repeat a name, so the work is done once for each distinct head, at its first row.
    first_starts = dict(zip(reversed(heads), reversed(starts), strict=True))
    fields = {head: field for head in first_starts if (field := _FIELD.search(head))}
    offsets = {one[0]: first_starts[head] for head, one in fields.items() if one[0].startswith(("Z", "_Z"))}
    symbols = {name: symbol for name, symbol in demangle_all(offsets).items() if symbol.core[0] == "_"}
    taken = {unescape(field[0]) for field in fields.values()}
    new_names, problems = choose_names(offsets, symbols, short=True, taken=taken)
    changes = {
        head: (*field.span(), escape(new_names[field[0]]))
        for head, field in fields.items()
        if field[0] in new_names
    }
    edits = [
        Edit(start + change[0], start + change[1], change[2])
        for start, change in zip(starts, map(changes.get, heads), strict=True)
        if change
    ]
    return Result(edits, sorted(problems))


def _kernel_rows(text: str) -> tuple[list[int], list[str]]:
    """Where each line of the kernel sections starts, and its head: the text up to its first space."""
    starts: list[int] = []
    heads: list[str] = []
    end = 0
    while banner := _KERNEL_BANNER.search(text, end):
        newline, start = banner[1] or "\r", banner.end()
        end = text.find(f"{newline}=====", start - 1) + 1 or len(text)
        # In pieces, which is lighter on memory and lets other threads run.
        while start < end:
            stop = text.find(newline, start + _PIECE, end) + 1 or end
            for line in text[start:stop].split(newline):
                starts.append(start)
                heads.append(line.partition(" ")[0] or line)
                start += len(line) + 1
            start = stop
    return starts, heads
