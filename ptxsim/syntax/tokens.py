"""Cuts a line into tokens. Outside tables, no rule tells one digit from another: `layout.py` needs that."""

import re
import string
from functools import lru_cache

NAME, DOTTED, INTEGER, FLOAT, BITS, STRING = "NAME", "DOTTED", "INTEGER", "FLOAT", "BITS", "STRING"
NUMBERS = "NUMBERS"  # a run of values, or of short rows in braces, in a large initialiser, taken as one token
WORDS = frozenset({NAME, INTEGER, FLOAT, BITS, STRING, NUMBERS})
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
# A run is all integers or all floats, and all well formed, so that an error still has a token of its own.
_PLAIN = (
    rf"-?(?:[1-9]\d{{0,17}}|0[xX]{_HEX}{{1,16}}|0)",
    rf"0[fF]{_HEX}{{8}}|0[dD]{_HEX}{{16}}|-?\d+\.\d*(?:[eE][+-]?\d+)?",
)
_ROWS = [rf"\{{[ \t]*(?:{one})(?:,[ \t]*(?:{one})){{0,31}}[ \t]*\}}" for one in _PLAIN]
_RUN = "|".join(rf"(?:{one})(?:,[ \t]*(?:{one})){{3,1000}}" for one in (*_PLAIN, *_ROWS))
_TABLE_TOKEN = re.compile(rf"(?:(?<=,)|(?<=,\ )) (?:{_RUN}) (?=[,}}]) | {_TOKEN.pattern}", _TOKEN.flags)
_is_table = re.compile(r'\s*\.[^;="]*=\s*\{[^;"]*+;?\s*(?://.*)?').fullmatch
_is_table_row = re.compile(r"\s*-?\d[\w\s,.+-]*(?://.*)?").fullmatch
LONG_LINE = 1000  # characters
_is_float = re.compile(_FLOAT, re.ASCII).fullmatch
_is_string = re.compile(f'{UNCLOSED_STRING}"').fullmatch
_LETTERS = frozenset(string.ascii_letters)


def _pattern(line: str, in_initializer: bool) -> re.Pattern[str]:
    """A table is a declaration on one long line, or a row of bare numbers that continues an initialiser."""
    is_table = _is_table_row(line) if in_initializer else len(line) > LONG_LINE and _is_table(line)
    return _TABLE_TOKEN if is_table and line.count(",") > 3 else _TOKEN


def tokenize(line: str, in_initializer: bool = False) -> list[str]:
    pattern = _pattern(line, in_initializer)
    tokens = pattern.findall(line)
    if tokens and tokens[-1].startswith("//"):
        tokens.pop()
    if pattern is _TABLE_TOKEN:
        # Runs get the usual spacing, which the formatter then writes.
        return [one.replace(" ", "").replace("\t", "").replace(",", ", ").rstrip() for one in tokens]
    return tokens


def columns(line: str, in_initializer: bool = False) -> list[tuple[int, int]]:
    """Where each token starts and stops, from 0."""
    spans = [found.span() for found in _pattern(line, in_initializer).finditer(line)]
    if spans and line.startswith("//", spans[-1][0]):
        spans.pop()
    return spans


def comment_start(line: str) -> int | None:
    tokens = _TOKEN.finditer(line) if "//" in line else ()
    return next((found.start() for found in tokens if found[0].startswith("//")), None)


@lru_cache(maxsize=8192)
def terminal(token: str) -> str:
    """The class of a name, number or string. Punctuation and dotted words stand for themselves."""
    first = token[0]
    if first in _LETTERS:
        return token if token == "WARP_SZ" else NAME
    if ", " in token and first != '"':
        return NUMBERS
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
    """Compilers double the backslashes of a Windows path, and people do not. They write UTF-8 in octal."""

    def plain(escape: re.Match[str]) -> str:
        if escape[1]:
            return escape[1]
        try:
            return bytes(int(digits, 8) for digits in escape[0].split("\\")[1:]).decode()
        except UnicodeDecodeError:
            return escape[0]

    return re.sub(r'\\([\\"])|(?:\\[23][0-7]{2})+', plain, string[1:-1])
