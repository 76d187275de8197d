"""What a form expects of each operand, and what the caller says that it found there."""

import re
from enum import Enum
from functools import cache
from itertools import product
from typing import NamedTuple

from ptxsim.isa.notation import SPACES, TYPE_SLOTS, Spelling, parse_condition
from ptxsim.isa.types import doubled


class Kind(Enum):
    REGISTER = "a register"
    SPECIAL = "a special register"
    INTEGER = "an integer"
    FLOAT = "a floating-point constant"
    VARIABLE = "a variable"
    FUNCTION = "a function"
    LABEL = "a label"
    TARGETS = "a list of targets"
    SINK = "the sink"
    ADDRESS = "an address"
    VECTOR = "a vector"
    PAIR = "a pair"
    LIST = "a list in parentheses"
    UNKNOWN = "an unknown name"


class Argument(NamedTuple):
    """An operand as written, reduced to what decides whether it fits."""

    kind: Kind
    type: str = ""
    value: int | str | None = None  # an integer, when known, or a special register's name
    space: str = ""
    items: tuple["Argument", ...] = ()
    sign: str = ""
    selector: str = ""
    offset: bool = False
    is_array: bool = False


class Operand(NamedTuple):
    """An operand as a form expects it."""

    name: str
    type: str | None = None  # of each item, for a vector
    reads: bool = True  # its registers; the traits `loads` and `stores` speak of the memory at an address
    writes: bool = False
    length: int = 0  # 0 for a scalar
    space: str = ""  # set for an address, and only then
    extra: tuple["Operand", ...] = ()  # what follows the base inside an address's brackets
    traits: frozenset[str] = frozenset()
    values: str = ""  # what a constant here may be: `0..15`, `4|8|16`, `24..256/8`
    gate: str = ""
    points_to: str = ""  # the space that a variable here must be in, where `space` does not say it

    def allows(self, value: int) -> bool:
        for choice in self.values.split("|"):
            span, _, step = choice.partition("/")
            low, _, high = span.partition("..")
            if int(low) <= value <= int(high or low) and value % int(step or 1) == 0:
                return True
        return False


Signature = tuple[Operand, ...]

_ACCESSES = {"<": "loads", "=": "stores", "+": "loads stores", "&": ""}  # by the mark before an address
_ITEM = re.compile(r"(?:\[[^]]*\]|[^,])+")
_HEAD = re.compile(r"([=+]?)(\w+)(\??)(?::(\w+))?(?:\*(\w+))?")


def _parse(text: str, spelling: Spelling) -> list[Operand | None]:
    """The ways to fill one place: an operand, nothing, or either."""
    conditions = re.findall(r" if=(\S+)", text.rpartition("]")[2])  # not those inside an address's brackets
    if not all(parse_condition(condition).holds(spelling.facts()) for condition in conditions):
        return [None]
    inside: list[str] = []
    if "[" in text:
        role, _, text = text.partition("[")
        assert role in _ACCESSES, f"`[{text}` does not say whether it is read or written"
        brackets, _, notes = text.partition("]")
        base, *inside = brackets.split(", ")
        name, _, space = base.partition(":")
        space = space or next((word for word in spelling.modifiers if word in SPACES), "generic")
        operand = Operand(name, space=space)
        is_optional, notes = notes.startswith("?"), f"{notes.removeprefix('?')} {_ACCESSES[role]}"
    else:
        head, _, notes = text.partition(" ")
        found = _HEAD.fullmatch(head)
        assert found, text
        role, name, question, type_name, length = found.groups()
        is_optional = bool(question)
        if type_name == "wide":
            type_name, notes = doubled(spelling.types[0]), f"{notes} slot"
        elif type_name and type_name in TYPE_SLOTS:
            type_name, notes = spelling.types[TYPE_SLOTS.index(type_name)], f"{notes} slot"
        lanes = next((int(word[1:]) for word in spelling.modifiers if word in ("v2", "v4", "v8")), 0)
        count = lanes if length == "v" else int(length or 0)
        operand = Operand(name, type_name, reads=role != "=", writes=bool(role), length=count)

    traits = set()
    for note in notes.split():
        if note.startswith("in="):
            operand = operand._replace(values=note[3:])
        elif note.startswith("of="):
            operand = operand._replace(points_to=note[3:])
        elif note.startswith("@"):
            operand = operand._replace(gate=note[1:])
        elif not note.startswith("if="):
            traits.add(note)
    extra = tuple(item for text in inside for item in _parse(text, spelling) if item)
    operand = operand._replace(traits=frozenset(traits), extra=extra)
    return [None, operand] if is_optional else [operand]


@cache
def parse_signatures(text: str, spelling: Spelling) -> tuple[Signature, ...]:
    """Every list of operands that the text allows, optional ones left out and put in."""
    places = [_parse(item.strip(), spelling) for item in _ITEM.findall(text)]
    return tuple(tuple(operand for operand in choice if operand) for choice in product(*places))
