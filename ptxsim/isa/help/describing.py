"""The table in words, for people."""

from typing import NamedTuple

from ptxsim.isa import table
from ptxsim.isa.decoding import Decoded, Variant
from ptxsim.isa.directives import DIRECTIVES
from ptxsim.isa.help.glossary import meaning
from ptxsim.isa.help.wording import worded
from ptxsim.isa.notation import Spelling
from ptxsim.isa.operands import Operand
from ptxsim.isa.problem import either
from ptxsim.isa.special import SpecialRegister
from ptxsim.isa.targets import TARGETS, Version, first_version

_MANUAL = "https://docs.nvidia.com/cuda/parallel-thread-execution/index.html"


class Description(NamedTuple):
    summary: str  # Markdown, with operands named as in `operands`
    url: str
    needs: str = ""  # "PTX 7.0 and sm_80 or later"; empty for what every PTX has
    words: tuple[tuple[str, str], ...] = ()  # each modifier and type as written, with its meaning
    operands: tuple[Operand, ...] = ()


def manual_url(section: str) -> str:
    return f"{_MANUAL}#{section}"


def _pair(version: Version, targets: str) -> str:
    return " and ".join(filter(None, ["PTX {}.{}".format(*version) * (version > (1, 0)), targets]))


def needs(*gates: str) -> str:
    """The earliest version, and the targets, on which all the gates are open."""
    gates = tuple(filter(None, gates))
    known = [target for target in TARGETS.values() if target.number != 101]
    versions = {target: version for target in known if (version := first_version(gates, target))}
    if not versions:
        return ""
    if plain := [target for target in versions if not target.suffix]:
        # A later target may have had the feature in an earlier version.
        firsts = dict.fromkeys((plain[0], min(plain, key=versions.__getitem__)))
        text = ", or ".join(_pair(versions[t], f"{t.name} or later" * (t != known[0])) for t in firsts)
    else:
        names = [
            t.name + "/f" * (TARGETS.get(f"sm_{t.number}f") in versions) for t in versions if t.suffix == "a"
        ]
        text = _pair(min(versions.values()), either(names))
    is_withdrawn = any(all("<" in way for way in gate.split(";")) for gate in gates)
    return text + ("; " * bool(text) + "withdrawn from later PTX") * is_withdrawn


def describe(decoded: Decoded, variant: Variant | None = None) -> Description | None:
    """Describes a mnemonic, as the variant that `match` chose if there is one.

    A mnemonic that is faulty or half typed is described by the forms nearest to it.
    """
    if not decoded.name:
        return None
    written = table.split(decoded.text)[1]
    spelling = Spelling(decoded.modifiers, decoded.types)
    vocabulary = table.vocabulary(decoded.name)
    words = tuple((word, meaning(decoded.name, word, spelling)) for word in written if word in vocabulary)
    if not decoded.variants:
        entry = min(table.fits_of(decoded.name, written), key=lambda found: len(found.spare)).entry
        return Description(worded(entry.summary), manual_url(entry.section), words=words)
    variant = variant or decoded.variants[0]
    return Description(
        worded(variant.form.summary or variant.entry.summary, spelling, variant.operands),
        manual_url(variant.entry.section),
        needs(*(need.gate for need in variant.requirements), *(operand.gate for operand in variant.operands)),
        words,
        next((one.operands for one in (variant, *decoded.variants) if one.is_advised), ()),
    )


def describe_directive(name: str) -> Description | None:
    if (directive := DIRECTIVES.get(name.removeprefix("."))) is None:
        return None
    return Description(directive.summary, manual_url(directive.section), needs(directive.gate))


def describe_special(register: SpecialRegister) -> Description:
    section = f"special-registers-{register.section}".removesuffix("-")
    return Description(register.summary, manual_url(section), needs(register.gate))


def operand_label(operand: Operand) -> str:
    """`d: .f32`, `d: {4 x .f32}`, `[a]`, `d|p: .b32`."""
    if operand.space:
        return f"[{', '.join((operand.name, *map(operand_label, operand.extra)))}]"
    if "list" in operand.traits:
        return f"({operand.name})"
    partner = "q" if operand.name == "p" else "p"
    name = f"{operand.name}|{partner}" if "paired" in operand.traits else operand.name
    if operand.type is None:
        return name
    if operand.length:
        return f"{name}: {{{operand.length} x .{operand.type}}}"
    return f"{name}: constant" if "imm" in operand.traits else f"{name}: .{operand.type}"
