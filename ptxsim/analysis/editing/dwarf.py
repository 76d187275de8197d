"""Takes build folders out of debug sections. DWARF is addressed by offset, so offsets are moved to fit."""

import re
from collections.abc import Callable, Generator
from typing import NamedTuple

from ptxsim.analysis.editing.sections import Section, Unreadable
from ptxsim.analysis.editing.sources import file_name
from ptxsim.analysis.unit import Work

# These numbers are those of DWARF 2 to 4. PTX compilers write version 2.
_COMPILE_UNIT = 0x11
_NAME, _COMPILATION_FOLDER = 0x03, 0x1B
_ADDRESS, _STRING, _SECTION_REFERENCE = 0x01, 0x08, 0x10
_REFERENCES = {0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8}  # from the start of their unit
_WIDTHS = {0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x0E: 4, 0x17: 4, 0x19: 0, 0x20: 8, **_REFERENCES}
_VARYING = (0x0D, 0x0F)
_BLOCKS = {0x03: 2, 0x04: 4, 0x0A: 1, 0x09: None, 0x18: None}  # the width of their length
_INDEXES = (".debug_pubnames", ".debug_pubtypes")

_PLACE_IN_INFO = re.compile(r"\.debug_info\+(\d+)")
_EXTENT_IN_COMMENT = re.compile(r"(// Abbrev \[\d+\] )0x([\da-f]+):0x([\da-f]+)(.*)")
# DW_OP_regx, then a register's name as a variable-length number. Its last character, a digit, comes first.
_REGISTER = re.compile(rb"\x90[\xb0-\xb9][\x80-\xff]+[\0-\x7f]")

Renamer = Callable[[str], str]


class _Distance(NamedTuple):
    """A field that holds how far it is from `start` to some later byte."""

    section: Section
    offset: int
    width: int
    measured: Section
    start: int

    def update(self) -> None:
        old = self.section.number(self.offset, self.width)
        new = self.measured.distance(self.start, self.start + old)
        if new != old:
            self.section.write(self.offset, self.width, str(new))


class _Reader:
    def __init__(self, section: Section, offset: int = 0) -> None:
        self.section, self.offset = section, offset

    def fixed(self, width: int) -> int:
        self.offset += width
        return self.section.number(self.offset - width, width)

    def varying(self) -> int:
        value = 0
        for shift in range(0, 133, 7):
            value |= ((byte := self.fixed(1)) & 0x7F) << shift
            if byte < 0x80:
                return value
        raise Unreadable

    def rewrite_string(self, rewrite: Renamer) -> None:
        old = self.section.string(self.offset)
        self.section.shorten(self.offset, rewrite(old))
        self.offset += len(old) + 1

    def place_in_info(self, width: int) -> int:
        number = self.fixed(width)
        found = _PLACE_IN_INFO.fullmatch(self.section.datum(self.offset - width))
        return int(found[1]) if found else number


def names_registers(section: Section) -> bool:
    for found in _REGISTER.finditer(section.content):
        name = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(found[0][1:]))
        if name.to_bytes(len(found[0]), "big").lstrip(b"\0").startswith(b"%"):
            return True
    return False


def _abbreviations(reader: _Reader) -> dict[int, tuple[int, list[tuple[int, int]]]]:
    """The tag of each kind of entry, and its attributes with their forms."""
    table = {}
    while code := reader.varying():
        tag, _has_children = reader.varying(), reader.fixed(1)
        table[code] = tag, list(iter(lambda: (reader.varying(), reader.varying()), (0, 0)))
    return table


