"""New names for the registers and labels that a compiler has numbered.

A number that counts them would change with every edit above it. So each gets a hash of the statement that
introduces it, with all such numbers blanked.
"""

import re
import zlib
from collections import Counter
from collections.abc import Container, Iterator
from itertools import count

from ptxsim.checker.model.module import Unit
from ptxsim.editing.names import shared_words
from ptxsim.syntax.tokens import DIGITS

_REGISTER_STEM = re.compile(r"%(?:r[cdhlqs]?|f[dl]?|p|hh?)")
# A block's first number is its function's place in the module.
_LABEL = re.compile(
    r"(?P<block>\$L__BB|\$?L?BB|\$Lt_)\d+_\d+"
    r"|(?P<stem>\$L__tmp|\$?Ltmp|\$L_brx_|prototype_)\d+"
    r"|(?P<single>(?:\$L__|\$?L)?func_(?:begin|end)|__local_depot)\d+"
)
_LEAST_DIGITS = 5
# Names from equal statements are told apart by their order. Past this many, their operands help.
_MOST_ALIKE = 4


def _register_stems(unit: Unit, words: set[str]) -> set[str]:
    """Those of compilers' ranges, unless another name could be mistaken for one of the registers."""
    symbols = unit.outline.symbols
    stems = Counter(symbol.name.rstrip(DIGITS) for symbol in symbols)
    ranges = {
        symbol.name: symbol
        for symbol in symbols
        if symbol.size and symbol.kind.category == "register" and not symbol.kind.role
        if stems[symbol.name] == 1 and _REGISTER_STEM.fullmatch(symbol.name)
    }
    for word in words:
        symbol = ranges.get(stem := word.rstrip(DIGITS))
        if symbol and word != stem and (not symbol.covers(word) or unit.module.first_declaration(word)):
            del ranges[stem]
    return set(ranges)


def _labels(unit: Unit, pinned: Container[str]) -> Iterator[re.Match[str]]:
    # `.branchtargets L<4>` names labels by their numbers.
    if not any(shape.kind == "branchtargets" and "<" in shape.template for shape, _, _ in unit.statements):
        for symbol in unit.outline.symbols:
            is_free = symbol.size is None and not symbol.kind.role and symbol.name not in pinned
            if is_free and symbol.name not in unit.module.names and (found := _LABEL.fullmatch(symbol.name)):
                yield found


def _descriptions(unit: Unit, stems: dict[str, str], spellings: dict[str, str]) -> dict[str, str]:
    """A register is described by the first instruction that names it, and a label by what it marks."""
    described: dict[str, str] = {}
    operands: dict[str, list[str]] = {}
    labels: list[str] = []
    for shape, words, _ in unit.statements:
        spelt = [spellings.get(word, word) for word in words]
        names = [word for word in spelt if word in stems]
        if shape.kind == "label":
            labels += names
        elif shape.kind != "loc":
            text = " ".join([*shape.template, *(stems.get(word, word) for word in spelt)])
            registers = [name for name in names if name[0] == "%"]
            for position, name in (*enumerate(registers), *((-1, label) for label in labels)):
                if name not in described:
                    described[name], operands[name] = f"{stems[name]} {position} {text}", registers
            labels = []
    alike = Counter(described.values())
    common = (name for name, text in described.items() if alike[text] > _MOST_ALIKE)
    return described | {name: " ".join(described[one] for one in (name, *operands[name])) for name in common}


def new_names(
    unit: Unit, pinned: Container[str], others: dict[str, str], keeps_registers: bool
) -> dict[str, str]:
    """By old name. The key `%r<>` is for a range's declaration. `others` has the unit's other new names."""
    words = {word for statement in unit.statements for word in statement.words}
    ranges = set() if keeps_registers else _register_stems(unit, words)
    # ptxas reads `%r01` as `%r1`.
    registers = {
        word: f"{stem}{int(word.removeprefix(stem))}"
        for word in words
        if (stem := word.rstrip(DIGITS)) in ranges and word != stem
    }
    stems = {name: name.rstrip(DIGITS) for name in registers.values()}
    singles = {}
    for found in _labels(unit, pinned):
        if found["single"]:
            singles[found[0]] = found["single"]
        else:
            stems[found[0]] = found["stem"] or f"{found['block']}0_"

    limit = 10 ** max(_LEAST_DIGITS, len(str(2 * len(stems))))
    taken = set(shared_words(unit)) - stems.keys() - singles.keys()
    new: dict[str, str] = {}

    def claim(name: str, stem: str, number: int) -> None:
        for free in (f"{stem}{later % limit}" for later in count(number)):
            if not (free in taken or free in pinned or unit.module.first_declaration(free)):
                break
        taken.add(free)
        new[name] = free

    for name, stem in singles.items():
        claim(name, stem, 0)
    seen = Counter[str]()
    for name, text in _descriptions(unit, stems, others | registers | new).items():
        seen[text] += 1
        claim(name, stems[name], zlib.crc32(f"{seen[text]} {text}".encode(errors="replace")))
    declarations = {f"{stem}<>": f"{stem}<{limit}>" for stem in ranges}
    return new | declarations | {word: new[name] for word, name in registers.items() if name in new}
