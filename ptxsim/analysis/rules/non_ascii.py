"""ptxas refuses a file that holds a byte-order mark, a NUL or any character outside ASCII, even in a comment.

The simulator still runs a file that has them only in comments.
"""

import re
from collections.abc import Iterator

from ptxsim.analysis.diagnostics import Range
from ptxsim.analysis.module import Module
from ptxsim.analysis.report import flagged
from ptxsim.analysis.rule import Finding, Repair, Rule

rule = Rule("non-ascii", "error", __doc__, example="// 2 \u00d7 2 tiles")

_FOREIGN = re.compile("[^\x01-\x7f]+")
_MAX_LINES = 1000
_LOOKALIKES = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2014\u2212\u2500\u00d7", "''\"\"------x"
)


@rule.on_module
def check(module: Module) -> Iterator[Finding]:
    for _, number in zip(range(_MAX_LINES), flagged(module.source.is_foreign), strict=False):
        import unicodedata

        line = module.source.lines[number]
        runs = list(_FOREIGN.finditer(line))
        first, start, stop = runs[0], runs[0].start(), runs[-1].end()
        character = first[0][0]
        name = "a byte-order mark" if character == "\ufeff" else f"U+{ord(character):04X}"
        name = "a byte that is not UTF-8" if character == "\ufffd" else name
        shown = f" (`{character}`)" if character.isprintable() and character != "\ufffd" else ""
        plain = unicodedata.normalize("NFKD", line[start:stop].translate(_LOOKALIKES))
        plain = _FOREIGN.sub("", plain)
        title = "Replace with ASCII" if plain else "Remove it"
        repair = Repair(title, Range(number + 1, start + 1, number + 1, stop + 1), plain)
        where = Range(number + 1, start + 1, number + 1, first.end() + 1)
        yield rule.at(where, f"ptxas reads only ASCII, and refuses {name}{shown}", repair)
