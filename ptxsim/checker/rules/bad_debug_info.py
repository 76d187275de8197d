"""Debug information is inconsistent, as it often is once part of it has been deleted.

`inlined_at` names a place that an earlier `.loc` has given, `function_name` names a label in a `.section`,
and a number in a `.section` fits its size. The simulator runs such a file all the same.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ptxsim.checker.model.declarations import integer
from ptxsim.checker.model.module import ParsedModule, Span, Unit, per_unit
from ptxsim.checker.rule import Mistake, Repair, Rule, shorten
from ptxsim.syntax.constants import BadConstant, literal
from ptxsim.syntax.statement import Shape, shape_of
from ptxsim.syntax.tokens import INTEGER, NAME

rule = Rule(
    "bad-debug-info", "error", __doc__, example=".entry k() { ret; }\n.section .debug_str { .b8 256 }"
)

Position = tuple[int, ...]
_KEYWORDS = ("function_name", "inlined_at")
_BYTES = frozenset(map(str, range(256)))


class _Locations(NamedTuple):
    """What the `.loc` lines of one function give and need."""

    given: set[Position]
    callers: dict[Position, int]  # those that no earlier line of its own gives, and the first to need each
    labels: dict[str, int]
    misspelt: list[Mistake]


@rule.on_module
def check(module: ParsedModule) -> Iterator[Mistake]:
    sections = [unit for unit in module.units[1:] if unit.statements[0].shape.kind == "section"]
    for unit in sections:
        yield from _check_numbers(unit)
    inlining = [unit for unit in module.units if _is_inlining(unit)]
    # A line that does not parse has its own error, and may be the one that is needed.
    if not inlining or any(unit.results["errors"] for unit in module.units):
        return
    labels = set[str]().union(*(unit.outline.labels for unit in sections))
    given: set[Position] = set()
    gathered = 0  # the units whose positions are in `given`; compiler output needs none
    for unit in inlining:
        _, callers, names, misspelt = _locations(unit)
        yield from misspelt
        if callers:
            given.update(*(_locations(earlier).given for earlier in module.units[gathered : unit.number]))
            gathered = unit.number
        for position, index in callers.items():
            if position not in given:
                where = Span(unit, index, -3)
                message = f"no `.loc {' '.join(map(str, position))}` comes before this"
                yield rule.at(where, message, Repair("Remove the inlining", Span(unit, index, 4), ""))
        for name in sorted(names.keys() - labels):
            message = f"no `.section` has the label `{shorten(name)}`"
            yield rule.at(Span(unit, names[name], 6, 7), message, cause="label" if not sections else name)


@per_unit
def _is_inlining(unit: Unit) -> bool:
    shapes = set(map(shape_of, unit.statements))
    return any(shape.kind == "loc" and NAME in shape.template for shape in shapes)


@per_unit
def _locations(unit: Unit) -> _Locations:
    """The words of a full `.loc` are three numbers, `function_name`, a label, `inlined_at` and three more."""
    found, seen = _Locations(set(), {}, {}, []), set()
    for index, (shape, words, _) in enumerate(unit.statements):
        if shape.kind == "loc" and words not in seen:
            seen.add(words)
            if len(words) > 3 and (words[3], words[-4]) != _KEYWORDS:
                found.misspelt.extend(_check_keywords(unit, index))
            elif len(words) > 3:
                if (caller := _position(words[-3:])) not in found.given:
                    found.callers.setdefault(caller, index)
                if shape.template[6] == NAME:
                    found.labels.setdefault(words[4], index)
            found.given.add(_position(words[:3]))
    return found


def _check_keywords(unit: Unit, index: int) -> Iterator[Mistake]:
    shape, words, _ = unit.statements[index]
    for position, keyword in zip((3, -4), _KEYWORDS, strict=True):
        if words[position] != keyword:
            where = Span(unit, index, shape.slots[position], shape.slots[position] + 1)
            yield rule.respell(where, f"expected `{keyword}`", keyword)


@lru_cache(maxsize=16_384)
def _position(words: tuple[str, ...]) -> Position:
    return tuple(integer(words, at) for at in range(3))


@per_unit
def _check_numbers(unit: Unit) -> list[Mistake]:
    """Judges each distinct word once, since a debug build has a million."""
    words_by_shape: dict[Shape, set[str]] = defaultdict(set)
    for shape, words, _ in set(unit.statements):
        words_by_shape[shape].update(words)
    suspects = {shape for shape, words in words_by_shape.items() if _is_suspect(shape, words)}
    rows = (at for at, one in enumerate(unit.statements if suspects else ()) if one.shape in suspects)
    return [finding for index in rows for finding in _check_row(unit, index)]


def _is_suspect(shape: Shape, words: set[str]) -> bool:
    if shape.kind != "data" or not shape.tree or INTEGER not in shape.template:
        return False
    numbers = (word for word in words - _BYTES if word[0].isdigit())
    return "-" in shape.template or any(_complaint(word, shape.template[0], False) for word in numbers)


def _check_row(unit: Unit, index: int) -> Iterator[Mistake]:
    shape, tokens = unit.statements[index].shape, unit.statements[index].tokens
    for at in shape.slots:
        is_negative = tokens[at - 1] == "-" and tokens[at - 2] != "+"
        if shape.template[at] == INTEGER and (message := _complaint(tokens[at], tokens[0], is_negative)):
            yield rule.at(Span(unit, index, at - is_negative, at + 1), message, cause=(unit, message))


def _complaint(word: str, size: str, is_negative: bool) -> str | None:
    try:
        value, bits = int(literal(word).value), int(size[2:])
    except BadConstant as error:
        return str(error)
    # ptxas looks only at the low 32 bits of a positive number.
    fits = value <= min(1 << bits - 1, (1 << 63) - 1) if is_negative else value % (1 << 32) < 1 << bits
    return None if fits else f"{'-' * is_negative}{word} does not fit in `{size}`"
