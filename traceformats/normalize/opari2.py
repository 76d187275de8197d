"""The output of the OPARI2 instrumenter, without the two things that differ between runs.

Those are the folder of the source, and an id made from the file's inode and the clock.
"""

import re
from collections.abc import Iterator

from traceformats.normalize import opari2_descriptors
from traceformats.normalize.edits import Edit, Result

STABLE_ID = "000"

# Each starts with a literal, so that searching any source file for it costs next to nothing.
_EVIDENCE = (
    re.compile(r'#(?<![^\r\n\ufeff].)(?:include "[^"\r\n]*\.opari\.inc"|define opari2_ctc_\d)'),
    re.compile(r"include '(?<= {6}include ')[^'\r\n]*\.opari\.inc'"),
    re.compile(r"opari2_(?:ctc_\d+ ?=&?\s|region_\d+\s+CHARACTER)"),
    re.compile(r"pomp2_lib_get_max_threads\s+logical"),
)
# What OPARI2 makes of a Fortran file that holds no program unit.
_BARE_FORTRAN = re.compile(r'\r?\n#line 1 "')

# OPARI2 does not escape a path, so it may hold quotes.
_PATH = r'(?P<path>[^\r\n]*?)"(?=[ \t\d]*+(?:[\r\n]|\Z|/[/*]))'
_DIRECTIVE = re.compile(rf'#(?<![^\r\n\ufeff].)(?:(?:line)? \d+|(?P<include>include)) "{_PATH}')
# A raw string may hold another program, with line markers of its own. The rest is where none can open.
_LITERAL = re.compile(
    r"""(?P<raw> \b (?:u8|[uUL])? R" (?P<tag>[^\s()\\"]{0,16}) \( (?s:.*?) (?: \)(?P=tag)" | \Z ) )
    | //.* | /\*(?s:.*?)(?:\*/|\Z) | "(?:[^"\\\r\n]|\\.)*+"? | '\\?"'""",
    re.VERBOSE,
)

_INIT = r"POMP2_(?:USER_)?Init_reg_([0-9a-z]+)_\d+\b"
_ID_DEFINITIONS = (
    re.compile(rf"(?:void|subroutine) {_INIT}"),
    re.compile(r"common /cb([0-9a-z]+)/ opari2_region_\d"),
)
_ID_USE = re.compile(rf"\b{_INIT}|/cb([0-9a-z]+)(?=/)")


def recognize(text: str) -> bool:
    return bool(_BARE_FORTRAN.match(text)) or any(evidence.search(text) for evidence in _EVIDENCE)


def normalize(text: str, short: bool = False) -> Result:
    descriptors, problems = opari2_descriptors.normalize(text)
    edits: list[Edit] = []
    for edit in sorted([*descriptors, *_folders(text), *_ids(text)]):
        # A folder's name can look like an id. It goes with the folder.
        if not edits or edit.start >= edits[-1].end:
            edits.append(edit)
    return Result(edits, problems)


def _folders(text: str) -> Iterator[Edit]:
    code = _without_raw_strings(text)
    for directive in _DIRECTIVE.finditer(text):
        path, start = directive["path"], directive.start("path")
        # OPARI2 takes a raw string for code, and may add markers to it. Its own are absolute.
        if code[directive.start()] != "#" and not path.startswith("/"):
            continue
        if "/" in path and (not directive["include"] or path.endswith(".opari.inc")):
            yield Edit(start, start + path.rindex("/") + 1, "")


def _without_raw_strings(text: str) -> str:
    """Blanks them, so that offsets stay."""
    if '.opari.inc"' not in text or 'R"' not in text:  # Fortran's include has single quotes.
        return text
    return _LITERAL.sub(lambda literal: " " * len(literal[0]) if literal["raw"] else literal[0], text)


def _ids(text: str) -> Iterator[Edit]:
    """Only ids that OPARI2 is seen to define, so that the user's `common /cbdata/` is safe."""
    ids = {match[1] for definition in _ID_DEFINITIONS for match in definition.finditer(text)} - {STABLE_ID}
    for use in _ID_USE.finditer(text) if ids else ():
        group = 1 if use[1] else 2
        if use[group] in ids:
            yield Edit(*use.span(group), STABLE_ID)
