"""The output of the OPARI2 instrumenter, without the two things that differ between runs.

Those are the folder of the source, and an id made from the file's inode and the clock.
"""

import re
from collections.abc import Iterator

from traceformats.normalize import opari2_descriptors
from traceformats.normalize.edits import Edit, Result

STABLE_ID = "000"

_LINE_START = r"(?:(?<![^\r\n])|(?<=\A\ufeff))"
_EVIDENCE = re.compile(
    rf"""{_LINE_START} [ \t]*+ (?:
        \#?include\ ["'][^\r\n]*\.opari\.inc["']
      | \#define\ opari2_ctc_\d
      | \#include\ <opari2/pomp2_\w*lib\.h>\s++(?:\#include\ <opari2/|\#define\ POMP2_DLIST|static\ OPARI2_)
      | (?i:integer|character)[^\r\n!]{{0,40}}\ (?:opari2_region_\d|opari2_ctc_\d|pomp2_lib_get_max_threads)
    )""",
    re.VERBOSE,
)
# What OPARI2 makes of a Fortran file that holds no program unit.
_BARE_FORTRAN = re.compile(r'\r?\n#line 1 "')

# OPARI2 does not escape a path, so it may hold quotes.
_PATH = r'(?P<path>[^\r\n]*?)"(?=[ \t\d]*+(?:[\r\n]|\Z|/[/*]))'
_DIRECTIVE = re.compile(rf'{_LINE_START}#(?:(?:line)? \d+|(?P<include>include)) "{_PATH}')

_INIT = r"POMP2_(?:USER_)?Init_reg_([0-9a-z]+)_\d+\b"
_ID_DEFINITIONS = (
    re.compile(rf"(?:void|subroutine) {_INIT}"),
    re.compile(r"common /cb([0-9a-z]+)/ opari2_region_\d"),
)
_ID_USE = re.compile(rf"\b{_INIT}|/cb([0-9a-z]+)(?=/)")


def recognize(text: str) -> bool:
    mentioned = "opari" in text or "pomp2_" in text
    return bool((mentioned and _EVIDENCE.search(text)) or _BARE_FORTRAN.match(text))


def normalize(text: str, short: bool = False) -> Result:
    descriptors, problems = opari2_descriptors.normalize(text)
    edits: list[Edit] = []
    for edit in sorted([*descriptors, *_folders(text), *_ids(text)]):
        # A folder's name can look like an id. It goes with the folder.
        if not edits or edit.start >= edits[-1].end:
            edits.append(edit)
    return Result(edits, problems)


def _folders(text: str) -> Iterator[Edit]:
    for directive in _DIRECTIVE.finditer(text):
        path, start = directive["path"], directive.start("path")
        if "/" in path and (not directive["include"] or path.endswith(".opari.inc")):
            yield Edit(start, start + path.rindex("/") + 1, "")


def _ids(text: str) -> Iterator[Edit]:
    """Only ids that OPARI2 is seen to define, so that the user's `common /cbdata/` is safe."""
    ids = {match[1] for definition in _ID_DEFINITIONS for match in definition.finditer(text)} - {STABLE_ID}
    for use in _ID_USE.finditer(text) if ids else ():
        group = 1 if use[1] else 2
        if use[group] in ids:
            yield Edit(*use.span(group), STABLE_ID)
