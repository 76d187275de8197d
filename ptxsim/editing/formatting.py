"""Formatting. It changes only blanks, and keeps each token and comment on its line."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby, repeat
from typing import NamedTuple

from ptxsim.checker.model.module import ParsedModule
from ptxsim.syntax.source import Source
from ptxsim.syntax.statement import Shape, Statement
from ptxsim.syntax.tokens import WORDS, comment_start
from ptxsim.syntax.tree import Node

_OPENS_SCOPE = frozenset({"definition", "section", "open"})
_ONLY_IN_MODULE = frozenset({"definition", "section"})
_TIGHT_BEFORE = frozenset(",;)]")
_TIGHT_AFTER = frozenset("([@")


def _spaced_tokens(node: Node, template: tuple[str, ...]) -> Iterator[int]:
    """The tokens that the grammar, and not their spelling, sets apart from the one before."""
    for leaf in node.leaves:
        if node.rule in ("chain", "choice") or template[leaf : leaf + 1] == ("=",):
            yield from (leaf, leaf + 1)
    if node.rule in ("guard", "opcode", "results"):
        yield from (node.first, node.stop)
    elif node.rule in ("datum", "position") and template[node.first - 1] != "(":
        yield node.first
    elif node.rule in ("definition", "section"):
        yield node.stop - 1
    elif node.rule == "callprototype":
        yield from (child.first for child in node.children)
    for child in node.children:
        yield from _spaced_tokens(child, template)


@lru_cache(maxsize=5000)
def _gaps(shape: Shape) -> list[str]:
    """What goes before each token."""
    assert shape.tree is not None
    spaced = set(_spaced_tokens(shape.tree, shape.template))

    def is_word(token: str) -> bool:
        return token in WORDS or token == "_" or (token[0] == "." and shape.kind != "instruction")

    def gap(index: int) -> bool:
        before, token = shape.template[index - 1], shape.template[index]
        if token in _TIGHT_BEFORE or before in _TIGHT_AFTER:
            return False
        ends_word = is_word(before) or (before in ")];" and shape.kind != "instruction")
        return index in spaced or before == "," or (ends_word and is_word(token))

    return [" " if not index or gap(index) else "" for index in range(len(shape.template))]


def one_line(statement: Statement) -> str:
    gaps = _gaps(statement.shape) if statement.shape.tree else repeat(" ")
    return "".join(gap + token for gap, token in zip(gaps, statement.tokens, strict=False)).lstrip()


class _Piece(NamedTuple):
    """The part of a statement that is on one line."""

    line: int
    depth: int
    text: str | None  # None leaves the line alone


def _continuation_depth(shape: Shape, index: int) -> int:
    """How much deeper than its statement a line is that starts at this token."""
    before, token = shape.template[:index], shape.template[index]
    if shape.kind == "instruction":
        return 1 + before.count("(") - before.count(")") - (token == ")")
    if shape.kind in ("definition", "prototype", "section"):
        return before.count("(") - before.count(")") - (token == ")")
    return int(token != "}")


def _pieces_of(source: Source, statement: Statement, line: int, depth: int) -> Iterator[_Piece]:
    shape, tokens = statement.shape, statement.tokens
    lines = [place[0] for place in source.places(statement, line)]
    for number, group in groupby(range(len(tokens)), lines.__getitem__):
        indices = list(group)
        if shape.tree is None or shape.kind == "line_marker":
            yield _Piece(number, 0, None)
            continue
        gaps = _gaps(shape)
        text = "".join([gaps[index] + tokens[index] for index in indices]).lstrip()
        # A table of data may have thousands of lines, and all of them are one deep.
        start = min(indices[0], 1) if shape.kind == "variables" and tokens[indices[0]] != "}" else indices[0]
        yield _Piece(number, depth + (_continuation_depth(shape, start) if start else 0), text)


def _pieces(source: Source, statements: Iterable[tuple[Statement, int]]) -> Iterator[_Piece]:
    depth = 0
    for statement, line in statements:
        kind = statement.shape.kind
        if kind in _ONLY_IN_MODULE:
            depth = 0
        elif kind == "close":
            depth = max(depth - 1, 0)
        yield from _pieces_of(source, statement, line, max(depth - (kind == "label"), 0))
        depth += kind in _OPENS_SCOPE


def _formatted(source: Source, line: int, indent: str, texts: list[str | None]) -> str:
    original = source.lines[line]
    if None in texts or original != source.code[line]:
        # Broken code stays as it is, and a block comment keeps its place among the tokens.
        in_comment = source.ends_in_comment[line] or (line and source.ends_in_comment[line - 1])
        is_movable = None not in texts and not in_comment and original.isascii()
        return indent + original.strip(" \t") if is_movable else original
    comment = comment_start(original) if "//" in original else None
    # The gap before a comment is kept, since people line their comments up.
    trailing = "" if comment is None else original[len(original[:comment].rstrip()) :].rstrip(" \t")
    return indent + " ".join(filter(None, texts)) + trailing


def _without_code(source: Source, line: int, indent: str) -> str:
    original = source.lines[line]
    text = original.strip(" \t")
    if original != source.code[line] or source.ends_in_comment[line]:
        return original
    # A comment in the first column is a banner, or code that has been switched off.
    return indent + text if text and not original.startswith("//") else text


def format_lines(module: ParsedModule, lines: range, indent: str = "\t") -> Iterator[tuple[int, str]]:
    """Each of `lines`, which count from 0, as it should be."""
    source = module.source
    statements = (
        (statement, unit.line + offset)
        for unit in module.units[module.unit_before(lines.start) :]
        for statement, offset in zip(unit.statements, unit.offsets, strict=True)
    )
    done = lines.start
    depth = 0
    for line, group in groupby(_pieces(source, statements), lambda piece: piece.line):
        pieces = list(group)
        # A comment belongs to the code below it, or to the scope that it ends.
        comment_depth = max(pieces[0].depth, depth if pieces[0].text == "}" else 0)
        is_label = pieces[0].text is not None and pieces[0].text.endswith(":")
        for bare in range(done, min(line, lines.stop)):
            yield bare, _without_code(source, bare, indent * (comment_depth + is_label))
        if line >= lines.stop:
            return
        depth = pieces[0].depth
        if line >= lines.start:
            yield line, _formatted(source, line, indent * depth, [piece.text for piece in pieces])
            done = line + 1
    for bare in range(done, lines.stop):
        yield bare, _without_code(source, bare, "")
