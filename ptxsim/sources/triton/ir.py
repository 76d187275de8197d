"""Reads `KERNEL.source` in Triton's cache: the IR as it came from the Python, before any optimisation."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from glob import escape
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

_LOCATION = re.compile(r'^(#loc\d*) = loc\((?:"([^"]*)"\((#loc\d*)\)|".*":(\d+):(\d+))\)$', re.MULTILINE)
_FUNCTION = re.compile(r'\s*tt\.func \w+ @("[^"]*"|[^(]+)\((.*)')
_ARGUMENT = re.compile(r'(%[\w.$-]+): ([^%]*?)(?:loc\((?:"([^"]*)")?[^%]*)?(?=%|$)')
_OPERATION = re.compile(r"(\s*)(?:(%\S+) = )?(\S+)(.*?)(?: loc\((#loc\d*)\))?")
_VALUE = re.compile(r"%[\w.$#-]+")
_TYPE = re.compile(r"(?:tensor<((?:\d+x)+)|(?<![\w.#<]))(!tt\.ptr<)?(i\d+|b?f\d+\w*)")
_PTX_TYPES = {"i1": "pred", "f8E4M3FN": "e4m3", "f8E5M2": "e5m2"}
_PTX_TYPES |= {f"i{bits}": f"s{bits}" for bits in (8, 16, 32, 64)}
_PTX_TYPES |= {name: name for name in ("f16", "bf16", "f32", "f64")}


class Tensor(NamedTuple):
    """A type. A scalar has no dimensions. The IR does not say whether an integer has a sign."""

    shape: tuple[int, ...]
    element: str  # as PTX spells it; empty if it has no such type
    is_pointer: bool


@dataclass(eq=False)
class Operation:
    name: str
    text: str = ""  # its operands and attributes
    operands: list["Operation | None"] = field(default_factory=list)  # None for what a loop or branch gives
    types: list[Tensor] = field(default_factory=list)  # all that it states
    variables: tuple[str, ...] = ()  # those whose assignment it is part of
    line: int = 0
    column: int = 0  # from 1


@dataclass
class IrFunction:
    arguments: list[Operation]
    operations: list[Operation] = field(default_factory=list)


def _types(text: str) -> list[Tensor]:
    return [
        Tensor((*map(int, re.findall(r"\d+", shape)),), _PTX_TYPES.get(element, ""), bool(pointer))
        for shape, pointer, element in _TYPE.findall(re.sub(r"\{[^}]*\}", "", text))
    ]


def parse_ir(text: str) -> dict[str, IrFunction]:
    locations = {alias: rest for alias, *rest in _LOCATION.findall(text)}

    def place(alias: str | None) -> tuple[tuple[str, ...], int, int]:
        names: list[str] = []
        while alias in locations and len(names) < len(locations):
            name, alias, line, column = locations[alias]
            if line:
                return (*names,), int(line), int(column)
            names.append(name)
        return (), 0, 0

    functions: dict[str, IrFunction] = {}
    function, values = IrFunction([]), dict[str, tuple[int, Operation]]()
    depth = 0
    for line in text.split("\n"):
        if header := _FUNCTION.match(line):
            values = {
                value: (
                    0,
                    Operation("argument", type, [], [] if "tensordesc" in type else _types(type), (name,)),
                )
                for value, type, name in _ARGUMENT.findall(header[2])
            }
            function = functions[header[1].strip('"')] = IrFunction([one for _, one in values.values()])
        elif (parts := _OPERATION.fullmatch(line)) and not line.startswith("#"):
            indent, result, name, rest, alias = parts.groups()
            if len(indent) < depth:  # a region has ended, and the next may use its names again
                values = {value: one for value, one in values.items() if one[0] <= len(indent)}
            depth, (stated, _, types) = len(indent), rest.rpartition(" : ")
            stated, types = (stated, types) if stated or " : " in rest else (rest, "")
            operands = [values[one][1] if one in values else None for one in _VALUE.findall(stated)]
            operation = Operation(name, stated.strip(), operands, _types(types), *place(alias))
            function.operations.append(operation)
            values[result or ""] = depth, operation
    return functions


def _cache() -> Path:
    home = Path(os.environ.get("TRITON_HOME") or Path.home())
    return Path(os.environ.get("TRITON_CACHE_DIR") or home / ".triton" / "cache")


def _is_copy(ptx: str, original: str) -> bool:
    """A running program's copy has some misleading `.loc` lines blanked."""
    pairs = zip_longest(ptx.strip("\0").strip().split("\n"), original.strip().split("\n"), fillvalue="?")
    return all(own == other or (not own.strip() and ".loc" in other) for own, other in pairs)


def find_ir(kernel: str, ptx: str, ptx_file: Path | None) -> str | None:
    """That beside the PTX, or beside its copy in the cache. None if copies disagree."""
    with suppress(OSError, ValueError):
        if ptx_file and ptx_file.with_suffix(".ttir").is_file():
            return ptx_file.with_suffix(".source").read_text("utf-8")
        copies = _cache().glob(f"*/{escape(kernel)}.ptx")
        same = (one for one in copies if _is_copy(ptx, one.read_text("utf-8")))
        found = {one.with_suffix(".source").read_text("utf-8") for one in same}
        return found.pop() if len(found) == 1 else None
    return None
