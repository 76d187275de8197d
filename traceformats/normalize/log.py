"""Mangled names in running text, which needs no escaping."""

from traceformats.normalize.edits import Result
from traceformats.normalize.renaming import rename_everywhere
from traceformats.readers.recognize import recognize_lines

_HEAD = 1 << 16


def recognize(text: str) -> bool:
    """Only a profiler's records can be told by its content. Any other text might be a program."""
    return bool(recognize_lines(text[:_HEAD].removeprefix("\ufeff").replace("\r", "\n")))


def normalize(text: str, short: bool = False) -> Result:
    return rename_everywhere(text, short=short)
