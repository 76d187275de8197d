"""Cutting a line into tokens. No rule here tells one digit from another, which `layout.py` relies on."""

import re
import string
from functools import lru_cache

NAME, DOTTED, INTEGER, FLOAT, BITS, STRING = "NAME", "DOTTED", "INTEGER", "FLOAT", "BITS", "STRING"
WORDS = frozenset({NAME, INTEGER, FLOAT, BITS, STRING})
DIGITS = string.digits

UNCLOSED_STRING = r'"(?:[^"\\]|\\.)*+'
_HEX = "[0-9a-fA-F]"
_FLOAT = rf"\d[dD]{_HEX}{{16}}|(?:\d+\.\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\w$])|\d+[eE][+-]?\d+"
_TOKEN = re.compile(
    rf"""
      [A-Za-z][\w$]* | [_$%][\w$]+
    | [,;\[\]{{}}()+@]
    | \d[fF]{_HEX}{{8}} | {_FLOAT}
    | (?: \d[xX]{_HEX}+ | \d[bB]\d+ | \d+ ) U?
    | \.const\[\d+\] | \.sp::\d+:\d+ | \.[\w$]+ (?: ::\w+ )*
    | {UNCLOSED_STRING} "?
    | //.* | << | >> | [<>=!]= | && | \|\| | \S
    """,
    re.ASCII | re.VERBOSE,
)
_is_float = re.compile(_FLOAT, re.ASCII).fullmatch
_is_string = re.compile(f'{UNCLOSED_STRING}"').fullmatch
_LETTERS = frozenset(string.ascii_letters)


def tokenize(line: str) -> list[str]:
    tokens = _TOKEN.findall(line)
    if tokens and tokens[-1].startswith("//"):
        tokens.pop()
    return tokens


def columns(line: str) -> list[tuple[int, int]]:
    """Where each token starts and stops, from 0."""
    spans = [found.span() for found in _TOKEN.finditer(line)]
    if spans and line.startswith("//", spans[-1][0]):
        spans.pop()
    return spans


def comment_start(line: str) -> int | None:
    return next((found.start() for found in _TOKEN.finditer(line) if found[0].startswith("//")), None)


@lru_cache(maxsize=8192)
def terminal(token: str) -> str:
    """The class of a name, number or string. Punctuation and dotted words stand for themselves."""
    first = token[0]
    if first in _LETTERS:
        return token if token == "WARP_SZ" else NAME
    if "0" <= first <= "9":
        return BITS if token[1:2] in ("f", "F") else FLOAT if _is_float(token) else INTEGER
    if len(token) == 1:
        return token
    if first in "%_$":
        return NAME
    if first == ".":
        return FLOAT if token[1] <= "9" and _is_float(token) else token
    return STRING if _is_string(token) else token


def without_bank(token: str) -> str:
    """PTX before 2.2 numbers its constant banks, as in `.const[2]`."""
    return ".const" if token.startswith(".const[") else token


def unquoted(string: str) -> str:
    """Compilers double the backslashes of a Windows path, and people do not."""
    return re.sub(r'\\([\\"])', r"\1", string[1:-1])
