"""Compiled PTX cut into its top-level items, with no parsing: enough to move, drop and rename them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ptxsim.report import LaunchError

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_WHOLE_LINE = re.compile(r"\.(?:version|target|address_size|file)\b[^\n]*")
_DELIMITER = re.compile(rf"[{{}};=]|{_STRING}")
_START = re.compile(r"\S")
_KIND = re.compile(r"(?:\.(visible|extern|weak|common)\s+)?\.(\w+)")
# Neither a directive, nor a number, nor an opcode such as the `max` of `max.s32`.
_NAME = re.compile(rf"{_STRING}|(?<![\w$%.:])([A-Za-z_$%][\w$]*+)(?!\.(?![xyzw]\b))")
_BRACKETS = re.compile(r"\((?:[^()]|\([^()]*\))*\)")
_SYMBOLS = ("entry", "func", "global", "const", "shared", "local", "tex")


def names_in(text: str) -> list[str]:
    return [name for name in _NAME.findall(text) if name]


def renamed(text: str, names: Mapping[str, str]) -> str:
    return _NAME.sub(lambda found: names.get(found[1], found[0]), text) if names else text


@dataclass(frozen=True, eq=False)
class Item:
    kind: str  # its directive, without the dot
    linkage: str
    name: str  # of the function or variable, if it is one
    head: str  # up to the body, the initialiser or the semicolon
    rest: str

    @property
    def text(self) -> str:
        return self.head + self.rest

    @property
    def is_function(self) -> bool:
        return self.kind in ("entry", "func")

    @property
    def is_definition(self) -> bool:
        return self.rest != ";" if self.is_function else bool(self.name) and self.linkage != "extern"

    def renamed(self, names: Mapping[str, str]) -> "Item":
        head, rest = renamed(self.head, names), renamed(self.rest, names)
        return replace(self, name=names.get(self.name, self.name), head=head, rest=rest)


def _extent(text: str, start: int) -> tuple[int, int]:
    """Where an item's head ends, and where the item does."""
    if line := _WHOLE_LINE.match(text, start):
        return line.end(), line.end()
    depth, first = 0, None
    for delimiter in _DELIMITER.finditer(text, start):
        if delimiter[0].startswith('"'):
            continue
        first = first or delimiter
        depth += (delimiter[0] == "{") - (delimiter[0] == "}")
        if depth == 0 and delimiter[0] == ("}" if first[0] == "{" else ";"):
            return first.start(), delimiter.end()
    raise _unreadable(text, start)


def _unreadable(text: str, at: int) -> LaunchError:
    line = text.count("\n", 0, at) + 1
    return LaunchError(f"a module's PTX cannot be read from line {line} on: {text[at:].splitlines()[0][:60]}")


def items_of(ptx: str) -> Iterator[Item]:
    """Comments are left out."""
    text, end = _STRING_OR_COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), ptx), 0
    while start := _START.search(text, end):
        if not (found := _KIND.match(text, start.start())):
            raise _unreadable(text, start.start())
        middle, end = _extent(text, start.start())
        head = text[start.start() : middle]
        names = names_in(_BRACKETS.sub(" ", head)) if found[2] in _SYMBOLS else []
        yield Item(found[2], found[1] or "", names[0] if names else "", head, text[middle:end])
