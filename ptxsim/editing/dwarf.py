"""Takes build folders out of debug sections. DWARF is addressed by offset, so offsets are moved to fit."""

import re
from collections.abc import Callable, Generator
from typing import NamedTuple

from ptxsim.checker.model.unit import Work
from ptxsim.editing.sections import Section
from ptxsim.editing.source_lines import file_name
from ptxsim.syntax.dwarf import ADDRESS, REFERENCES, SECTION_REFERENCE, STRING, Reader, Unreadable

_COMPILE_UNIT = 0x11
_NAME, _COMPILATION_FOLDER = 0x03, 0x1B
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


class _Reader(Reader):
    def __init__(self, section: Section, at: int = 0) -> None:
        super().__init__(section.content, at)
        self.section = section

    def damaged(self) -> None:
        """Nothing is rewritten on a guess."""
        raise Unreadable

    def rewrite_string(self, rewrite: Renamer) -> None:
        old = self.section.string(self.at)
        self.section.shorten(self.at, rewrite(old))
        self.at += len(old) + 1

    def place_in_info(self, width: int) -> int:
        number = self.number(width)
        found = _PLACE_IN_INFO.fullmatch(self.section.datum(self.at - width))
        return int(found[1]) if found else number


def names_registers(section: Section) -> bool:
    for found in _REGISTER.finditer(section.content):
        name = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(found[0][1:]))
        if name.to_bytes(len(found[0]), "big").lstrip(b"\0").startswith(b"%"):
            return True
    return False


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
            while reader:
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
        self._distances.append(_Distance(reader.section, reader.at, width, measured, start))

    def _strings(self, section: Section) -> None:
        """They are found by label. One that is found by offset would be lost if another became shorter."""
        labels = set(section.labels)
        starts = [0, *(found.end() for found in re.finditer(b"\0", section.content))][:-1]
        for start in starts if labels.issuperset(starts) else ():
            _Reader(section, start).rewrite_string(self._rename)

    def _unit(self, reader: _Reader) -> Work:
        info, start = reader.section, reader.at
        self._note(reader, 4, info, start + 4)
        header = reader.header()
        if ".debug_abbrev" not in self._sections:
            raise Unreadable
        table = _Reader(self._sections[".debug_abbrev"], header.abbreviations).abbreviations()
        references = REFERENCES | {SECTION_REFERENCE: header.address_size if header.version == 2 else 4}
        while reader.at < header.end:
            self._entries.append(reader.at)
            code = reader.number()
            if code and code not in table:
                raise Unreadable
            for attribute, form in table[code].attributes if code else ():
                if form == STRING:
                    reader.rewrite_string(self._rewriter(table[code].tag, attribute))
                elif form in references:
                    self._note(reader, references[form], info, start if form in REFERENCES else 0)
                    reader.take(references[form])
                elif form == ADDRESS:
                    reader.take(header.address_size)
                else:
                    reader.plain(form)
            yield
        if reader.at != header.end:
            raise Unreadable

    def _rewriter(self, tag: int, attribute: int) -> Renamer:
        if attribute == _COMPILATION_FOLDER:
            return lambda _: "."
        return file_name if (tag, attribute) == (_COMPILE_UNIT, _NAME) else self._rename

    def _index(self, reader: _Reader, info: Section) -> None:
        """For each unit: a header, then pairs of an entry's offset and its name."""
        while reader:
            self._note(reader, 4, reader.section, reader.at + 4)
            reader.take(6)
            self._note(reader, 4, info, 0)
            start = reader.place_in_info(4)
            self._note(reader, 4, info, start)
            reader.take(4)
            while reader.section.number(reader.at, 4):
                self._note(reader, 4, info, start)
                reader.take(4)
                reader.rewrite_string(self._rename)
            reader.take(4)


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
