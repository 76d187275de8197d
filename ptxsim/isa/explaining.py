"""Why a mnemonic spells no form: which word is at fault, and what was probably meant.

A replacement becomes a quick fix, so it keeps the meaning of every word. A message may list more choices.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, permutations

from ptxsim.isa import table
from ptxsim.isa.foreign_words import ADVICE, SYNONYMS
from ptxsim.isa.notation import SPACES, Rule, parse_groups
from ptxsim.isa.problem import Problem, either, either_word
from ptxsim.isa.types import TYPE_BITS
from ptxsim.suggest import is_typo

_MOST_REPLACEMENTS = 3
_MOST_WORDS = 24  # no form has half as many
_LONGEST_WORD = 64


def _respellings(word: str, choices: Iterable[str]) -> Iterator[str]:
    """With the dot that it lacks, in PTX's own word, or without a typo."""
    yield from (f"{word[:at]}.{word[at:]}" for at in range(1, min(len(word), _LONGEST_WORD)))
    yield SYNONYMS.get(word, word)
    yield from (choice for choice in choices if is_typo(word, choice))


def _next_words(prefix: Sequence[str]) -> list[str]:
    """Those that may follow these in an instruction's name, as `ld` may follow `tcgen05`."""
    start = ".".join((*prefix, ""))
    return [name.removeprefix(start).partition(".")[0] for name in table.ENTRIES if name.startswith(start)]


def _means_the_same(word: str, other: str) -> bool:
    """An untyped width stands for any type of that width, and `.rn` rounds as `.rni` does."""
    if word in TYPE_BITS:
        return f"b{TYPE_BITS[word]}" == other or f"b{TYPE_BITS.get(other)}" == word
    return other in (f"{word}i", word.removesuffix("i"))


def _decodes(mnemonic: str) -> bool:
    name, words = table.split(mnemonic)
    return bool(name and table.exact_fits(name, words))


def _valid(mnemonics: Iterable[str]) -> tuple[str, ...]:
    return tuple(islice(filter(_decodes, dict.fromkeys(mnemonics)), _MOST_REPLACEMENTS))


def _unknown_opcode(words: Sequence[str]) -> Problem:
    known = 0
    while known + 1 < len(words) and _next_words(words[: known + 1]):
        known += 1
    before, word, after = words[:known], words[known], words[known + 1 :]
    replacements = _valid(".".join((*before, one, *after)) for one in _respellings(word, _next_words(before)))
    written = ".".join((*before, word))
    meant = table.split(replacements[0] if replacements else SYNONYMS.get(written, ""))[0]
    hint = ADVICE.get(written, meant and f"did you mean `{meant}`?")
    message = f"unknown instruction `{written}`" + (hint and f"; {hint}")
    return Problem("unknown-opcode", message, (0, len(written)), (), replacements)


