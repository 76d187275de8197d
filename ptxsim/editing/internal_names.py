"""nvcc keeps apart the static names of two files by a hash of the path, and often by its process id."""

import re

from ptxsim.checker.model.module import ParsedModule, Symbol
from ptxsim.editing.names import Name, is_section, occurrences, shared_words

# `33_INTERNAL_c213f2dd_4_k_cu__Z1kPfi`: a length, a marker, the hash, the file's name, and more that varies.
_TAG = re.compile(
    r"(?P<length>\d{2,3}) (?P<gap>_??) (?P<marker>_INTERNAL_|_GLOBAL__N__|(?<=_)_)"
    r"[\da-f]{8} _(?P<file>\d{1,3})_",
    re.VERBOSE,
)
_LONGEST_TAIL = 30
_WORD = re.compile(r"[\w$]+", re.ASCII)
_PARAMETER = re.compile(r"_param_\d+$")


def _without_hashes(name: str) -> str:
    pieces: list[str] = []
    done = 0
    while found := _TAG.search(name, done):
        start, file_end = found.start("marker"), found.end() + int(found["file"])
        # The first digit of the length may instead be the last of the name before it.
        lengths = (found["length"], found["length"][1:])
        length = next((one for one in lengths if 0 <= start + int(one) - file_end <= _LONGEST_TAIL), None)
        if length is None:
            break
        tag = f"{found['marker']}00000000_{name[found.start('file') : file_end]}"
        pieces += (name[done : found.end("length") - len(length)], str(len(tag)), found["gap"], tag)
        done = start + int(length)
    return "".join(pieces) + name[done:]


def _is_seen_outside(symbol: Symbol) -> bool:
    """The host finds kernels and variables by name, static ones too."""
    kind = symbol.kind
    if kind.category == "kernel" or (symbol.declaration and symbol.declaration.linkage):
        return True
    # Headers define many objects that are empty, or that no code uses. The host has no use for those.
    is_empty = (kind.type, kind.dimensions) == ("b8", (1,))
    if kind.space not in ("global", "const") or is_empty:
        return False
    found = occurrences(Name(symbol, symbol.name))
    return any(role != "declaration" and not is_section(span.unit) for span, role in found)


class InternalNames:
    def __init__(self, module: ParsedModule, keeps_all: bool) -> None:
        exports = (symbol for unit in module.units for symbol in unit.outline.exports)
        self._kept = {one.name for one in exports if _TAG.search(one.name) and _is_seen_outside(one)}
        self._keeps_all = keeps_all
        # Two files of one name may have been linked into the module.
        words = frozenset[str]().union(*map(shared_words, module.units))
        self._keeps_all |= len(set(map(self.rename, words))) < len(words)

    def rename(self, name: str) -> str:
        if self._keeps_all or not _TAG.search(name) or _PARAMETER.sub("", name) in self._kept:
            return name
        return _without_hashes(name)

    def rename_within(self, text: str) -> str:
        return _WORD.sub(lambda found: self.rename(found[0]), text) if _TAG.search(text) else text
