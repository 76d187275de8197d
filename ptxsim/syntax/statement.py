"""A statement is a shape, which is parsed once, and the names and numbers that fill it."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from ptxsim.syntax.parser import parse
from ptxsim.syntax.tokens import NAME, WORDS, without_bank
from ptxsim.syntax.tree import Node

SPACES = frozenset({".reg", ".param", ".local", ".shared", ".const", ".global", ".tex"})
_NEVER_OPEN = (".loc", ".file", ".pragma", ".version", ".target", ".b8", ".b16", ".b32", ".b64")
_TARGET_LISTS = (".branchtargets", ".calltargets", ".callprototype")
_NAMED_KINDS = (".version", ".target", ".address_size", ".section", *_TARGET_LISTS)
_LONGEST_CACHED = 600  # tokens; longer statements are tables of data, and seldom repeat


class Flaw(NamedTuple):
    """Why a statement does not parse."""

    token: int  # the first that does not fit; one past the last if the statement ends early
    expected: frozenset[str]

    def is_too_deep(self, terminals: Sequence[str]) -> bool:
        return self.token < len(terminals) and terminals[self.token] in self.expected


class Shape:
    """What statements have in common that differ only in their names, numbers and strings.

    `kind` is the rule of ptx.lark that it matches, or the one that it most resembles when there is no `tree`
    ("junk" if none). A statement that lacks only its final `;`, `:` or `{` has both a `flaw` and a `tree`.
    """

    __slots__ = ("flaw", "kind", "mnemonic", "slots", "template", "tree")

    def __init__(self, template: tuple[str, ...], kind: str, tree: Node | None, flaw: Flaw | None) -> None:
        self.template = template  # the tokens, with a class such as NAME in each word's place
        self.kind = kind
        self.tree = tree
        self.flaw = flaw
        opcode = tree.find("opcode") if tree and kind == "instruction" else None
        self.mnemonic = "".join(map(without_bank, template[opcode.first : opcode.stop])) if opcode else ""
        # The token number of each word. A mistyped opcode such as `NAME` is not one.
        head = opcode.first if opcode else -1
        self.slots = tuple(index for index, token in enumerate(template) if token in WORDS and index != head)


class Statement(NamedTuple):
    """Holds no line number, so it survives edits above it, and equal lines share one."""

    shape: Shape
    words: tuple[str, ...]
    skip: int = 0  # tokens of earlier statements on its first line

    @property
    def tokens(self) -> list[str]:
        tokens = list(self.shape.template)
        for slot, word in zip(self.shape.slots, self.words, strict=True):
            tokens[slot] = word
        return tokens


# For `map` over a whole function, where they are faster than `attrgetter`.
shape_of: Callable[[Statement], Shape] = itemgetter(0)
words_of: Callable[[Statement], tuple[str, ...]] = itemgetter(1)


def well_formed(tokens: Sequence[str], terminals: Sequence[str], skip: int) -> Statement:
    build = _cached_shape if len(tokens) <= _LONGEST_CACHED else _shape
    head = _opcode_index(terminals)
    return _fill(build(tuple(terminals), "" if head is None else tokens[head]), tokens, skip)


def unterminated(tokens: Sequence[str], terminals: Sequence[str], skip: int, ending: str) -> Statement:
    whole = well_formed([*tokens, ending], [*terminals, ending], skip).shape
    flaw = Flaw(len(tokens), frozenset({ending}))
    return _fill(Shape(whole.template[:-1], whole.kind, whole.tree, flaw), tokens, skip)


def broken(tokens: Sequence[str], terminals: Sequence[str], skip: int, flaw: Flaw) -> Statement:
    return _fill(Shape(tuple(terminals), resembled_kind(terminals), None, flaw), tokens, skip)


def resembled_kind(terminals: Sequence[str]) -> str:
    first, last = terminals[0], terminals[-1]
    if is_header(terminals):
        return "prototype" if last == ";" or first == ".extern" else "definition"
    if first in _NAMED_KINDS:
        return first[1:]
    if first[0] == ".":
        # A misspelt `.entry` still opens a body, and a misspelt `.reg` still declares its names.
        if last == "{" and opens_body(terminals):
            return "definition"
        return "variables" if last == ";" or first in SPACES else "junk"
    if first == NAME and last == ":":
        return "label"
    return "instruction" if first in (NAME, "@") else "junk"


def opens_body(terminals: Sequence[str]) -> bool:
    """Whether a `{` in this broken statement would begin a function or a section."""
    first = terminals[0]
    return (
        first[0] == "."
        and first not in _NEVER_OPEN
        and SPACES.isdisjoint(terminals[:2])
        and "=" not in terminals[:20]
    )


def is_header(terminals: Sequence[str]) -> bool:
    return ".entry" in terminals[:3] or ".func" in terminals[:3]


def _fill(shape: Shape, tokens: Sequence[str], skip: int) -> Statement:
    return Statement(shape, tuple([tokens[slot] for slot in shape.slots]), skip)


def _opcode_index(terminals: Sequence[str]) -> int | None:
    if terminals[0] == "@":
        return 3 if terminals[1] == "!" else 2
    return 0 if terminals[0] == NAME and terminals[1] != ":" else None


def _shape(terminals: tuple[str, ...], opcode: str) -> Shape:
    tree = parse(terminals)
    head = _opcode_index(terminals)
    template = terminals if head is None else (*terminals[:head], opcode, *terminals[head + 1 :])
    return Shape(template, tree.rule, tree, None)


_cached_shape = lru_cache(maxsize=20_000)(_shape)
