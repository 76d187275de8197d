"""Why a mnemonic or an operand does not fit the table."""

from collections.abc import Iterable
from typing import NamedTuple

_MOST_LISTED = 8


class Problem(NamedTuple):
    code: str
    message: str  # about an operand, it has no subject: the caller puts the operand's text first
    span: tuple[int, int] = (0, 0)  # characters of the mnemonic
    path: tuple[int, ...] = ()  # the operand's index, then the item's
    replacements: tuple[str, ...] = ()  # mnemonics that decode, best first


def either(choices: Iterable[str]) -> str:
    """`a, b or c`, cut short when long."""
    items = list(dict.fromkeys(choices))
    if len(items) > _MOST_LISTED:
        items[_MOST_LISTED - 1 :] = ["another"]
    return " or ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def either_word(words: Iterable[str]) -> str:
    return either(f"`.{word}`" for word in words)
