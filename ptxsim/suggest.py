"""Did you mean."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

_MAX_COMPARED = 300


def closest(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `word` is most likely a slip for."""
    letters = set(word.lower())
    plausible = (
        one for one in candidates if abs(len(one) - len(word)) <= 2 and len(letters ^ set(one.lower())) <= 4
    )
    return _closest(word, tuple(sorted(islice(plausible, _MAX_COMPARED))))


@lru_cache(maxsize=256)
def _closest(word: str, candidates: tuple[str, ...]) -> str | None:
    from difflib import get_close_matches

    lowered = {candidate.lower(): candidate for candidate in candidates if candidate != word}
    swapped = [one for one in lowered if len(word) > 2 and sorted(one) == sorted(word.lower())]
    matches = get_close_matches(word.lower(), swapped, 1, 0.5) or get_close_matches(
        word.lower(), lowered, 1, 0.72
    )
    return lowered[matches[0]] if matches else None