class _Rewrite:
    def __init__(self, sections: dict[str, Section], rename: Renamer) -> None:
        self._sections, self._rename = sections, rename
        self._distances: list[_Distance] = []
        self._entries: list[int] = []

    def run(self) -> Work:
        if strings := self._sections.get(".debug_str"):
            self._strings(strings)
        if info := self._sections.get(".debug_info"):
            reader = _Reader(info)
            while reader.offset < len(info.content):
                yield from self._unit(reader)
            for name in self._sections.keys() & _INDEXES:
                self._index(_Reader(self._sections[name]), info)
            for distance in self._distances:
                distance.update()
                yield
            for offset in self._entries:
                _update_comment(info, offset)
                yield
            for section in self._sections.values():
                _update_places(section, info)

    def _note(self, reader: _Reader, width: int, measured: Section, start: int) -> None:
        self._distances.append(_Distance(reader.section, reader.offset, width, measured, start))

    def _strings(self, section: Section) -> None:
        """They are found by label. One that is found by offset would be lost if another became shorter."""
        labels = set(section.labels)
        starts = [0, *(found.end() for found in re.finditer(b"\0", section.content))][:-1]
        for start in starts if labels.issuperset(starts) else ():
            _Reader(section, start).rewrite_string(self._rename)

    def _unit(self, reader: _Reader) -> Work:
        info, start = reader.section, reader.offset
        self._note(reader, 4, info, start + 4)
        length, version, table_offset, address_size = map(reader.fixed, (4, 2, 4, 1))
        if not 2 <= version <= 4 or ".debug_abbrev" not in self._sections:
            raise Unreadable
        table = _abbreviations(_Reader(self._sections[".debug_abbrev"], table_offset))
        widths = _WIDTHS | {_ADDRESS: address_size, _SECTION_REFERENCE: address_size if version == 2 else 4}
        while reader.offset < start + 4 + length:
            self._entries.append(reader.offset)
            code = reader.varying()
            if code and code not in table:
                raise Unreadable
            tag, attributes = table.get(code, (0, []))
            for attribute, form in attributes:
                if form == _STRING:
                    reader.rewrite_string(self._rewriter(tag, attribute))
                    continue
                if form in _REFERENCES or form == _SECTION_REFERENCE:
                    self._note(reader, widths[form], info, start if form in _REFERENCES else 0)
                _skip(reader, form, widths)
            yield
        if reader.offset != start + 4 + length:
            raise Unreadable

    def _rewriter(self, tag: int, attribute: int) -> Renamer:
        if attribute == _COMPILATION_FOLDER:
            return lambda _: "."
        return file_name if (tag, attribute) == (_COMPILE_UNIT, _NAME) else self._rename

    def _index(self, reader: _Reader, info: Section) -> None:
        """For each unit: a header, then pairs of an entry's offset and its name."""
        while reader.offset < len(reader.section.content):
            self._note(reader, 4, reader.section, reader.offset + 4)
            reader.fixed(6)
            self._note(reader, 4, info, 0)
            start = reader.place_in_info(4)
            self._note(reader, 4, info, start)
            reader.fixed(4)
            while reader.section.number(reader.offset, 4):
                self._note(reader, 4, info, start)
                reader.fixed(4)
                reader.rewrite_string(self._rename)
            reader.fixed(4)


def _skip(reader: _Reader, form: int, widths: dict[int, int]) -> None:
    if form in widths:
        reader.offset += widths[form]
    elif form in _VARYING:
        reader.varying()
    elif form in _BLOCKS:
        length = reader.fixed(width) if (width := _BLOCKS[form]) else reader.varying()
        reader.offset += length
    else:
        raise Unreadable


def _update_comment(info: Section, offset: int) -> None:
    """LLVM notes each entry's offset in its unit, and its size."""
    row = info.row_at(offset)
    if found := _EXTENT_IN_COMMENT.search(
        info.unit.module.source.lines[info.unit.line_of(row.statement) - 1]
    ):
        place, size = int(found[2], 16), int(found[3], 16)
        new = info.distance(offset - place, offset), info.distance(offset, offset + size)
        if new != (place, size):
            info.comments[row] = f"{found[1]}{new[0]:#x}:{new[1]:#x}{found[4]}"


def _update_places(section: Section, info: Section) -> None:
    for row in (row for row in section.rows if row.width > 1):
        for position, found in enumerate(map(_PLACE_IN_INFO.fullmatch, row.data)):
            if found and (new := info.distance(0, int(found[1]))) != int(found[1]):
                section.write(row.offset + position * row.width, row.width, f".debug_info+{new}")


def rewritten_lines(sections: list[Section], rename: Renamer) -> Generator[None, None, dict[int, str | None]]:
    """Returns the new text of each changed line, or None to drop it; and nothing unless all is understood."""
    by_name = {section.name: section for section in sections}
    if len(by_name) < len(sections) or not all(section.is_whole for section in sections):
        return {}
    try:
        yield from _Rewrite(by_name, rename).run()
        return dict(line for section in sections for line in section.changed_lines())
    except Unreadable:
        return {}