class _Mnemonic:
    def __init__(self, name: str, words: Sequence[str]) -> None:
        self.name = name
        self.words = list(words)
        self.text = self.joined(words)

    def joined(self, words: Iterable[str]) -> str:
        return ".".join((self.name, *words))

    def replaced(self, position: int, *words: str) -> str:
        return self.joined((*self.words[:position], *words, *self.words[position + 1 :]))

    def extended(self, word: str) -> Iterable[str]:
        """The mnemonic with one more word, at its customary places."""
        first_type = next((i for i, other in enumerate(self.words) if other in TYPE_BITS), len(self.words))
        places = (len(self.words), first_type) if word in TYPE_BITS else (first_type, 0)
        return _valid(self.joined((*self.words[:at], word, *self.words[at:])) for at in places)[:1]

    def span(self, position: int) -> tuple[int, int]:
        start = len(self.joined(self.words[:position]))
        return start, start + 1 + len(self.words[position])

    def at(self, position: int, code: str, message: str, guesses: Iterable[str]) -> Problem:
        return Problem(code, message, self.span(position), (), _valid(guesses))

    def substitutes(self, position: int) -> list[str]:
        """Words of the same sort that would make the mnemonic whole."""
        is_type = self.words[position] in TYPE_BITS
        words = (word for word in table.vocabulary(self.name) if (word in TYPE_BITS) == is_type)
        found = [word for word in words if _decodes(self.replaced(position, word))]
        return sorted(found, key=lambda word: TYPE_BITS.get(word) != TYPE_BITS.get(self.words[position]))

    def equivalents(self, position: int) -> list[str]:
        """The mnemonic with a word of the same meaning here, or with none if this one adds nothing."""
        word = self.words[position]
        same = [one for one in self.substitutes(position) if _means_the_same(word, one)]
        dropped = [self.replaced(position)] if word == "rn" or word in self.words[:position] else []
        return [self.replaced(position, one) for one in same] + dropped

    def unknown(self, position: int) -> Problem:
        word = self.words[position]
        what = "type" if word in TYPE_BITS else "modifier"
        message = f"`{self.name}` has no {what} `.{word}`"
        choices = [*table.vocabulary(self.name), *_next_words(self.name.split("."))]
        meant = [one for one in _respellings(word, choices) if _decodes(self.replaced(position, one))]
        if meant and word not in TYPE_BITS:
            guesses = (self.replaced(position, one) for one in meant)
            return self.at(position, "unknown-modifier", f"{message}; did you mean `.{meant[0]}`?", guesses)
        if word in TYPE_BITS and (types := self.substitutes(position)):
            message = f"`{self.name}` does not take `.{word}`; use {either_word(types)}"
        return self.at(position, "unknown-modifier", message, self.equivalents(position))

    def missing(self, words: Sequence[str], subject: str) -> Problem:
        what = "a type: " if words[0] in TYPE_BITS else ""
        # C truncates when it converts to an integer.
        likeliest = sorted(words, key=lambda word: word != "rzi" or self.words[-2:-1] == self.words[-1:])
        replacements = _valid(guess for word in likeliest for guess in self.extended(word))
        message = f"`{subject}` needs {what}{either_word(words)}"
        return Problem("missing-modifier", message, (0, len(self.text)), (), replacements)

    def conflict(self, position: int, others: Sequence[str]) -> Problem:
        word = self.words[position]
        if word in self.words[:position] and word not in TYPE_BITS:
            message = f"`.{word}` is written twice"
        elif others:
            message = f"`.{word}` cannot be combined with {' and '.join(f'`.{other}`' for other in others)}"
        else:
            message = f"`.{word}` does not belong in `{self.text}`"
        if not _decodes(self.replaced(position)) and (substitutes := self.substitutes(position)):
            message += f"; use {either_word(substitutes)}"
        # Of two words that exclude each other, either may be the one that was meant.
        choices = [self.replaced(position), *(self.replaced(self.words.index(one)) for one in others)]
        guesses = choices if others and all(map(_decodes, choices)) else self.equivalents(position)
        return self.at(position, "conflicting-modifier", message, guesses)

    def rivals(self, position: int, fits: Sequence[table.Fit]) -> list[str]:
        """A word that no form takes together with the one at `position`."""
        forms = (parse_groups(found.form.modifiers) for found in fits)
        pairs = (pair for groups in forms for pair in permutations(groups, 2))
        partners = {word for own, other in pairs if self.words[position] in own.gates for word in other.gates}
        return [word for at, word in enumerate(self.words) if at != position and word not in partners][:1]

    def broken(self, rule: Rule) -> Problem:
        assert rule.then is not None
        facts = table.spell(self.words).facts()

        def written(words: Iterable[str]) -> list[str]:
            return [word.rpartition("=")[2] for word in words if word in facts and word != "generic"]

        causes = [word for one in rule.when if not one.is_negated for word in written(one.words)]
        if rule.then.is_negated:
            culprit, *others = (*written(rule.then.words)[:1], *causes)
            return self.conflict(self.words.index(culprit), others)
        wanted = [word.rpartition("=")[2] for word in rule.then.words]
        addable = [word for word in wanted if self.extended(word)]
        if addable or not causes:
            return self.missing(addable or wanted, self.text)
        position = self.words.index(causes[0])
        choices = either("a generic address" if word == "generic" else f"`.{word}`" for word in wanted)
        message = f"{' with '.join(f'`.{word}`' for word in causes)} needs {choices}"
        return self.at(position, "conflicting-modifier", message, self.equivalents(position))

    def out_of_place(self, position: int, in_order: str) -> Problem:
        message = f"`.{self.words[position]}` is out of place: write `{in_order}`"
        return self.at(position, "conflicting-modifier", message, [in_order])

    def swapped(self) -> Problem | None:
        """State spaces in the wrong order. Swapping types would give another conversion."""
        positions = [position for position, word in enumerate(self.words) if word in SPACES]
        words = list(self.words)
        for position, other in zip(positions, reversed(positions), strict=True):
            words[position] = self.words[other]
        text = self.joined(words)
        return self.out_of_place(positions[0], text) if _decodes(text) else None


def _distance(found: table.Fit, words: Sequence[str]) -> tuple[int, int]:
    """Types say most about which form was meant."""
    spare = sum(3 if words[position] in TYPE_BITS else 2 for position in found.spare)
    return spare + len(found.missing), len(found.broken) + len(found.misplaced)


def explain(name: str, words: Sequence[str]) -> Problem:
    if not name:
        return _unknown_opcode(words[:_MOST_WORDS])
    mnemonic = _Mnemonic(name, words)
    if len(words) > _MOST_WORDS:
        return Problem("conflicting-modifier", f"`{name}` has too many modifiers", (0, len(mnemonic.text)))
    for position, word in enumerate(words):
        if word not in table.vocabulary(name):
            return mnemonic.unknown(position)

    fits = table.fits_of(name, words)
    best = min(fits, key=lambda found: _distance(found, words))
    if best.spare:
        return mnemonic.swapped() or mnemonic.conflict(best.spare[0], mnemonic.rivals(best.spare[0], fits))
    if best.missing:
        peers = [found for found in fits if not found.spare and len(found.missing) == len(best.missing)]
        groups = [found.missing[0] for found in peers if found.missing[0].is_type == best.missing[0].is_type]
        wanted = list(dict.fromkeys(word for group in groups for word in group.gates))
        return mnemonic.missing([word for word in wanted if mnemonic.extended(word)] or wanted, mnemonic.text)
    if best.broken:
        return mnemonic.broken(best.broken[0])
    in_order = mnemonic.joined(words[best.placed[index]] for index in sorted(best.placed))
    return mnemonic.out_of_place(best.misplaced[0], in_order)
