"""Chooses what each mangled name of a file becomes. The kinds of file differ only in how they escape it."""

import re
from collections.abc import Callable, Iterable, Mapping

from traceformats.normalize.edits import Edit, Problem, Result
from traceformats.symbols import Symbol, demangle_all, demangle_found, distinct_names, find_names

_SURELY_MANGLED = re.compile(r"_Z[NZL]*\d")
_QUOTED_CHARACTERS = 60


def choose_names(
    offsets: Mapping[str, int], symbols: Mapping[str, Symbol], *, short: bool, taken: Iterable[str]
) -> tuple[dict[str, str], list[Problem]]:
    """The new names. `offsets` says where each name that might be mangled first occurs."""
    inner = {name: [found.name for found in find_names(symbols[name].signature)] for name in symbols}
    readable = demangle_all(name for names in inner.values() for name in names)
    usable, problems = {}, []
    for name, offset in offsets.items():
        symbol = symbols.get(name)
        if symbol and any(each in readable and not readable[each].partial for each in inner[name]):
            # A second run would demangle the result again.
            problems.append(_left(name, offset, "holds another mangled name"))
        elif symbol and not symbol.partial:
            usable[name] = symbol
        elif _SURELY_MANGLED.match(name):
            problems.append(_left(name, offset, "is cut short, malformed or too complex"))
    return distinct_names(usable, short=short, taken=taken), problems


def _left(name: str, offset: int, why: str) -> Problem:
    shown = name if len(name) <= _QUOTED_CHARACTERS else name[:_QUOTED_CHARACTERS] + "..."
    return Problem(offset, f"{shown!a} {why}, and stays mangled")


def rename_everywhere(
    text: str, *, short: bool, taken: Iterable[str] = (), escape: Callable[[str], str] = str
) -> Result:
    """An edit for each mangled name, wherever it stands."""
    occurrences = list(find_names(text))
    offsets = {name: start for start, _, name in reversed(occurrences)}
    new_names, problems = choose_names(offsets, demangle_found(offsets), short=short, taken=taken)
    escaped = {name: escape(new) for name, new in new_names.items()}
    edits = [Edit(start, end, escaped[name]) for start, end, name in occurrences if name in escaped]
    return Result(edits, sorted(problems))
