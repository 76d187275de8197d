"""A unified diff, read off the edits. difflib would search for them, in quadratic time on a trace."""

import io
from collections.abc import Iterator, Sequence

from traceformats.normalize import Edit, apply_edits

_CONTEXT = 3


def unified_diff(name: str, text: str, edits: Sequence[Edit]) -> Iterator[str]:
    if not edits:
        return
    yield f"--- {name}\t\n+++ {name}\t\n" if " " in name else f"--- {name}\n+++ {name}\n"
    old_line, new_line, position = 1, 1, 0
    for start, end, changes in _spans(text, edits, _CONTEXT):
        skipped = text.count("\n", position, start)
        lines, position = [], start
        for change_start, change_end, inside in _spans(text, changes, 0):
            old = text[change_start:change_end]
            new = apply_edits(old, [(a - change_start, b - change_start, new) for a, b, new in inside])
            lines += _marked(" ", text[position:change_start]) + _marked("-", old) + _marked("+", new)
            position = change_end
        lines += _marked(" ", text[position:end])
        old_count, new_count = (sum(line[0] != other for line in lines) for other in "+-")
        old_line, new_line, position = old_line + skipped, new_line + skipped, end
        yield f"@@ -{old_line},{old_count} +{new_line},{new_count} @@\n" + "".join(lines)
        old_line, new_line = old_line + old_count, new_line + new_count


def _spans(text: str, edits: Sequence[Edit], context: int) -> list[tuple[int, int, list[Edit]]]:
    """The whole lines around the edits, joined where they touch, each with its edits."""
    spans: list[tuple[int, int, list[Edit]]] = []
    line_end = 0
    for edit in edits:
        if edit.end < line_end:  # Searching again would be quadratic in a file of one line.
            spans[-1][2].append(edit)
            continue
        start, end = text.rfind("\n", 0, edit.start) + 1, text.find("\n", edit.end) + 1 or len(text)
        line_end = end
        for _ in range(context):
            start = text.rfind("\n", 0, max(start - 1, 0)) + 1
            end = text.find("\n", end) + 1 or len(text)
        inside: list[Edit] = []
        if spans and start <= spans[-1][1]:
            start, _, inside = spans.pop()
        inside.append(edit)
        spans.append((start, end, inside))
    return spans


def _marked(mark: str, text: str) -> list[str]:
    lines = [mark + line for line in io.StringIO(text, newline="\n")]
    if lines and not text.endswith("\n"):
        lines[-1] += "\n\\ No newline at end of file\n"
    return lines
