"""The kinds of file that can be normalised, for the command line and the editor alike."""

import re
from collections.abc import Callable
from pathlib import PurePath
from typing import NamedTuple

from traceformats.normalize import Edit, Problem, Result, atp, csv, json, log, opari2


class Kind(NamedTuple):
    name: str
    title: str
    """What the code action for a whole file is called."""
    recognize: Callable[[str], object]
    normalize: Callable[[str, bool], Result]
    """Takes the text, and whether short names are wanted."""
    demangles: bool = True
    """Such a kind is never applied to a program, which would no longer link."""
    caution: str = ""


_PTX_OPENING = re.compile(r"\ufeff?(?:\s++|//[^\r\n]*+|/\*.*?\*/|#[^\r\n]*+)*+\.version\s+\d", re.DOTALL)


def _normalize_ptx(text: str, short: bool) -> Result:
    from ptxsim.editing.normalizing import normalize, warnings

    return Result([Edit(*edit) for edit in normalize(text)], [Problem(*one) for one in warnings(text)])


# A file is of the first kind that recognises it.
KINDS = {
    kind.name: kind
    for kind in (
        Kind("ptx", "Normalise PTX", _PTX_OPENING.match, _normalize_ptx, demangles=False),
        Kind("atp", "Demangle all kernel names", atp.recognize, atp.normalize),
        Kind("json", "Demangle all names", json.recognize, json.normalize),
        Kind(
            "opari2",
            "Normalise OPARI2 output (for comparing, not for linking)",
            opari2.recognize,
            opari2.normalize,
            demangles=False,
            caution="the result is for comparing: OPARI2 files with equal region counts clash when linked",
        ),
        Kind("csv", "Demangle all names", csv.recognize, csv.normalize),
        Kind("log", "Demangle all names", log.recognize, log.normalize),
    )
}

_PROGRAM_SUFFIX = re.compile(
    r"\.(?:ptx|cuh?|hip|cl|[ch](?:c|h|pp|xx|\+\+)?|ii?|in[cl]|f(?:or|tn|77|9[05]|0[38])?|s|asm|ll|mlir|lds?"
    r"|py|rs|go|jl|js|ts|lua|sh|cmake)",
    re.IGNORECASE,
)
_PROGRAM_OPENING = re.compile(
    r"""\ufeff? (?: \s++ | //[^\r\n]*+ | /\*.*?\*/ )*+
    (?: \.(?:version|text|file|section|amdgcn_target)\s | \#\s*+(?:include|define|pragma|ifn?def)\b | \#!/
      | extern\ " | __global__\s | ;\ ModuleID | target\ (?:triple|datalayout) )""",
    re.VERBOSE | re.DOTALL,
)


def is_program(text: str, file_name: str) -> bool:
    """Whether this is PTX or source code."""
    return bool(_PROGRAM_SUFFIX.fullmatch(PurePath(file_name).suffix) or _PROGRAM_OPENING.match(text))


def recognize(text: str, file_name: str = "") -> Kind | None:
    program = is_program(text, file_name)
    kinds = (kind for kind in KINDS.values() if not (program and kind.demangles))
    return next((kind for kind in kinds if kind.recognize(text)), None)
