"""Mangled names in running text, which needs no escaping."""

import re

from traceformats.normalize.edits import Result
from traceformats.normalize.renaming import rename_everywhere

_ROCTRACER_LINE = re.compile(
    r'(?:^|\A\ufeff)(?:\d++:\d++ \d++:\d++ \S|\d++ \d++:\d++ \d:\d++:")', re.MULTILINE
)
_HEAD = 1 << 16


def recognize(text: str) -> bool:
    """Only roctracer's output can be told by its content. Any other text might be a program."""
    return bool(_ROCTRACER_LINE.search(text, 0, _HEAD))


def normalize(text: str, short: bool = False) -> Result:
    return rename_everywhere(text, short=short)
