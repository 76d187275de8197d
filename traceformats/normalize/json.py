"""Mangled names in JSON. The text is never parsed: profilers often write it invalid or cut short."""

import re

from traceformats.normalize.edits import Result
from traceformats.normalize.renaming import rename_everywhere

# rocprof leaves a file that starts with a comma when it is interrupted.
_OPENING = re.compile(r'\ufeff?[\s\[,]*+(?:\{\s*+["}]|(?<=[\s\[])"[^"\r\n]*+"\s*+[,\]]|(?<=\[)\]\s*+\Z)')
_NAME_VALUE = re.compile(r'"(?:[Kk]ernel_?)?[Nn]ame"\s*+:\s*+"([^"\\]*+)"')


def recognize(text: str) -> bool:
    opening = _OPENING.match(text)
    return bool(opening and ("{" in opening[0] or "[" in opening[0]))


def normalize(text: str, short: bool = False) -> Result:
    taken = {value[1] for value in _NAME_VALUE.finditer(text)} if short else set()
    return rename_everywhere(text, short=short, taken=taken, escape=_escape)


def _escape(name: str) -> str:
    return name.replace("\\", "\\\\").replace('"', '\\"')
