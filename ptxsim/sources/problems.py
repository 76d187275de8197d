"""The complaints of nvcc and of the tools that it runs, as data for an editor."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_SEVERITY = r"(?:catastrophic |fatal |internal )?(?P<severity>error|warning)(?: #[\w-]+)?"
_FORMS = [
    re.compile(form, re.MULTILINE)
    for form in (
        # nvcc's front end, which may go on to show the line with a caret under it
        rf"^(?P<file>\S.*?)\((?P<line>\d+)\): {_SEVERITY}: (?P<message>.*(?:\n {{10,}}[^\s^].*)*?)"
        r"(?:\n  (?P<shown>.*)\n  (?P<indent>\s*)\^|$(?!\n {10,}\S))",
        rf"^(?P<file>\S.*?):(?P<line>\d+):(?P<column>\d+): {_SEVERITY}: (?P<message>.*)",  # the host compiler
        r"^(?:\S*ld: )?(?P<file>\S.*?):(?P<line>\d+):\S* (?P<message>(?:undefined ref|multiple def).*)",
    )
]


class Problem(NamedTuple):
    file: Path
    line: int
    column: int
    severity: str  # "error" or "warning"
    message: str


def problems_in(complaints: str, source: Path, folder: Path) -> list[Problem]:
    """Of a build that failed. An error that names no place goes to the first line of `source`."""
    problems = []
    for found in (found.groupdict() for form in _FORMS for found in form.finditer(complaints)):
        file, line = folder / found["file"], int(found["line"])
        column = int(found.get("column") or _column(file, line, found.get("shown"), found.get("indent")))
        message = re.sub(r"\n +", "\n", found["message"])
        problems.append(Problem(file, line, column, found.get("severity", "error"), message))
    if not any(problem.severity == "error" for problem in problems):
        problems.append(Problem(source, 1, 1, "error", complaints or "nvcc made no output"))
    return list(dict.fromkeys(problems))  # the passes for the host and for each target repeat each other


def _column(file: Path, line: int, shown: str | None, indent: str | None) -> int:
    """The line is shown as preprocessed: spaces differ, and after a macro the column is not known."""
    with suppress(OSError, IndexError):
        written = file.read_text(errors="replace").split("\n")[line - 1]
        before = "".join((shown or "")[: len(indent or "")].split())
        if found := re.match(r"\s*" + "".join(rf"{re.escape(one)}\s*" for one in before), written):
            return found.end() + 1
    return 1
