"""What may follow the start of a mnemonic, in a file of some version and target."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from ptxsim.isa import table
from ptxsim.isa.help.glossary import meaning
from ptxsim.isa.help.wording import worded
from ptxsim.isa.notation import SPACES, Entry, Form, Group, Rule, parse_groups, parse_rule
from ptxsim.isa.targets import Target, Version, is_open


class Suggestion(NamedTuple):
    word: str  # without a leading dot
    meaning: str
    is_required: bool = False  # it, or one of its kind, has yet to be written


class _Search:
    """Looks for a way to finish a mnemonic as one form."""

    def __init__(self, entry: Entry, form: Form, version: Version, target: Target) -> None:
        self.entry = entry
        self.form = form
        self.version = version
        self.target = target
        self.groups = parse_groups(form.modifiers)
        rules = map(parse_rule, form.rules)
        self.closed_rules = [rule for rule in rules if not is_open(rule.gate, version, target)]

    def open_words(self, group: Group) -> Iterator[str]:
        for word, gates in group.gates.items():
            if all(is_open(gate, self.version, self.target) for gate in gates):
                yield word

    def fit(self, words: tuple[str, ...]) -> table.Fit | None:
        """How the words fit, unless no later word could make them."""
        found = table.fit(self.entry, self.form, words, table.spell(words).facts())
        is_too_late = any(group.is_leading for group in found.missing) and any(
            not self.groups[index].is_leading for index in found.placed
        )
        return None if found.spare or found.misplaced or is_too_late else found

    def cures(self, rule: Rule, found: table.Fit) -> list[str]:
        """The words not yet written that might lift a rule."""
        conditions = [condition for condition in rule.when if condition.is_negated]
        if rule.then and not rule.then.is_negated:
            conditions.append(rule.then)
        wanted = {word.rpartition("=")[2] for condition in conditions for word in condition.words}
        if any("generic" in condition.words for condition in rule.when):
            wanted |= SPACES
        free = (group for index, group in enumerate(self.groups) if index not in found.placed)
        return [word for group in free for word in self.open_words(group) if word in wanted]

    def can_finish(self, words: tuple[str, ...]) -> bool:
        found = self.fit(words)
        if found is None:
            return False
        facts = table.spell(words).facts()
        obstacles = [*found.broken, *(rule for rule in self.closed_rules if rule.applies(facts))]
        cures = [self.cures(rule, found) for rule in obstacles]
        if not all(cures):
            return False
        if not found.missing:
            return not cures or any(self.can_finish((*words, word)) for word in cures[0])
        firsts = (next(self.open_words(group), "") for group in found.missing)
        return self.can_finish((*words, *firsts)) or any(
            self.can_finish((*words, word)) for word in self.open_words(found.missing[0])
        )

    def candidates(self, words: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
        found = self.fit(words)
        if found is None or any(
            words[position] not in self.open_words(self.groups[index])
            for index, position in found.placed.items()
        ):
            return
        for index, group in enumerate(self.groups):
            if index not in found.placed:
                yield from ((word, not group.is_optional) for word in self.open_words(group))


def _searches(name: str, version: Version, target: Target) -> Iterator[_Search]:
    for entry in table.ENTRIES.get(name, ()):
        for form in entry.forms:
            if not form.is_quirk and is_open(form.gate, version, target):
                yield _Search(entry, form, version, target)


@cache
def opcodes(version: Version, target: Target) -> tuple[Suggestion, ...]:
    """The names of the instructions that such a file can use."""
    found = []
    for name in sorted(table.ENTRIES):
        if usable := next(
            (search for search in _searches(name, version, target) if search.can_finish(())), None
        ):
            found.append(Suggestion(name, worded(usable.entry.summary)))
    return tuple(found)


@lru_cache(maxsize=1024)
def next_words(prefix: str, version: Version, target: Target) -> tuple[Suggestion, ...]:
    """What can follow `prefix`, such as `ld.global`, and still end in a valid mnemonic."""
    found: dict[str, Suggestion] = {}
    name, words = table.split(prefix)
    for search in _searches(name, version, target):
        for word, is_required in search.candidates(words):
            if word not in found and search.can_finish((*words, word)):
                found[word] = Suggestion(word, meaning(name, word), is_required)
    for longer in sorted(other for other in table.ENTRIES if other.startswith(f"{prefix}.")):
        if usable := next(_searches(longer, version, target), None):
            rest = longer.removeprefix(f"{prefix}.")
            found[rest] = Suggestion(rest, worded(usable.entry.summary))
    return tuple(found.values())
