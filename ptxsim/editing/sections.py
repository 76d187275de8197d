"""A debug section as bytes, and the lines that change when some of them do."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from ptxsim.checker.model.unit import SLICE, Unit, Work
from ptxsim.syntax.constants import BadConstant
from ptxsim.syntax.dwarf import Reader, Unreadable, encoded
from ptxsim.syntax.statement import Shape

_ROW = re.compile(
    r"(?P<head>\s*\.b\d+\s+) (?P<data>[^/]*?[^/\s]) (?P<gap>\s*) (?P<comment>//.*)?", re.VERBOSE
)


class Row(NamedTuple):
    offset: int
    width: int  # of each datum, in bytes
    statement: int
    data: tuple[str, ...]


@lru_cache(maxsize=1000)
def _layout(shape: Shape) -> tuple[int, list[slice]]:
    """The width of a row's data, and the tokens of each."""
    assert shape.tree is not None
    return int(shape.template[0][2:]) // 8, [
        slice(one.first, one.stop) for one in shape.tree.find_all("datum")
    ]


@lru_cache(maxsize=1000)
def _encoded(datum: str, width: int) -> bytes:
    """What is no number reads as 0."""
    with suppress(BadConstant):
        return encoded(datum, width) or bytes(width)
    return bytes(width)


class Section:
    """Offsets are always those of the text as it was read."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.name = "".join(unit.statements[0].tokens[1:2])
        self.content = bytearray()
        self.rows: list[Row] = []
        self.labels: list[int] = []  # their offsets
        self.is_whole = unit.statements[0].shape.tree is not None  # every statement parses
        self.comments: dict[Row, str] = {}  # new ones
        self._data: dict[Row, list[str | None]] = {}  # new ones; None is cut out
        self._cuts: list[int] = []

    def read(self) -> Work:
        for index, statement in enumerate(self.unit.statements):
            shape = statement.shape
            if shape.tree is None:
                self.is_whole = False
            elif shape.kind == "close":
                break
            elif shape.kind == "label":
                self.labels.append(len(self.content))
            elif shape.kind == "data":
                (width, slices), tokens = _layout(shape), statement.tokens
                data = tuple(["".join(tokens[one]) for one in slices])
                self.rows.append(Row(len(self.content), width, index, data))
                self.content += b"".join([_encoded(datum, width) for datum in data])
            if index % SLICE == 0:
                yield

    def number(self, offset: int, width: int) -> int:
        if offset + width > len(self.content):
            raise Unreadable
        return int.from_bytes(self.content[offset : offset + width], "little")

    def string(self, offset: int) -> str:
        """One character for each byte."""
        return Reader(self.content, offset).string().decode("latin-1")

    def row_at(self, offset: int) -> Row:
        return self.rows[bisect_right(self.rows, offset, key=attrgetter("offset")) - 1]

    def datum(self, offset: int) -> str:
        row = self.row_at(offset)
        return row.data[(offset - row.offset) // row.width]

    def write(self, offset: int, width: int, datum: str | None) -> None:
        row = self.row_at(offset)
        position, within = divmod(offset - row.offset, row.width)
        if row.width != width or within:
            raise Unreadable
        self._data.setdefault(row, list(row.data))[position] = datum

    def shorten(self, offset: int, new: str) -> None:
        """Writes over a string, so that its rows keep the compiler's layout. Strings must come in order."""
        old = self.string(offset)
        if new != old and len(new) <= len(old):
            for at in range(len(old)):
                self.write(offset + at, 1, str(ord(new[at])) if at < len(new) else None)
            self._cuts += range(offset + len(new), offset + len(old))

    def distance(self, start: int, stop: int) -> int:
        """How far apart two offsets are now."""
        return stop - start - bisect_left(self._cuts, stop) + bisect_left(self._cuts, start)

    def changed_lines(self) -> Iterator[tuple[int, str | None]]:
        """Each line, from 0, with its new text or None to drop it."""
        for row in self._data.keys() | self.comments.keys():
            line = self.unit.line_of(row.statement) - 1
            found = _ROW.fullmatch(self.unit.module.source.lines[line])
            if not found or "".join(found["data"].split()) != ",".join(row.data):
                raise Unreadable
            data = (", " if ", " in found["data"] else ",").join(filter(None, self._data.get(row, row.data)))
            comment = self.comments.get(row, found["comment"] or "")
            # LLVM starts its comments in one column.
            padded = data.ljust(len(found["data"]) + len(found["gap"]) - 1) + " " if comment else data
            yield line, found["head"] + padded + comment if data else None
