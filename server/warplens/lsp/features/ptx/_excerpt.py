"""The function under the cursor, read on its own while a long file is still being read."""

import re
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing

from lsprotocol import types

from ptxsim import isa
from ptxsim.checker.document import Document as Analysis
from ptxsim.checker.model.module import Span
from ptxsim.editing.names import is_in_module, name_at, text_of
from ptxsim.syntax.tokens import NAME
from warplens.lsp.diagnostics import LONG_FROM_LINES
from warplens.lsp.document import Document
from warplens.lsp.features.ptx._file import Follower, token_at
from warplens.lsp.slices import collect

_HEADER = re.compile(r"\s*(?:\.\w+\s+)?\.(?:entry|func|section)\b")
# A module's variable, as compilers write it. Other `.extern` ones may have a definition further down.
_VARIABLE = re.compile(r"(?:(?:\.visible |\.weak )?\.(?:global|const|shared)|\.extern \.shared) .*;\s*")
_REACH = 20_000  # lines, each way
_NEARBY = 100


@asynccontextmanager
async def soonest_token(document: Document, position: types.Position) -> AsyncIterator[Span | None]:
    """The span may lie in an excerpt, which is freed when the block ends."""
    with ExitStack() as excerpts:
        yield await _early_token(document, position, excerpts) or await token_at(document, position)


async def _early_token(document: Document, position: types.Position, excerpts: ExitStack) -> Span | None:
    """None once the file has been read, and for a token whose meaning may depend on the rest of it."""
    lines, (line, column) = document.lines, document.locate(position)
    if len(lines) < LONG_FROM_LINES or document.kept(Follower).is_loaded:
        return None

    async def token_among(first: int, stop: int, above: list[str], below: list[str]) -> Span | None:
        excerpt = excerpts.enter_context(closing(Analysis()))
        await collect(excerpt.load([*above, *lines[first:stop], *below]))
        excerpt.move_down(first - len(above))
        return excerpt.token_at(line + 1, column + 1)

    first, stop = _function_around(lines, line)
    near = max(line - _NEARBY, first or 0), line + _NEARBY
    span = await token_among(*near, [], [])
    if span is None or span.content.shape.kind == "data":
        return None
    if span.content.shape.kind == "loc":
        return await token_among(line, line + 1, [], [text for text in lines if ".file" in text])
    if not _is_name(span):
        return span
    if first is None or stop is None:
        return None
    span = await token_among(first, stop, [], [])
    if span and name_at(span) is None:
        declaration = _declaration_of(text_of(span), lines, first)
        span = await token_among(first, stop, declaration, []) if declaration else None
    return span if span and _is_all_known(span) else None


def _function_around(lines: list[str], line: int) -> tuple[int | None, int | None]:
    """The line of its header, and that of the next. None for one that is out of reach."""
    above, below = range(line, max(line - _REACH, -1), -1), range(line + 1, min(line + _REACH, len(lines)))
    stop = len(lines) if below.stop == len(lines) else None
    first = next((at for at in above if _HEADER.match(lines[at])), None)
    return first, next((at for at in below if _HEADER.match(lines[at])), stop)


def _declaration_of(name: str, lines: list[str], user: int) -> list[str]:
    """That of a variable above the line `user`, or a function's header, if written as compilers do."""
    mentions = [at for at, text in enumerate(lines) if name in text]
    if _VARIABLE.fullmatch(lines[mentions[0]]):
        return [lines[mentions[0]]] if mentions[0] < user else []
    header = re.compile(rf"(?:\.\w+ )?\.func\s+(?:\([^)]*\) )?{re.escape(name)}(?![\w$])[^{{;]*([{{;])")
    for line in mentions:
        found = header.match("".join(lines[line : line + _NEARBY])) if ".func" in lines[line] else None
        if found and (found[1] == "{" or found[0].startswith(".extern")):
            return [*found[0].splitlines(), "}" if found[1] == "{" else ""]
    return []


def _is_name(span: Span) -> bool:
    shape = span.content.shape
    return span.first in shape.slots and shape.template[span.first] == NAME and not isa.special(text_of(span))


def _is_all_known(span: Span) -> bool:
    name, unit = name_at(span), span.unit
    if name is None:
        return False
    if name.symbol is unit.function:
        # A kernel's shared memory includes that of all that it names.
        is_kernel = name.symbol.kind.category == "kernel"
        return not is_kernel or bool(unit.forms and all(map(isa.special, unit.imports)))
    return not is_in_module(name.symbol) or name.symbol.unit is not unit
