"""Why a mnemonic spells no form: which word is at fault, and what was probably meant."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import islice

from ptxsim.isa import table
from ptxsim.isa.notation import SPACES, Rule, parse_groups
from ptxsim.isa.problem import Problem, either, either_word
from ptxsim.isa.types import TYPE_BITS

_MOST_REPLACEMENTS = 3
_MOST_WORDS = 24  # no form has half as many
_LONGEST_WORD = 64


def _similar(word: str, choices: Iterable[str]) -> list[str]:
    by_lower = {choice.lower(): choice for choice in choices}
    return [
        by_lower[close]
        for close in get_close_matches(word[:_LONGEST_WORD].lower(), by_lower, n=6, cutoff=0.6)
    ]


def _with_a_dot(word: str) -> Iterator[str]:
    return (f"{word[:at]}.{word[at:]}" for at in range(1, min(len(word), _LONGEST_WORD)))


def _decodes(mnemonic: str) -> bool:
    name, words = table.split(mnemonic)
    return bool(name and table.exact_fits(name, words))


def _valid(mnemonics: Iterable[str]) -> tuple[str, ...]:
    return tuple(islice(filter(_decodes, dict.fromkeys(mnemonics)), _MOST_REPLACEMENTS))


def _unknown_opcode(words: Sequence[str]) -> Problem:
    # `tcgen05.lod` is a slip in a name of two words.
    known = 0
    while known < len(words) and any(
        name.startswith(".".join((*words[: known + 1], ""))) for name in table.ENTRIES
    ):
        known += 1
    written = ".".join(words[: known + 1])
    guesses = [
        ".".join((name, *words[name.count(".") + 1 :]))
        for name in _similar(written, (name for name in table.ENTRIES if name.count(".") >= known))
    ]
    dotted = (
        ".".join((*words[:known], text, *words[known + 1 :])) for text in _with_a_dot(written.split(".")[-1])
    )
    replacements = _valid((*dotted, *guesses))
    hint = f"; did you mean `{table.split(replacements[0])[0]}`?" if replacements else ""
    return Problem(
        "unknown-opcode", f"unknown instruction `{written}`{hint}", (0, len(written)), (), replacements
    )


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

    def unknown(self, position: int) -> Problem:
        word = self.words[position]
        if word in TYPE_BITS and (types := self.substitutes(position)):
            message = f"`{self.name}` does not take `.{word}`; use {either_word(types)}"
            return self.at(position, "unknown-modifier", message, (self.replaced(position, t) for t in types))
        longer = [
            name.removeprefix(f"{self.name}.") for name in table.ENTRIES if name.startswith(f"{self.name}.")
        ]
        close = _similar(word, (*table.vocabulary(self.name), *longer))
        # With two letters swapped, a short word looks like no other.
        swapped = (other for other in table.vocabulary(self.name) if sorted(other) == sorted(word))
        meant = [
            guess
            for guess in dict.fromkeys((*_with_a_dot(word), *swapped, *close))
            if _decodes(self.replaced(position, guess))
        ]
        hint = f"; did you mean `.{meant[0]}`?" if meant else ""
        guesses = (*(self.replaced(position, guess) for guess in meant), self.replaced(position))
        what = "type" if word in TYPE_BITS else "modifier"
        return self.at(position, "unknown-modifier", f"`{self.name}` has no {what} `.{word}`{hint}", guesses)

    def missing(self, words: Sequence[str], subject: str) -> Problem:
        what = "a type: " if words[0] in TYPE_BITS else ""
        replacements = _valid(guess for word in words for guess in self.extended(word))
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
        guesses = [self.replaced(position)]
        if not _decodes(guesses[0]) and (substitutes := self.substitutes(position)):
            message += f"; use {either_word(substitutes)}"
            guesses = [self.replaced(position, substitute) for substitute in substitutes]
        return self.at(position, "conflicting-modifier", message, guesses)

    def rivals(self, position: int, fits: Sequence[table.Fit]) -> list[str]:
        """A word that no form takes together with the one at `position`."""
        word = self.words[position]
        for other in self.words[:position] + self.words[position + 1 :]:
            groups = (parse_groups(found.form.modifiers) for found in fits)
            if not any(
                word in a.gates and other in b.gates
                for form in groups
                for a in form
                for b in form
                if a is not b
            ):
                return [other]
        return []

    def broken(self, rule: Rule) -> Problem:
        assert rule.then is not None
        facts = table.spell(self.words).facts()

        def written(words: Iterable[str]) -> list[str]:
            return [word.rpartition("=")[2] for word in words if word in facts and word != "generic"]

        causes = [
            word for condition in rule.when if not condition.is_negated for word in written(condition.words)
        ]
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
        guesses = (
            self.replaced(position, *word) for word in ((), *zip(self.substitutes(position), strict=True))
        )
        return self.at(position, "conflicting-modifier", message, guesses)

    def out_of_place(self, position: int, in_order: str) -> Problem:
        message = f"`.{self.words[position]}` is out of place: write `{in_order}`"
        return self.at(position, "conflicting-modifier", message, [in_order])

    def swapped(self) -> Problem | None:
        """Two state spaces or types in the wrong order."""
        for kind in (SPACES, TYPE_BITS):
            positions = [position for position, word in enumerate(self.words) if word in kind]
            if len(positions) == 2:
                first, second = positions
                words = list(self.words)
                words[first], words[second] = words[second], words[first]
                if _decodes(self.joined(words)):
                    return self.out_of_place(first, self.joined(words))
        return None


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
