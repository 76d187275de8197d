"""The fast path. Lines that differ only in their digits have their words in the same columns."""

import re
from collections.abc import Callable, Collection
from functools import lru_cache
from operator import itemgetter
from sys import intern
from typing import Any, Literal, NamedTuple

from ptxsim.syntax.parser import accepts
from ptxsim.syntax.statement import Shape, Statement, is_header, well_formed
from ptxsim.syntax.tokens import INTEGER, LONG_LINE, columns, terminal, tokenize

# A line holds one whole statement, or no code (False), or something that takes the `Reader` (None).
Row = Statement | Literal[False] | None

_ZEROED = bytes.maketrans(b"123456789", b"000000000")
_MAX_LAYOUTS = 50_000
# Debug sections are mostly these, each with a layout of its own.
_BYTES = re.compile(r"\.b8 (\d+(?:,\d+){4,})", re.ASCII)


class _Layout(NamedTuple):
    words: Callable[[str], tuple[str, ...]]
    keywords: Callable[[str], object]  # the digits that do matter, such as those of `.s32`
    shapes: dict[object, Shape]


class Cutter:
    def __init__(self) -> None:
        self.shares_words = False  # saves a sixth of the memory, for a little time
        self._layouts: dict[bytes, _Layout] = {}
        self._others: dict[bytes, Literal[False] | None] = {}
        self._seen_once: set[bytes] = set()

    def rows(self, lines: Collection[str]) -> list[Row]:
        if len(self._seen_once) + len(self._others) > _MAX_LAYOUTS:
            self._layouts, self._others, self._seen_once = {}, {}, set()
        masks = "\n".join(lines).encode("utf-8", "surrogatepass").translate(_ZEROED).split(b"\n")
        rows: list[Row] = []
        for line, mask in zip(lines, masks, strict=False):
            if layout := self._layouts.get(mask):
                words, keywords, shapes = layout
                if shape := shapes.get(keywords(line)):
                    cut = words(line)
                    cut = (*map(intern, cut),) if self.shares_words else cut
                    # `Statement(...)` here would make a whole check 4% slower.
                    rows.append(tuple.__new__(Statement, (shape, cut, 0)))
                    continue
            rows.append(self._others[mask] if mask in self._others else self._parse(line, mask))
        return rows

    def _parse(self, line: str, mask: bytes) -> Row:
        if found := _BYTES.fullmatch(line):
            words = tuple(map(intern, found[1].split(",")))
            return Statement(_bytes_shape(len(words)), words)
        if line.lstrip()[:1].isdigit():  # a row of a table, which the `Reader` will cut
            return None
        tokens = tokenize(line)
        terminals = list(map(terminal, tokens))
        # A header may look complete, and go on below.
        if not accepts(terminals) or is_header(terminals):
            return self._others.setdefault(mask, None if tokens else False)
        statement = well_formed(tokens, terminals, 0)
        if mask in self._seen_once and line.isascii() and len(line) <= LONG_LINE:
            self._learn(line, mask, statement.shape)
        self._seen_once.add(mask)
        return statement

    def _learn(self, line: str, mask: bytes, shape: Shape) -> None:
        if mask not in self._layouts:
            spans = [slice(*span) for span in columns(line)]
            slots = set(shape.slots)
            keywords = [span for index, span in enumerate(spans) if index not in slots and b"0" in mask[span]]
            words = _cutter([spans[slot] for slot in shape.slots])
            self._layouts[mask] = _Layout(words, itemgetter(*keywords) if keywords else len, {})
        layout = self._layouts[mask]
        layout.shapes[layout.keywords(line)] = shape


@lru_cache(maxsize=256)
def _bytes_shape(count: int) -> Shape:
    terminals = [".b8", *[INTEGER, ","] * count][:-1]
    return well_formed(terminals, terminals, 0).shape


def _cutter(spans: list[slice]) -> Callable[[str], Any]:
    if len(spans) == 1:
        (span,) = spans
        return lambda line: (line[span],)
    return itemgetter(*spans) if spans else lambda line: ()
