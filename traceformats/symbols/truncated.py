"""Reads what it can of a name that the demangler refuses, which is usually one that a report cut short."""

import re

_OPENING = re.compile(r"_Z(N[rVK]*)?(St)?")
_LENGTH = re.compile(r"L?([1-9]\d{0,3})")


def leading_name(mangled: str) -> str | None:
    """The identifiers that open the name, and a mark for the rest: `cutlass::device_kernel<…`."""
    opening = _OPENING.match(mangled)
    if not opening:
        return None
    nested, position = opening[1], opening.end()
    scopes = ["std"] if opening[2] else []
    while length := _LENGTH.match(mangled, position):
        position = length.end() + int(length[1])
        identifier = mangled[length.end() : position]
        scopes.append("(anonymous namespace)" if identifier.startswith("_GLOBAL__N") else identifier)
        if not nested:
            break
    if not any(scopes):
        return None
    return "::".join(scopes) + ("<…" if mangled.startswith("I", position) else "…")
