"""Finds mangled names in any text."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from traceformats.symbols.demangling import LONGEST_NAME, Symbol, demangle_all
from traceformats.symbols.isolation import Spelling
from traceformats.symbols.wrappers import DOTTED_SUFFIX, SECTION

# The character just matched starts a word, or follows an escaped line break or a terminal's colour code.
_FIRST = r"(?: (?<![\w$].) | (?<=\\[nrt].) | (?<=\[m.) | (?<=\[\dm.) | (?<=[\[;]\d\dm.) )"
# Each branch starts with a literal and only then looks behind, which lets `re` skip ahead quickly.
_NAME = re.compile(
    rf"""
    (?: _ (?=[_ZR]) {_FIRST} (?: _?Z\w | _?R[CNMXYI] | _omp_offloading_ | _nv_static_\d | _device_stub__Z )
      | Z {_FIRST} (?<![+/].) (?: [NZ]\w | TS\w | L?[1-9] )  # Not inside Base64.
      | \$ {_FIRST} (?: _Z | __internal_\d | \w++\$_Z )
      | \. (?=[tn]) {_FIRST} {SECTION} _Z
    )
    (?: \w++ | \$ (?:\w++\.\.(?=\w))*+ )*+              # Rust writes `a::b` as `$LT$a..b`.
    (?: {DOTTED_SUFFIX} (?:\$jit\$\w*\$)? (?![\w$]) )*+
    (?: \ \[clone\ \.kd\] | \ \(\.kd\) )?
    """,
    re.VERBOSE | re.ASCII,
)
_ELLIPSIS = re.compile(r"\.\.\.|…|")


class Occurrence(NamedTuple):
    start: int
    end: int
    name: str


def find_names(text: str, start: int = 0, end: int | None = None) -> Iterator[Occurrence]:
    """Everything that looks like a mangled name, with its wrappers. No demangler runs."""
    for match in _NAME.finditer(text, start, len(text) if end is None else end):
        yield Occurrence(*match.span(), match[0])


def name_at(text: str, position: int) -> Occurrence | None:
    """The name that the position is in or just after. The cost does not grow with the text."""
    nearby = find_names(text, max(0, position - LONGEST_NAME), position + LONGEST_NAME + 1)
    return next((found for found in nearby if found.start <= position <= found.end), None)


def demangle_found(names: Iterable[str], spelling: Spelling = "llvm") -> dict[str, Symbol]:
    """`demangle_all` for names from running text, where an id such as `Z3abc` is not meant as one."""
    return {name: symbol for name, symbol in demangle_all(names, spelling).items() if _meant(name, symbol)}


def _meant(name: str, symbol: Symbol) -> bool:
    if not name.startswith("Z"):
        return True
    qualified = "(" in symbol.signature or "::" in symbol.signature
    return symbol.core.startswith("_Z") and ((len(symbol.short) > 2 and qualified) or bool(symbol.notes))


def demangle_text(text: str, *, short: bool = False) -> str:
    """The text with each name demangled on its own, like `c++filt`: nothing is escaped or kept distinct."""
    occurrences = list(find_names(text))
    symbols = demangle_found(found.name for found in occurrences)
    pieces: list[str] = []
    position = 0
    for start, end, name in occurrences:
        if symbol := symbols.get(name):
            pieces += text[position:start], symbol.short if short else symbol.signature
            # A partial signature ends in an ellipsis of its own.
            ellipsis = _ELLIPSIS.match(text, end) if symbol.partial else None
            position = ellipsis.end() if ellipsis else end
    return "".join([*pieces, text[position:]])
