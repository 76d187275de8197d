"""Diagnostics as plain data. Lines and columns count from 1, in code points, and ends are exclusive."""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "hint"]


class Range(NamedTuple):
    line: int
    column: int
    end_line: int
    end_column: int


class Edit(NamedTuple):
    range: Range
    text: str


class Fix(NamedTuple):
    title: str
    edits: tuple[Edit, ...]


class Remark(NamedTuple):
    range: Range
    message: str


class Diagnostic(NamedTuple):
    """An error means that the file will not assemble. A hint marks text that has no effect."""

    range: Range
    severity: Severity
    code: str
    message: str
    related: tuple[Remark, ...] = ()
    fixes: tuple[Fix, ...] = ()
