"""Every entry by name, and how a mnemonic's words fit a form."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from ptxsim.isa.families import FAMILIES
from ptxsim.isa.notation import SPACES, Entry, Form, Group, Rule, Spelling, parse_groups, parse_rule
from ptxsim.isa.types import TYPE_BITS

ENTRIES: dict[str, list[Entry]] = {}
for _entries in FAMILIES.values():
    for _entry in _entries:
        ENTRIES.setdefault(_entry.name, []).append(_entry)

_LONGEST_NAME = max(name.count(".") for name in ENTRIES) + 1

# Modifiers come in any order, except among these: a copy's destination precedes its source.
_ORDERED = dict.fromkeys(SPACES, "space") | dict.fromkeys(("row", "col"), "layout")
_ORDERED |= dict.fromkeys(("b8x16", "b6x16_p32", "b4x16_p64"), "format")
_ORDERED |= dict.fromkeys(("and", "xor", "popc"), "bit count")


def split(mnemonic: str) -> tuple[str, tuple[str, ...]]:
    """The longest name that starts the mnemonic ("" if there is none), and the words after it."""
    words = mnemonic.split(".")
    for length in range(min(len(words), _LONGEST_NAME), 0, -1):
        if (name := ".".join(words[:length])) in ENTRIES:
            return name, tuple(words[length:])
    return "", tuple(words)


def spell(words: Sequence[str]) -> Spelling:
    modifiers = tuple(word for word in words if word not in TYPE_BITS)
    return Spelling(modifiers, tuple(word for word in words if word in TYPE_BITS))


@cache
def vocabulary(name: str) -> tuple[str, ...]:
    """Every modifier and type that some form of an instruction has."""
    forms = (form for entry in ENTRIES[name] for form in entry.forms)
    groups = (group for form in forms for group in parse_groups(form.modifiers))
    return tuple(dict.fromkeys(word for group in groups for word in group.gates))


class Fit(NamedTuple):
    entry: Entry
    form: Form
    placed: dict[int, int]  # the word, by index, that each group took
    spare: list[int]  # words that no group took
    misplaced: list[int]  # words that must come straight after the name, and do not
    missing: list[Group]
    broken: list[Rule]

    @property
    def is_exact(self) -> bool:
        return not (self.spare or self.misplaced or self.missing or self.broken)


def fit(entry: Entry, form: Form, words: Sequence[str], facts: frozenset[str]) -> Fit:
    groups = parse_groups(form.modifiers)
    type_groups = (index for index, group in enumerate(groups) if group.is_type)
    placed: dict[int, int] = {}
    spare = []
    refused = set()
    last_of_class: dict[str, int] = {}
    for position, word in enumerate(words):
        if word in TYPE_BITS:
            index = next(type_groups, None)
            if index is not None and word not in groups[index].gates:
                refused.add(index)
                index = None
        else:
            start = last_of_class.get(_ORDERED.get(word, ""), 0)
            free = (at for at in range(start, len(groups)) if at not in placed)
            index = next((at for at in free if word in groups[at].gates), None)
            if index is not None and word in _ORDERED:
                last_of_class[_ORDERED[word]] = index
        if index is None:
            spare.append(position)
        else:
            placed[index] = position

    leading = [placed[index] for index in sorted(placed) if groups[index].is_leading]
    misplaced = [position for due, position in enumerate(leading) if position != due]
    filled = placed.keys() | refused
    missing = [group for index, group in enumerate(groups) if not group.is_optional and index not in filled]
    broken = [] if spare else [rule for rule in map(parse_rule, form.rules) if rule.is_broken(facts)]
    return Fit(entry, form, placed, spare, misplaced, missing, broken)


def fits_of(name: str, words: Sequence[str]) -> list[Fit]:
    facts = spell(words).facts()
    return [fit(entry, form, words, facts) for entry in ENTRIES[name] for form in entry.forms]


def exact_fits(name: str, words: Sequence[str]) -> list[Fit]:
    facts = spell(words).facts()
    # Most forms can be ruled out by their text, before it is parsed.
    found = (
        fit(entry, form, words, facts)
        for entry in ENTRIES[name]
        for form in entry.forms
        if all(word in form.modifiers for word in words)
    )
    return [candidate for candidate in found if candidate.is_exact]
