"""Writes docs/coverage.md from the instruction table and the emitters."""

from itertools import islice

from ptxsim.engine.codegen.emitters import all_emitters
from ptxsim.engine.linking.operands import ON_ONE_GPU
from ptxsim.isa.families import FAMILIES
from tests.engine.probing import is_simulated, spellings, words_of
from tests.tools import ROOT

PATH = ROOT / "docs" / "coverage.md"
_SPELLINGS = 12  # refusals of a word, after which the word is to blame
_INTRODUCTION = """\
# Instruction coverage

The checker knows every instruction on this page, and the simulator runs those listed as simulated.
A thread that reaches any other stops the launch with an `unsupported` fault that names it.
The rest of the module still runs.
[Hardware comparison](hardware-comparison.md) says how results are checked against a GPU.

`python -m tests.engine.coverage_page` writes this page, by generating code for each modifier and type
of each form in the instruction table. An exception is a word that no simulated spelling has,
or an example of a form that is not simulated.
"""


def _listed(names):
    return ", ".join(f"`{name}`" for name in names)


def _survey(entries):
    """Whether any form of one instruction is simulated, and the exceptions."""
    known, suspected, refused = set(), set(), []

    def probe(entry, form, word):
        for decoded, variant in islice(spellings(entry, form, word), _SPELLINGS):
            if is_simulated(decoded, variant):
                known.update((entry.name, *decoded.modifiers, *decoded.types))
                return True
            suspected.add(word)
        return False

    forms = [(entry, form) for entry in entries for form in entry.forms]
    for entry, form in forms:
        if not probe(entry, form, None):
            refused.append(next(spellings(entry, form))[0])
        for word in words_of(form):
            if word not in known:
                probe(entry, form, word)
    unknown = [f".{word}" for _, form in forms for word in words_of(form) if word in suspected - known]
    examples = [decoded.text for decoded in refused if known >= {*decoded.modifiers, *decoded.types}]
    return bool(known), list(dict.fromkeys(unknown + examples))


def _family(title, entries):
    whole, partial, absent = [], [], []
    for name in dict.fromkeys(entry.name for entry in entries):
        has_emitter = name in all_emitters() or name in ON_ONE_GPU
        runs, exceptions = _survey([e for e in entries if e.name == name]) if has_emitter else (False, [])
        if runs and exceptions:
            partial.append(f"| `{name}` | {_listed(exceptions)} |")
        else:
            (whole if runs else absent).append(name)
    parts = [f"## {title}"]
    if whole:
        parts.append(f"Simulated: {_listed(whole)}.")
    if partial:
        parts.append("\n".join(["| Simulated | Except |", "| --- | --- |", *partial]))
    if absent:
        parts.append(f"Not simulated: {_listed(absent)}.")
    return "\n\n".join(parts) + "\n"


def page():
    return "\n".join([_INTRODUCTION, *(_family(title, entries) for title, entries in FAMILIES.items())])


if __name__ == "__main__":
    PATH.write_text(page(), encoding="utf-8")
