"""Definition, declaration, references and highlights."""

from lsprotocol import types

from ptxsim.checker.model.module import Span, span_of
from ptxsim.editing.names import name_at, occurrences, written_tokens
from ptxsim.editing.reaching import reaching_writes
from ptxsim.editing.source_lines import place_of
from warplens.lsp.document import Document
from warplens.lsp.features.ptx._file import named_at, to_location, to_range, token_at
from warplens.lsp.features.ptx._sources import source_path
from warplens.lsp.registry import provides
from warplens.lsp.server import Server
from warplens.lsp.slices import collect

# Highlights are asked for whenever the cursor moves, and only those on the screen are seen.
_MOST_HIGHLIGHTS = 150
_KINDS = {"read": types.DocumentHighlightKind.Read, "write": types.DocumentHighlightKind.Write}
_MAX_POSITION = 2**31 - 1


def _in_source(document: Document, span: Span) -> list[types.Location]:
    place = place_of(span)
    path = source_path(document, place) if place else None
    if not place or not path:
        return []
    position = types.Position(*(min(max(number - 1, 0), _MAX_POSITION) for number in place[1:]))
    return [types.Location(path.as_uri(), types.Range(position, position))]


@provides(types.TEXT_DOCUMENT_DEFINITION)
async def definition(
    server: Server, document: Document, params: types.DefinitionParams
) -> list[types.Location]:
    span = await token_at(document, params.position)
    if span is None:
        return []
    name, shape = name_at(span), span.content.shape
    if name is None:
        is_operand = shape.kind == "instruction" and span.first in shape.slots
        return [] if is_operand else _in_source(document, span)
    is_use = shape.kind == "instruction" and span.first not in written_tokens(span.unit, span.statement)
    writes = reaching_writes(span, name) if is_use and name.symbol.kind.category == "register" else []
    places = writes or [span_of(span.unit.module.definition(name.symbol))]
    return [to_location(document, one) for one in places]


@provides(types.TEXT_DOCUMENT_DECLARATION)
async def declaration(
    server: Server, document: Document, params: types.DeclarationParams
) -> list[types.Location]:
    found = await named_at(document, params.position)
    return [to_location(document, span_of(found[1].symbol))] if found else []


@provides(types.TEXT_DOCUMENT_REFERENCES)
async def references(
    server: Server, document: Document, params: types.ReferenceParams
) -> list[types.Location]:
    found = await named_at(document, params.position)
    return await collect(
        to_location(document, span)
        for span, role in (occurrences(found[1]) if found else ())
        if role != "declaration" or params.context.include_declaration
    )


@provides(types.TEXT_DOCUMENT_DOCUMENT_HIGHLIGHT)
async def highlights(
    server: Server, document: Document, params: types.DocumentHighlightParams
) -> list[types.DocumentHighlight]:
    found = await named_at(document, params.position)
    return [
        types.DocumentHighlight(to_range(document, span), _KINDS.get(role, types.DocumentHighlightKind.Text))
        for span, role in (occurrences(found[1], near=found[0], limit=_MOST_HIGHLIGHTS) if found else ())
    ]
