"""The structure of an ATP file: sections, made of blocks of entries that each open with a count."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

Content = Literal["calls", "timestamps", "kernels", "markers", "stacks"]

STRUCTURE = r"^(?:=====.*=====|[0-9]+)$"
"""Matches the lines that are not entries: banners, thread ids and counts."""

_CONTENTS: dict[str, Content] = {
    "API Trace Output": "calls",
    "Trace Output": "calls",
    "Kernel Timestamp Output": "kernels",
    "Timestamp Output": "timestamps",
    "Stack Trace Output": "stacks",
    "Perfmarker Output": "markers",
}
_PRODUCT = r"(?:(?:AMD )?(?:APP Profiler|CodeXL) )?"
_TITLE = re.compile(rf"{_PRODUCT}(?:(hsa|ocl|OpenCL) )?({'|'.join(_CONTENTS)})")


def escape(name: str) -> str:
    return name.replace(" ", "&nbsp;").replace(",", "&comma;")


def unescape(name: str) -> str:
    """`hipdemangleatp` wrote `&nbsp` without its semicolon."""
    return name.replace("&nbsp;", " ").replace("&nbsp", " ").replace("&comma;", ",")


@dataclass
class Block:
    """Lines count from 1. The entries follow `count_line`, up to and including `last_line`."""

    thread: int | None
    first_line: int
    last_line: int
    count_line: int
    count: int | None = None


@dataclass
class Section:
    title: str
    api: str | None
    content: Content | None
    """None for a graphics API's section, or one that a fork of the profiler added."""
    first_line: int
    last_line: int
    blocks: list[Block] = field(default_factory=list)


def find_sections(structure: Iterable[tuple[int, str]], last_line: int) -> list[Section]:
    """Takes the numbered lines that match `STRUCTURE`. It trusts no count, so a wrong one harms nothing."""
    sections: list[Section] = []
    for line, text in structure:
        section = sections[-1] if sections else None
        block = section.blocks[-1] if section and section.blocks else None
        if text.startswith("="):
            if section:
                section.last_line = line - 1
            if block:
                block.last_line = line - 1
            title = text.strip("=")
            known = _TITLE.fullmatch(title)
            api, content = (known[1], _CONTENTS[known[2]]) if known else (None, None)
            sections.append(Section(title, api, content, line, last_line))
        elif section and section.content and len(text) < 19:
            if block and block.count is None:
                block.count, block.count_line = int(text), line
                continue
            if block:
                block.last_line = line - 1
            if section.content == "kernels":
                section.blocks.append(Block(None, line, last_line, line, int(text)))
            else:
                section.blocks.append(Block(int(text), line, last_line, line))
    return sections


def sections_of(lines: list[str]) -> list[Section]:
    structural = re.compile(STRUCTURE).match
    numbered = enumerate(map(str.strip, lines), 1)
    return find_sections(((line, text) for line, text in numbered if structural(text)), len(lines))
