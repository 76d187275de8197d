"""ptxas refuses a file that holds a byte-order mark, a NUL or any character outside ASCII.

Only its newest releases allow them in comments, so there they are a warning from PTX 9.4 on, and an error
before. The simulator still runs a file that has them only in comments.
"""

import re
from collections.abc import Iterator

from ptxsim.checker.diagnostics import Range
from ptxsim.checker.model.module import Module
from ptxsim.checker.rule import Finding, Repair, Rule
from ptxsim.syntax.source import flagged
from ptxsim.syntax.tokens import comment_start

rule = Rule("non-ascii", "error", __doc__, example="mov.u32 %r2, \u22121;")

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
        if _is_allowed(module, number):
            yield rule.at(
                where, f"an older ptxas refuses {name}{shown}, even in a comment", repair, severity="warning"
            )
        else:
            yield rule.at(where, f"ptxas reads only ASCII, and refuses {name}{shown}", repair)


def _is_allowed(module: Module, number: int) -> bool:
    line = module.source.lines[number]
    start = comment_start(module.source.code[number])
    is_in_comment = start is not None and line[:start].isascii() and "\0" not in line
    return is_in_comment and (module.header.version or (0, 0)) >= (9, 4)
