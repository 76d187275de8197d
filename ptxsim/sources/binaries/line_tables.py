"""Source lines for the PTX in a cubin. One table takes machine code to PTX lines, another to source lines."""

import os
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ptxsim.sources.binaries.callsites import CallSite
from ptxsim.sources.binaries.elf import Elf
from ptxsim.syntax.dwarf import Reader

_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _CONST_ADD_PC, _FIXED_ADVANCE_PC = (
    0,
    1,
    2,
    3,
    4,
    8,
    9,
)
_END_SEQUENCE, _INLINED_CALL = 1, 0x90
_SIGNED_FORM = 0x0D


class Row(NamedTuple):
    address: int
    file: str
    line: int
    call: "Row | None"  # where it was inlined


def _signed_byte(reader: Reader) -> int:
    return int.from_bytes(reader.take(1), signed=True)


def _sequences(section: bytes) -> Iterator[list[Row]]:
    """One for each function, with a last row for its end."""
    units = Reader(section)
    while units:
        unit = Reader(units.take(units.number(4)), 2)
        program_at = unit.number(4) + unit.at
        step, _ = unit.number(1), unit.number(1)
        line_base, line_range, first_special = _signed_byte(unit), unit.number(1), unit.number(1)
        operands, folders, files = unit.take(first_special - 1), [b"", *iter(unit.string, b"")], [""]
        for name in iter(unit.string, b""):
            files.append(str(Path(os.fsdecode(bytes(folders[unit.number()])), os.fsdecode(bytes(name)))))
            unit.number(), unit.number()
        unit.at, rows, address, file, line, call = program_at, list[Row](), 0, 1, 1, None
        while unit:
            opcode = unit.number(1)
            if opcode >= first_special:
                advance, lines = divmod(opcode - first_special, line_range)
                address, line, opcode = address + step * advance, line + line_base + lines, _COPY
            if opcode == _COPY:
                rows.append(Row(address, files[file], line, call))
            elif opcode == _ADVANCE_PC:
                address += step * unit.number()
            elif opcode == _ADVANCE_LINE:
                line += int(unit.plain(_SIGNED_FORM))
            elif opcode == _SET_FILE:
                file = unit.number()
            elif opcode == _CONST_ADD_PC:
                address += step * ((255 - first_special) // line_range)
            elif opcode == _FIXED_ADVANCE_PC:
                address += unit.number(2)
            elif opcode == _EXTENDED:
                extended = Reader(unit.take(unit.number()))
                if (kind := extended.number(1)) == _END_SEQUENCE:
                    yield [*rows, Row(address, "", 0, None)]
                    rows, address, file, line, call = [], 0, 1, 1, None
                elif kind == _INLINED_CALL:
                    call = rows[place - 1] if (place := extended.number()) else None
            else:
                for _ in range(operands[opcode - 1]):
                    unit.number()


def _users_own(row: Row) -> Row:
    return row if not row.call or CallSite("", Path(row.file), row.line).is_own else _users_own(row.call)


def source_lines(cubin: Elf) -> dict[tuple[str, int], Row]:
    """By section and line of the PTX, for each line that has machine code. Empty if the tables disagree."""
    found: dict[tuple[str, int], Row] = {}
    tables = (_sequences(cubin.section(name)) for name in (".nv_debug_line_sass", ".debug_line"))
    try:
        for in_ptx, in_source in zip(*tables, strict=True):
            if in_ptx[-1].address != in_source[-1].address:
                return {}
            for row in in_ptx[:-1]:
                if place := bisect_right(
                    in_source, row.address, hi=len(in_source) - 1, key=lambda one: one.address
                ):
                    found.setdefault((row.file, row.line), in_source[place - 1])
    except (ValueError, IndexError, ZeroDivisionError):
        return {}
    own = {row: _users_own(row) for row in {*found.values()}}
    return {place: own[row] for place, row in found.items()}
