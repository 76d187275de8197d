"""What a launch gives back."""

from dataclasses import dataclass, field

Dim3 = tuple[int, int, int]


@dataclass(frozen=True)
class Finding:
    """Something wrong that the checks saw while the launch went on."""

    kind: str  # "race", "uninitialized" or "sync"
    line: int
    message: str
    block: Dim3
    thread: Dim3
    count: int = 1  # how often it happened at this place


@dataclass
class Report:
    instructions: int = 0  # instructions times active threads
    output: str = ""  # the device's `printf` text
    findings: list[Finding] = field(default_factory=list)


class Fault(Exception):
    """A launch that could not go on."""

    def __init__(self, kind: str, line: int, message: str, block: Dim3, thread: Dim3, report: Report) -> None:
        super().__init__(kind, line, message, block, thread, report)
        self.kind, self.line, self.message = kind, line, message
        self.block, self.thread, self.report = block, thread, report

    def __str__(self) -> str:
        return f"{self.kind} at line {self.line}, block {self.block}, thread {self.thread}: {self.message}"


class LaunchError(ValueError):
    """A launch that is refused before it starts."""
