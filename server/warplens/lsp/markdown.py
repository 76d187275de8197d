"""Markdown in which the user's text stays text."""

import re

from lsprotocol import types

_ACTIVE = re.compile(r"[\\`*_\[\]<>#|~&!$]|(?<=\w):(?=//)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )")
_BARE_PIPE = re.compile(r"(?<!\\)\|")


def escape(text: str) -> str:
    """`text` as one line of prose."""
    return _ACTIVE.sub(r"\\\g<0>", " ".join(text.split()))


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def code(text: str) -> str:
    """`text` as inline code."""
    fence = "`" * (_longest_backticks(text) + 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{' '.join(text.split())}{padding}{fence}"


def code_block(text: str, language: str = "") -> str:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def table(header: list[str], rows: list[list[str]]) -> str:
    """A table whose cells are Markdown already."""
    lines = [header, ["---"] * len(header), *rows]
    cells = ((_BARE_PIPE.sub(r"\\|", cell) for cell in line) for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def content(*paragraphs: str) -> types.MarkupContent:
    """Joins the paragraphs that are not empty."""
    return types.MarkupContent(types.MarkupKind.Markdown, "\n\n".join(filter(None, paragraphs)))
