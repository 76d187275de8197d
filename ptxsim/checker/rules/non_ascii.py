"""ptxas refuses a file that holds a byte-order mark, a NUL or any character outside ASCII.

Only its newest releases allow them in comments, so there they are a warning from PTX 9.4 on, and an error
before. The simulator still runs a file that has them only in comments.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

from ptxsim.checker.diagnostics import Range
from ptxsim.checker.model.module import ParsedModule
from ptxsim.checker.rule import Mistake, Repair, Rule
from ptxsim.syntax.source import flagged
from ptxsim.syntax.tokens import comment_start

rule = Rule("non-ascii", "error", __doc__, example="mov.u32 %r2, \u22121;")

_FOREIGN = re.compile("[^\x01-\x7f]+")
_MAX_LINES = 1000
_LOOKALIKES = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2014\u2212\u2500\u00d7\uff0c\uff1b", "''\"\"------x,;"
)


@rule.on_module
def check(module: ParsedModule) -> Iterator[Mistake]:
    for number in islice(flagged(module.source.is_foreign), _MAX_LINES):
        line = module.source.lines[number]
        runs = list(_FOREIGN.finditer(line))
        first, start, stop = runs[0], runs[0].start(), runs[-1].end()
        character = first[0][0]
        name = "a byte-order mark" if character == "\ufeff" else f"U+{ord(character):04X}"
        name = "a byte that is not UTF-8" if character == "\ufffd" else name
        shown = f" (`{character}`)" if character.isprintable() and character != "\ufffd" else ""
        where = Range(number + 1, start + 1, number + 1, first.end() + 1)
        code = module.source.code[number]
        comment = comment_start(code)
        plain = _FOREIGN.sub("", unicodedata.normalize("NFKD", line[start:stop].translate(_LOOKALIKES)))
        title = "Replace with ASCII" if plain else "Remove it"
        # In code, any other character may carry a meaning, as a raised 2 or a sign for "not" does.
        is_safe = code[:comment].translate(_LOOKALIKES).isascii()
        repairs = [Repair(title, where._replace(end_column=stop + 1), plain)] if is_safe else []
        is_in_comment = comment is not None and line[:comment].isascii() and "\0" not in line
        if is_in_comment and not module.header.predates(9, 4):
            message = f"an older ptxas refuses {name}{shown}, even in a comment"
            yield rule.at(where, message, *repairs, severity="warning")
        else:
            yield rule.at(where, f"ptxas reads only ASCII, and refuses {name}{shown}", *repairs)
