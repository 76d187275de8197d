"""What a launch gives back."""

from dataclasses import dataclass, field
from pathlib import PureWindowsPath

Dim3 = tuple[int, int, int]


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int

    def __str__(self) -> str:
        return f"{PureWindowsPath(self.file).name}:{self.line}"  # which knows both kinds of slash


@dataclass(frozen=True, kw_only=True)
class Place:
    line: int  # of the PTX
    source: SourceLine | None = None  # in the user's own code, if the PTX has line information
    calls: tuple[SourceLine, ...] = ()  # the inlined calls that led to `source`, innermost first

    @property
    def phrase(self) -> str:
        return f"at {self.source}" if self.source else f"on line {self.line}"


@dataclass(frozen=True, kw_only=True)
class Related(Place):
    """Another place that a message mentions."""

    note: str  # what happens there


@dataclass(frozen=True, kw_only=True)
class Finding(Place):
    """Something wrong that the checks saw while the launch went on."""

    kind: str  # "race", "uninitialized" or "sync"
    message: str
    kernel: str
    block: Dim3
    thread: Dim3
    count: int = 1  # how often it happened at this place
    related: tuple[Related, ...] = ()

    def __str__(self) -> str:
        place = self.source or f"line {self.line}"
        calls = "".join(f", called from {call}" for call in self.calls)
        return f"{self.kind} at {place}{calls}, block {self.block}, thread {self.thread}: {self.message}"


@dataclass
class Report:
    instructions: int = 0  # instructions times active threads
    output: str = ""  # the device's `printf` text
    findings: list[Finding] = field(default_factory=list)


class Fault(Exception):
    """A launch that could not go on. It has the fields of a `Finding`, and the `report` so far."""

    def __init__(self, finding: Finding, report: Report) -> None:
        super().__init__(finding, report)
        self.finding, self.report = finding, report
        self.kind, self.message, self.kernel = finding.kind, finding.message, finding.kernel
        self.line, self.source, self.calls = finding.line, finding.source, finding.calls
        self.block, self.thread, self.related = finding.block, finding.thread, finding.related

    def __str__(self) -> str:
        return str(self.finding)


class LaunchError(ValueError):
    """A launch that is refused before it starts."""
