"""The error that stops a program from being loaded."""

from collections.abc import Sequence

from ptxsim.checker.diagnostics import Diagnostic

_SHOWN = 5


class InvalidProgram(ValueError):
    """The text would not assemble, or holds something that cannot be run."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(diagnostics)  # unpickling passes the same arguments again
        self.diagnostics = list(diagnostics)

    def __str__(self) -> str:
        lines = [f"line {one.range.line}: {one.message}" for one in self.diagnostics[:_SHOWN]]
        if len(self.diagnostics) > _SHOWN:
            lines.append(f"and {len(self.diagnostics) - _SHOWN} more errors")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"InvalidProgram({str(self)!r})"
