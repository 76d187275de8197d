"""From a mnemonic to the forms that it spells."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ptxsim.isa import table
from ptxsim.isa.notation import Entry, Form, Spelling, parse_groups, parse_rule
from ptxsim.isa.operands import Signature, parse_signatures
from ptxsim.isa.problem import Problem
from ptxsim.isa.targets import Requirement


class Variant(NamedTuple):
    """One list of operands that a mnemonic takes."""

    entry: Entry
    form: Form
    operands: Signature
    requirements: tuple[Requirement, ...]


class Decoded:
    """A mnemonic's meaning. It compares by identity, which keeps it cheap as a key."""

    __slots__ = ("modifiers", "name", "problem", "reads_values", "text", "types", "variants")

    def __init__(
        self, text: str, name: str, spelling: Spelling, variants: tuple[Variant, ...], problem: Problem | None
    ) -> None:
        self.text = text
        self.name = name
        self.modifiers, self.types = spelling
        self.variants = variants
        self.problem = problem
        self.reads_values = any(operand.values for variant in variants for operand in variant.operands)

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


@lru_cache(maxsize=16384)
def decode(mnemonic: str) -> Decoded:
    name, words = table.split(mnemonic)
    spelling = table.spell(words)
    variants = []
    for found in table.exact_fits(name, words) if name else ():
        operands = found.form.operands
        requirements = tuple(_requirements(mnemonic, words, found))
        for signature in parse_signatures(
            operands if isinstance(operands, str) else operands(spelling), spelling
        ):
            variants.append(Variant(found.entry, found.form, signature, requirements))
    if variants:
        return Decoded(mnemonic, name, spelling, tuple(variants), None)

    from ptxsim.isa.explaining import explain  # valid files never pay for it

    return Decoded(mnemonic, name, spelling, (), explain(name, words))
