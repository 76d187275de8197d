"""From text to the `Program` that the simulator runs."""

from ptxsim.analysis.document import Document
from ptxsim.analysis.invalid import InvalidProgram
from ptxsim.analysis.linker import Linker
from ptxsim.analysis.program import Program

__all__ = ["InvalidProgram", "resolve"]


def resolve(text: str) -> Program:
    """Checks the whole text for errors now, and resolves each function's body at its first use."""
    document = Document(text)
    # A comment may hide an error from the editor, but cannot make the program runnable.
    document.module.source.has_marker.clear()
    # Outside a comment or string, a foreign character is a syntax error as well.
    errors = [one for one in document.errors(disabled={"non-ascii"}) if one.severity == "error"]
    if errors:
        raise InvalidProgram(errors)
    return Linker(document.module).program()
