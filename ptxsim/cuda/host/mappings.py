"""Which file an address of a process's code belongs to."""

import os
import re
from bisect import bisect_right
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_CODE = re.compile(rb"^(\w+)-(\w+) ..x. (\w+) \S+ \d+ +(/.*)", re.MULTILINE)


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int  # in the file
    path: Path


class Mappings:
    """It remembers, so that it can still answer when the process has ended."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._known: list[tuple[int, int, int, bytes]] = []

    def inherit(self, parents: "Mappings") -> None:
        self._known = parents._known

    def refresh(self) -> None:
        with suppress(OSError):
            if found := _CODE.findall(Path(f"/proc/{self._pid}/maps").read_bytes()):
                self._known = [
                    (int(a, 16), int(b, 16), int(offset, 16), path) for a, b, offset, path in found
                ]

    def at(self, address: int) -> Mapping | None:
        place = bisect_right(self._known, address, key=lambda known: known[0])
        if not place or address >= self._known[place - 1][1]:
            return None
        start, end, offset, path = self._known[place - 1]
        return Mapping(start, end, offset, Path(os.fsdecode(path)))
