"""The fast path. Lines that differ only in their digits have their words in the same columns."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from ptxsim.syntax.statement import Shape, Statement, is_header
from ptxsim.syntax.tokens import columns

_ZEROED = bytes.maketrans(b"123456789", b"000000000")


class Layout(NamedTuple):
    """How to cut a line that holds exactly one statement."""

    words: Callable[[str], tuple[str, ...]]
    keywords: Callable[[str], object]  # the digits that do matter, such as those of `.s32`
    shapes: dict[object, Shape]


def masks(lines: Sequence[str]) -> list[bytes]:
    """Each line with its digits zeroed."""
    return "\n".join(lines).encode("utf-8", "surrogatepass").translate(_ZEROED).split(b"\n")


def learn(layouts: dict[bytes, Layout], mask: bytes, line: str, statement: Statement) -> None:
    shape = statement.shape
    if shape.flaw or is_header(shape.template) or not line.isascii():
        return
    if mask not in layouts:
        spans = [slice(*span) for span in columns(line)]
        words = [spans[slot] for slot in shape.slots]
        slots = set(shape.slots)
        keywords = [span for index, span in enumerate(spans) if index not in slots and b"0" in mask[span]]
        layouts[mask] = Layout(_cutter(words), itemgetter(*keywords) if keywords else len, {})
    layout = layouts[mask]
    layout.shapes[layout.keywords(line)] = shape


def _cutter(spans: list[slice]) -> Callable[[str], Any]:
    if len(spans) == 1:
        (span,) = spans
        return lambda line: (line[span],)
    return itemgetter(*spans) if spans else lambda line: ()
