"""From text to the `Program` that the simulator runs."""

from collections.abc import Iterator

from ptxsim.checker.diagnostics import Diagnostic
from ptxsim.checker.document import Document
from ptxsim.checker.model.module import ParsedModule, span_of
from ptxsim.program.invalid import InvalidProgram
from ptxsim.program.linker import Linker
from ptxsim.program.model import Program

MAX_VARIABLES = 100_000  # in one range, such as `.global .u32 v<8>`
MAX_INITIALIZED = 1 << 30  # bytes in one variable


def resolve(text: str) -> Program:
    """Checks the whole text for errors now, and resolves each function's body at its first use."""
    document = Document(text)
    source = document.module.source
    # A comment may hide an error from the editor, but cannot make the program runnable.
    source.has_marker.clear()
    # Unflagged, a foreign character is harmless in a comment or string, and a syntax error elsewhere.
    source.is_foreign[:] = bytes(len(source.lines))
    errors = [one for one in document.errors() if one.severity == "error"]
    errors = errors or list(_too_large(document.module))
    if errors:
        raise InvalidProgram(errors)
    return Linker(document.module).program()


def _too_large(module: ParsedModule) -> Iterator[Diagnostic]:
    """A few characters can declare more than memory holds."""
    for unit in module.units:
        for symbol in (*unit.outline.exports, *unit.outline.symbols):
            if symbol.kind.category != "variable" or not symbol.declaration:
                continue
            if (symbol.size or 0) > MAX_VARIABLES:
                limit = f"a range of at most {MAX_VARIABLES:,} variables"
            elif symbol.kind.size > MAX_INITIALIZED and symbol.declaration.initializer:
                limit = f"an initialiser for at most {MAX_INITIALIZED >> 30} GiB"
            else:
                continue
            yield Diagnostic(span_of(symbol).range, "error", "unsupported", f"the simulator takes {limit}")
