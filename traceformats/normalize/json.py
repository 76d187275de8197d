"""Mangled names in JSON. The text is never parsed: profilers often write it invalid or cut short."""

import re

from traceformats.normalize.edits import Problem, Result
from traceformats.normalize.renaming import rename_everywhere

_OPENING = re.compile(
    r"""\ufeff? (?: \s | //[^\r\n]*+ )*+
    (?: [\s\[,]*+ \{ \s*+ ["}]     # An interrupted rocprof leaves a file that starts with a comma.
      | \[ [\s\[]*+ (?: "[^"\r\n]*+" \s*+ [,\]] | \] \s*+ \Z )
    )""",
    re.VERBOSE,
)
_KEY_END = re.compile(r'"\s*+:')
_KEY = re.compile(rf'"([^"]*+){_KEY_END.pattern}')
_NAME_VALUE = re.compile(r'"(?:[Kk]ernel_?)?[Nn]ame"\s*+:\s*+"([^"\\]*+)"')


def recognize(text: str) -> bool:
    return bool(_OPENING.match(text))


def normalize(text: str, short: bool = False) -> Result:
    taken = {value[1] for value in _NAME_VALUE.finditer(text)} if short else set()
    result = rename_everywhere(text, short=short, taken=taken, escape=_escape)
    return _with_distinct_keys(text, result)


def _with_distinct_keys(text: str, result: Result) -> Result:
    """Of two equal keys a parser drops one, so `k` and `k.kd` must not become the same key."""
    opening_strings = (edit for edit in result.edits if text[edit.start - 1] == '"')
    renamed = [edit for edit in opening_strings if _KEY_END.match(text, edit.end)]
    if not renamed:
        return result
    sources = {key[1]: {key[1]} for key in _KEY.finditer(text)}
    for start, end, new in renamed:
        sources.setdefault(new, set()).add(text[start:end])
    merging = {edit for edit in renamed if len(sources[edit.text]) > 1}
    problems = [Problem(edit.start, "this key would equal another, and stays mangled") for edit in merging]
    return Result([edit for edit in result.edits if edit not in merging], sorted(result.problems + problems))


def _escape(name: str) -> str:
    return name.replace("\\", "\\\\").replace('"', '\\"')
