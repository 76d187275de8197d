"""An index of a unit's labels, jumps and writes, for following control flow backwards from one use.

It is kept in pieces, so that an edit redoes only one.
"""

from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from ptxsim import isa
from ptxsim.syntax.statement import Shape, Statement

_PIECE = 1500  # statements


class _Role(NamedTuple):
    is_turn: bool
    is_branch: bool
    results: int  # how many of its first words it may write


class Piece(NamedTuple):
    """Statements count from the piece's first."""

    turns: list[int]  # the labels, and the unguarded jumps
    jumps: dict[str, list[int]]  # by the word that they name
    writers: dict[str, tuple[int, ...]]  # by each word that they may write


def _result_words(shape: Shape) -> int:
    operands = (pair for one in isa.decode(shape.mnemonic).variants for pair in enumerate(one.operands))
    last = max((at for at, operand in operands if operand.writes and not operand.space), default=0)
    depth = 0
    for index, token in enumerate(shape.template):
        depth += (token in ("(", "{", "[")) - (token in (")", "}", "]"))
        last -= token == "," and not depth
        if last < 0 or (token == "[" and not last):
            return bisect_right(shape.slots, index)
    return len(shape.slots)


@lru_cache(maxsize=5000)
def _role_of(shape: Shape) -> _Role:
    if shape.kind != "instruction":
        return _Role(shape.kind == "label", False, 0)
    effects = isa.decode(shape.mnemonic).effects
    if effects.jumps:
        return _Role(shape.template[0] != "@", effects.branches and bool(shape.slots), 0)
    return _Role(False, False, _result_words(shape))


def _read(statements: list[Statement]) -> Piece:
    piece = Piece([], {}, {})
    for index, (shape, words, _) in enumerate(statements):
        is_turn, is_branch, results = _role_of(shape)
        if is_turn:
            piece.turns.append(index)
        if is_branch:
            piece.jumps.setdefault(words[-1], []).append(index)
        for word in words[:results]:
            piece.writers[word] = (*piece.writers.get(word, ()), index)
    return piece


class FlowIndex:
    def __init__(self, statements: list[Statement]) -> None:
        self._statements = statements
        self._sizes = [0]
        self._pieces: list[Piece | None] = [None]

    def splice(self, first: int, stop: int, growth: int) -> None:
        """The statements from `first` up to `stop` have been replaced."""
        ends = list(accumulate(self._sizes[:-1]))
        touched = slice(bisect_right(ends, first), bisect_right(ends, stop) + 1)
        total = sum(self._sizes[touched]) + growth
        sizes = [_PIECE] * (total // _PIECE - 1)
        self._sizes[touched] = [*sizes, total - sum(sizes)]
        self._pieces[touched] = [None] * (len(sizes) + 1)

    def pieces(self) -> Iterator[tuple[int, Piece]]:
        """Each with the index of its first statement."""
        start = 0
        for number, size in enumerate(self._sizes):
            piece = self._pieces[number] or _read(self._statements[start : start + size])
            self._pieces[number] = piece
            yield start, piece
            start += size
