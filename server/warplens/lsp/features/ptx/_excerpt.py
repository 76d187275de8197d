"""The function under the cursor, read on its own while a long file is still being read."""

import re

from lsprotocol import types

from ptxsim import isa
from ptxsim.analysis.document import Document as Analysis
from ptxsim.analysis.editing.names import DEBUG_STATEMENTS, is_in_module, name_at, statement_of, text_of
from ptxsim.analysis.unit import Span
from ptxsim.syntax.tokens import NAME
from warplens.lsp.diagnostics import LONG_FROM_LINES
from warplens.lsp.document import Document
from warplens.lsp.features.ptx._file import Follower

_HEADER = re.compile(r"\s*(?:\.\w+\s+)?\.(?:entry|func|section)\b")
_REACH = 5000  # lines, each way
_NEARBY = 100


def early_token(document: Document, position: types.Position) -> Span | None:
    """None once the file has been read, and for a token whose meaning may depend on the rest of it."""
    lines, (line, column) = document.lines, document.locate(position)
    if len(lines) < LONG_FROM_LINES or document.kept(Follower).is_loaded:
        return None
    above, below = range(line, max(line - _REACH, -1), -1), range(line + 1, line + _REACH)
    first = next((at for at in above if _HEADER.match(lines[at])), None)
    stop = next((at for at in below if at == len(lines) or _HEADER.match(lines[at])), None)
    has_function = first is not None and stop is not None
    if first is None or stop is None:
        first, stop = max(line - _NEARBY, 0), line + _NEARBY
    # Blank lines keep the line numbers.
    span = Analysis("\n" * first + "".join(lines[first:stop])).token_at(line + 1, column + 1)
    if span is None or statement_of(span).shape.kind in DEBUG_STATEMENTS:
        return None
    if statement_of(span).shape.template[span.first] != NAME or isa.special(text_of(span)):
        return span
    name = name_at(span)
    return span if has_function and name and not is_in_module(name.symbol) else None
