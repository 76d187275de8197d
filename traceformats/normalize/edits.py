"""What a normaliser returns. Offsets count code points."""

from collections.abc import Iterable
from typing import NamedTuple


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Problem(NamedTuple):
    """Something malformed, which was left as it is."""

    offset: int
    message: str


class Result(NamedTuple):
    edits: list[Edit]
    """In order, and never overlapping."""
    problems: list[Problem]


def apply_edits(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    pieces, position = [], 0
    for start, end, new in edits:
        pieces.append(text[position:start])
        pieces.append(new)
        position = end
    pieces.append(text[position:])
    return "".join(pieces)
