"""From a mnemonic to the forms that it spells."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ptxsim.isa import table
from ptxsim.isa.effects import Effects, effects_of
from ptxsim.isa.notation import Entry, Form, parse_groups, parse_rule
from ptxsim.isa.operands import Signature, parse_signatures
from ptxsim.isa.problem import Problem
from ptxsim.isa.targets import Requirement


class Variant(NamedTuple):
    """One list of operands that a mnemonic takes."""

    entry: Entry
    form: Form
    operands: Signature
    requirements: tuple[Requirement, ...]
    effects: Effects

    @property
    def is_advised(self) -> bool:
        """False when it has an operand that ptxas merely puts up with."""
        return all(operand.name != "unused" for operand in self.operands)


class Decoded:
    """A mnemonic's meaning. It compares by identity, which keeps it cheap as a key."""

    def __init__(self, text: str, name: str, words: tuple[str, ...]) -> None:
        self.text = text
        self.name = name
        self.modifiers, self.types = table.spell(words)
        self.variants = tuple(_variants(text, name, words)) if name else ()
        # A misspelt `bra.unii` still branches.
        named = table.ENTRIES[name][0].effects.split() if name else ()
        self.effects = self.variants[0].effects if self.variants else effects_of(named)
        self.reads_values = any(operand.values for variant in self.variants for operand in variant.operands)
        self.problem: Problem | None = None
        self.ignored: tuple[str, ...] = ()  # words that ptxas disregards; `modifiers` and `types` lack them

    def __repr__(self) -> str:
        return f"decode({self.text!r})"


def _requirements(mnemonic: str, words: tuple[str, ...], found: table.Fit) -> Iterator[Requirement]:
    if found.form.gate:
        yield Requirement(f"`{mnemonic}`", found.form.gate)
    groups = parse_groups(found.form.modifiers)
    for index, position in found.placed.items():
        for gate in groups[index].gates[words[position]]:
            yield Requirement(f"`.{words[position]}` on `{found.entry.name}`", gate)
    facts = table.spell(words).facts()
    for rule in map(parse_rule, found.form.rules):
        if rule.gate and rule.applies(facts):
            yield Requirement(f"`{mnemonic}`", rule.gate)


def _variants(mnemonic: str, name: str, words: tuple[str, ...]) -> Iterator[Variant]:
    spelling = table.spell(words)
    for found in table.exact_fits(name, words):
        text = found.form.operands
        requirements = tuple(_requirements(mnemonic, words, found))
        for signature in parse_signatures(text if isinstance(text, str) else text(spelling), spelling):
            effects = effects_of(f"{found.entry.effects} {found.form.effects}".split(), signature)
            yield Variant(found.entry, found.form, signature, requirements, effects)


@lru_cache(maxsize=16384)
def decode(mnemonic: str) -> Decoded:
    name, words = table.split(mnemonic)
    decoded = Decoded(mnemonic, name, words)
    if decoded.variants:
        return decoded

    # Imported here, since they would add a twentieth to the time that checking a small, valid file takes.
    from ptxsim.isa.explaining import explain
    from ptxsim.isa.overlooked import overlooked

    if dropped := overlooked(name, words) if name else ():
        decoded = Decoded(mnemonic, name, tuple(word for at, word in enumerate(words) if at not in dropped))
        decoded.ignored = tuple(words[at] for at in sorted(dropped))
    else:
        decoded.problem = explain(name, words)
    return decoded
