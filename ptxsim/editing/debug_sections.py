"""What normalising needs of debug sections. DWARF is addressed by offset, so only labelled strings change."""

import re
from collections.abc import Callable, Iterator

from ptxsim.checker.model.module import Unit

_BYTES = re.compile(r"\s*\.b8\s+(\d{1,3}(?:,\s*\d{1,3})*)\s*(?://.*)?", re.ASCII)
# DW_OP_regx, then a register's name as a LEB128 number. Its last character, a digit, comes first.
_REGISTER = re.compile("\x90[\xb0-\xb9][\x80-\xff]+[\0-\x7f]")


def name_of(section: Unit) -> str:
    return "".join(section.statements[0].tokens[1:2])


def _rows(section: Unit) -> Iterator[tuple[int, str]]:
    """Each statement's line, from 0, and a character for each byte of it, if it is a line of plain bytes."""
    for index in range(len(section.statements)):
        line = section.line_of(index) - 1
        found = _BYTES.fullmatch(section.module.source.lines[line])
        yield line, "".join(chr(int(byte)) for byte in found[1].split(",")) if found else ""


def names_registers(section: Unit) -> bool:
    for found in _REGISTER.findall("".join(text for _, text in _rows(section))):
        name = sum((ord(byte) & 0x7F) << 7 * at for at, byte in enumerate(found[1:]))
        if name.to_bytes(len(found), "big").lstrip(b"\0").startswith(b"%"):
            return True
    return False


def renamed_strings(section: Unit, rename: Callable[[str], str]) -> dict[int, str | None]:
    """The new text of each changed line of `.debug_str`, or None to drop it."""
    strings: list[dict[int, str]] = []
    for statement, (line, text) in zip(section.statements, _rows(section), strict=True):
        if statement.shape.kind == "label":
            strings.append({})
        elif statement.shape.kind == "data":
            if not strings or not text:
                return {}
            strings[-1][line] = text
    changes: dict[int, str | None] = {}
    for rows in strings:
        old = "".join(rows.values())
        if "\0" in old[:-1]:  # A string without a label is found by its offset.
            return {}
        if (new := rename(old)) != old:
            changes |= dict.fromkeys(rows)
            changes[min(rows)] = ".b8 " + ",".join(str(ord(one)) for one in new)
    return changes
