"""What can go wrong in a read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Code = Literal[
    "broken-record", "cut-short", "rounded-time", "end-before-start", "unbalanced-marker", "wrong-count"
]


class TraceError(Exception):
    """A trace that cannot be read at all. The message names the file and the cause."""


@dataclass(frozen=True)
class Skipped:
    """A record that was left out, or a sign that some are missing."""

    file: Path
    line: int | None
    code: Code
    message: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.message}"
