"""Keeping `.file`, `.loc` and DWARF true when modules are combined or cut down."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ptxsim.report import LaunchError
from ptxsim.sources.binaries.items import Item, names_in, renamed
from ptxsim.syntax.dwarf import ADDRESS, REFERENCES, SECTION_REFERENCE, STRING, Reader, encoded

_FILE = re.compile(r"\.file\s+(\d+)\s+(.*\S)")
_FILE_NUMBER = re.compile(r"((?:\.loc|\binlined_at)\s+)(\d+)")
_SECTION_START = re.compile(r"\.debug_(abbrev|info|loc|str|ranges|macinfo)\b")
_DATA = re.compile(r"(?<![\w$])([\w$]+):|\.b(8|16|32|64)\s+([^\s,]+(?:\s*[,+]\s*[^\s,]+)*)")
_DECL_FILE, _CALL_FILE = 0x3A, 0x58
_SIZES = {**REFERENCES, SECTION_REFERENCE: 4, ADDRESS: 8}


def merged(modules: list[list[Item]]) -> list[Item]:
    """The items of all, with one numbering of files, and one section of each name."""
    files: dict[str, int] = {}
    sections: dict[str, list[str]] = {}
    code = []
    for number, items in enumerate(modules, 1):
        stated = (found for item in items if (found := _FILE.match(item.head)))
        numbers = {int(found[1]): files.setdefault(found[2], len(files) + 1) for found in stated}
        own: dict[str, str] = {}
        for item in items:
            if item.kind == "section":
                name = item.head.split()[-1]
                own[name] = own.get(name, "") + item.rest[1:-1]
            elif item.kind != "file":
                code.append(replace(item, rest=_relocated(item.rest, numbers, number)))
        if ".debug_info" in own and any(old != new for old, new in numbers.items()):
            own[".debug_info"] = _renumbered(own[".debug_info"], own.get(".debug_abbrev", ""), numbers)
        for name, body in own.items():
            label = f"{_relocated(name, {}, number)}:" * bool(_SECTION_START.fullmatch(name))
            sections.setdefault(name, []).append(f"{label}\n{_relocated(body, {}, number).strip()}\n")
    return [
        *code,
        *(Item("file", "", "", f".file {number} {file}", "") for file, number in files.items()),
        *(Item("section", "", "", f".section {n}\n", "{\n" + "".join(b) + "}") for n, b in sections.items()),
    ]


def _relocated(text: str, files: Mapping[int, int], module: int) -> str:
    """A section's name stood for the start of the module's own part, which now has a label."""
    text = _FILE_NUMBER.sub(lambda found: f"{found[1]}{files.get(int(found[2]), 0)}", text)
    return _SECTION_START.sub(rf"$L__debug_\1$m{module}", text)


def without_lost_addresses(items: list[Item]) -> list[Item]:
    """As a host's linker does, puts 0 for the address of code or data that was dropped."""
    sections = "".join(item.rest for item in items if item.kind == "section")
    if not (lost := {*names_in(sections)} - {label for label, _, _ in _DATA.findall(sections)}):
        return items
    lost -= {name for item in items if item.name for name in names_in(item.text)}
    zeros = dict.fromkeys(lost, "0")
    return [
        replace(item, rest=renamed(item.rest, zeros)) if item.kind == "section" else item for item in items
    ]


def _data(section: str) -> Iterator[tuple[str, bytes]]:
    """Each label and datum as a line of its own, with its bytes. An address has zeros."""
    for label, bits, values in _DATA.findall(section):
        if label:
            yield f"{label}:", b""
        for value in map(str.strip, values.split(",")) if bits else ():
            yield f".b{bits} {value}", encoded(value, int(bits) // 8) or bytes(int(bits) // 8)


def _renumbered(info: str, abbrev: str, files: Mapping[int, int]) -> str:
    data = [*_data(info)]
    try:
        places = dict(_file_numbers(*(b"".join(part for _, part in one) for one in (data, _data(abbrev)))))
    except (ValueError, LookupError):
        raise LaunchError("the modules cannot be linked: the DWARF of one is unreadable") from None
    lines: list[str] = []
    at = 0
    for line, content in data:
        if content and at in places:
            number = files.get(places[at], 0)
            line = f".b{8 * len(content)} {number if number < 256 ** len(content) else 0}"
        if line.startswith(".b8 ") and lines and lines[-1].startswith(".b8 ") and len(lines[-1]) < 100:
            lines[-1] += "," + line.removeprefix(".b8 ")
        else:
            lines.append(line)
        at += len(content)
    return "\n".join(lines)


def _file_numbers(info: bytes, abbrev: bytes) -> Iterator[tuple[int, int]]:
    """Each with where it is. A compiler writes one table of abbreviations for all of a module's units."""
    reader, abbreviations = Reader(info), Reader(abbrev).abbreviations()
    while reader:
        end = reader.header().end
        while reader and reader.at < end:
            for attribute, form in abbreviations[code].attributes if (code := reader.number()) else ():
                at = reader.at
                if form == STRING:
                    reader.string()
                elif form in _SIZES:
                    reader.take(_SIZES[form])
                elif isinstance(value := reader.plain(form), int) and attribute in (_DECL_FILE, _CALL_FILE):
                    yield at, value
