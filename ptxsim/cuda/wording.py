"""A finding as a program's user reads it, among the program's own output."""

from pathlib import Path

from ptxsim.launch.names import labels, spellings
from ptxsim.report import Finding

_LONGEST_NAME = 80  # a longer one loses its template arguments


def short_name(kernel: str) -> str:
    return spellings([kernel])[kernel][0]


def describe(found: Finding) -> str:
    """Begins with a `file:line` that a terminal can link."""
    if not found.kernel:  # a mistake of the host's
        hint = "" if found.source else "\n  the line of the call is not known; for C++, build with -g"
        return f"{found.source or 'warplens'}: {found.summary}{hint}"
    kernel = labels([found.kernel])[found.kernel]
    if len(kernel) > _LONGEST_NAME:
        kernel = short_name(found.kernel)
    notes = [f"in `{kernel}`, block {found.block}, thread {found.thread}"]
    if found.count > 1:
        notes.append(f"{found.count:,} times")
    notes += (f"called from {call}" for call in found.calls)
    if found.source:
        file = Path(found.source.file)
        place = (
            f"{file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file}:{found.source.line}"
        )
    else:
        place = "warplens"
        notes.append(f"line {found.line} of the PTX; build with -lineinfo to see the source line")
    return f"{place}: {found.kind}: {found.message}\n  {'; '.join(notes)}"
