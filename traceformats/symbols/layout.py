"""Fits long signatures into little room."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from traceformats.symbols.signatures import Group, groups

_INDENT = "  "
_DEEPEST = 16
# Brackets that hold less than this read better unbroken, even on a line that is too long.
_SHORT_GROUP = 24
_LONG_PARAMETERS = re.compile(r"\([^()]{18,}\)")


def abbreviations(names: Iterable[str], room: int) -> dict[str, str]:
    """Each name in `room` characters, or in more where that would make two the same.

    Parameters go first and then the middle, since the lambdas of one template differ only near the end.
    """
    full = {name: name for name in names}
    folded = {name: _LONG_PARAMETERS.sub("(…)", name) if len(name) > room else name for name in full}
    tail = room // 3
    cut = {
        name: text if len(text) <= room else f"{text[: room - tail - 1]}…{text[-tail:]}"
        for name, text in folded.items()
    }
    for longer in (folded, full):
        users = Counter(cut.values())
        cut = {name: text if users[text] == 1 else longer[name] for name, text in cut.items()}
    return cut


def lay_out(signature: str, width: int = 80) -> str:
    """The signature with line breaks in the brackets that do not fit. Only white space changes."""
    lines = [""]

    def write(start: int, end: int, inner: list[Group], depth: int) -> None:
        for index, group in enumerate(inner):
            # What follows the brackets, up to the next pair, has to fit on the same line.
            reach = inner[index + 1].open + 1 if index + 1 < len(inner) else end
            fits = len(lines[-1]) + reach - start <= width
            if fits or depth >= _DEEPEST or group.close - group.open < _SHORT_GROUP:
                lines[-1] += signature[start : group.close]
            else:
                lines[-1] += signature[start : group.open + 1]
                write_arguments(group, depth + 1)
                lines.append(_INDENT * depth)
            start = group.close
        lines[-1] += signature[start:end]

    def write_arguments(group: Group, depth: int) -> None:
        children = group.children[::-1]
        after_plain = False
        for start, end in pairwise([group.open + 1, *(comma + 1 for comma in group.commas), group.close]):
            inner = []
            while children and children[-1].open < end:
                inner.append(children.pop())
            # Runs of numbers and plain types share a line.
            if not (after_plain and not inner and len(lines[-1]) + end - start <= width):
                lines.append(_INDENT * depth)
                start += signature[start] == " "
            write(start, end, inner, depth)
            after_plain = not inner

    write(0, len(signature), groups(signature), 0)
    return "\n".join(line.rstrip() for line in lines)
