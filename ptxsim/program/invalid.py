"""The error that stops a program from being loaded."""

from collections.abc import Sequence

from ptxsim.checker.diagnostics import Diagnostic

_SHOWN = 5


class InvalidProgram(ValueError):
    """The text would not assemble, or holds something that cannot be run."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        lines = [f"line {one.range.line}: {one.message}" for one in diagnostics[:_SHOWN]]
        if len(diagnostics) > _SHOWN:
            lines.append(f"and {len(diagnostics) - _SHOWN} more errors")
        super().__init__("\n".join(lines))
        self.diagnostics = list(diagnostics)
