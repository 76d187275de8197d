"""Did you mean. A guess keeps a word's digits, since they are a width, a shape or the number of a label."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

_MAX_COMPARED = 300
_SHORTEST_DISTINCT = 5  # letters; among shorter words, one letter is the difference between `nor` and `not`


def closest(word: str, candidates: Iterable[str]) -> str | None:
    """The name that `word` was most likely meant to be."""
    letters, digits = set(word.lower()), re.findall(r"\d", word)
    near = (one for one in candidates if abs(len(one) - len(word)) <= 2 and one != word)
    alike = sorted(islice((one for one in near if len(letters ^ set(one.lower())) <= 4), _MAX_COMPARED))
    by_lower = {one.lower(): one for one in alike if re.findall(r"\d", one) == digits}
    close = (by_lower[match] for match in get_close_matches(word.lower(), by_lower, 1, 0.72))
    return next((one for one in alike if is_typo(word, one)), None) or next(close, None)


def is_typo(word: str, meant: str) -> bool:
    """Whether `word` can hardly be anything but `meant`, mistyped."""
    word, meant = word.lower(), meant.lower()
    if abs(len(word) - len(meant)) > 1:
        return False
    swaps = (word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(len(word) - 1))
    if word == meant or meant in swaps:
        return True
    # What is left of each with one letter taken out, or none.
    ours, theirs = (
        {one, *(one[:at] + one[at + 1 :] for at in range(1, len(one)) if not one[at].isdigit())}
        for one in (word, meant)
    )
    if len(meant) >= _SHORTEST_DISTINCT:
        return not ours.isdisjoint(theirs)
    return re.sub(r"(\D)\1", r"\1", word) == re.sub(r"(\D)\1", r"\1", meant)
