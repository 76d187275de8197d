"""From text to the `Program` that the simulator runs."""

from ptxsim.analysis.document import Document
from ptxsim.analysis.invalid import InvalidProgram
from ptxsim.analysis.linker import Linker
from ptxsim.analysis.program import Program

__all__ = ["InvalidProgram", "resolve"]


def resolve(text: str) -> Program:
    """Checks the whole text for errors now, and resolves each function's body at its first use."""
    document = Document(text)
    source = document.module.source
    # A comment may hide an error from the editor, but cannot make the program runnable.
    source.has_marker.clear()
    # Unflagged, a foreign character is harmless in a comment or string, and a syntax error elsewhere.
    source.is_foreign[:] = bytes(len(source.lines))
    errors = [one for one in document.errors() if one.severity == "error"]
    if errors:
        raise InvalidProgram(errors)
    return Linker(document.module).program()
