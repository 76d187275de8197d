"""The outline, folding and the call hierarchy."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from lsprotocol import types

from ptxsim.checker.model.module import Span, Symbol, span_of
from ptxsim.editing import structure
from warplens.lsp.document import Document
from warplens.lsp.features.ptx._file import LONG_FILE_LINES, analysis_of, named_at, to_range
from warplens.lsp.features.ptx._wording import Demangled, demangled, shown_name, summary_of, symbol_kind
from warplens.lsp.registry import provides
from warplens.lsp.server import Server
from warplens.lsp.slices import collect

_MOST_FOLDS = 5000  # VS Code's own limit


def _members(function: Symbol) -> list[Symbol]:
    unit = function.unit
    variables = [one for one in unit.outline.symbols if one.kind.category == "variable"]
    members = [one for one in variables if one.kind.space != "param"] + structure.branch_labels(unit)
    return sorted(members, key=lambda one: one.rank)


@provides(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
async def outline(
    server: Server, document: Document, params: types.DocumentSymbolParams
) -> list[types.DocumentSymbol]:
    declared = list(structure.declarations((await analysis_of(document)).module))
    is_short = len(document.lines) < LONG_FILE_LINES
    members = {id(one): _members(one) for one in declared if is_short and one is one.unit.function}
    names = await demangled(one.name for group in (declared, *members.values()) for one in group)

    def outlined(symbol: Symbol) -> types.DocumentSymbol:
        return types.DocumentSymbol(
            name=shown_name(symbol, names),
            kind=symbol_kind(symbol),
            range=to_range(document, structure.extent(symbol)),
            selection_range=to_range(document, span_of(symbol)),
            detail=summary_of(symbol.kind),
            children=[outlined(member) for member in members.get(id(symbol), ())] or None,
        )

    return await collect(map(outlined, declared))


@provides(types.TEXT_DOCUMENT_FOLDING_RANGE)
async def folding(
    server: Server, document: Document, params: types.FoldingRangeParams
) -> list[types.FoldingRange]:
    units = (await analysis_of(document)).module.units
    per_unit = None if len(document.lines) < LONG_FILE_LINES else 1
    folds = (fold for unit in units for fold in islice(structure.folds(unit), per_unit))
    ranges = (types.FoldingRange(first - 1, last - 1) if first < last else None for first, last in folds)
    return (await collect(ranges))[:_MOST_FOLDS]


def _item(document: Document, function: Symbol, names: Demangled) -> types.CallHierarchyItem:
    return types.CallHierarchyItem(
        name=shown_name(function, names),
        kind=symbol_kind(function),
        uri=document.uri,
        range=to_range(document, structure.extent(function)),
        selection_range=to_range(document, span_of(function)),
        detail=summary_of(function.kind),
        data=function.name,
    )


@provides(types.TEXT_DOCUMENT_PREPARE_CALL_HIERARCHY)
async def prepare_calls(
    server: Server, document: Document, params: types.CallHierarchyPrepareParams
) -> list[types.CallHierarchyItem] | None:
    found = await named_at(document, params.position)
    if not found or found[1].symbol.kind.category not in structure.CODE:
        return None
    function = found[0].unit.module.definition(found[1].symbol)
    return [_item(document, function, await demangled([function.name]))]


async def _function(document: Document, item: types.CallHierarchyItem) -> Symbol | None:
    """By name, since the file may have been edited after the item was made."""
    module = (await analysis_of(document)).module
    symbol = module.names.get(str(item.data))
    return module.definition(symbol) if symbol else None


async def _grouped(
    document: Document, calls: Iterable[tuple[Symbol, Span]]
) -> Iterator[tuple[types.CallHierarchyItem, list[types.Range]]]:
    functions, ranges = {}, defaultdict(list)
    for function, span in await collect(calls):
        functions[function.name] = function
        ranges[function.name].append(to_range(document, span))
    names = await demangled(functions)
    return ((_item(document, function, names), ranges[name]) for name, function in functions.items())


@provides(types.CALL_HIERARCHY_INCOMING_CALLS)
async def callers(
    server: Server, document: Document, params: types.CallHierarchyIncomingCallsParams
) -> list[types.CallHierarchyIncomingCall]:
    function = await _function(document, params.item)
    calls = await _grouped(document, structure.calls_to(function) if function else ())
    return [types.CallHierarchyIncomingCall(*call) for call in calls]


@provides(types.CALL_HIERARCHY_OUTGOING_CALLS)
async def callees(
    server: Server, document: Document, params: types.CallHierarchyOutgoingCallsParams
) -> list[types.CallHierarchyOutgoingCall]:
    function = await _function(document, params.item)
    calls = await _grouped(document, structure.calls_from(function) if function else ())
    return [types.CallHierarchyOutgoingCall(*call) for call in calls]
