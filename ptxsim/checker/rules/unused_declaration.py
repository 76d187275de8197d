"""Nothing uses this register, variable or function.

Parameters, labels, ranges such as `%r<8>`, and whatever the host or another file can reach are never marked.
Nor is a name that a compiler made: one that is mangled, or begins with `__`.
"""

from collections.abc import Iterator
from itertools import chain

from ptxsim.checker.flow.graph import Flow
from ptxsim.checker.model.module import Module, Span, Symbol, span_of
from ptxsim.checker.rule import Finding, Repair, Rule, shorten

rule = Rule("unused-declaration", "hint", __doc__, example=".reg .b32 spare;")

# Compilers declare these whether they need them or not.
_BOILERPLATE = ("temp_param_reg", "%SP", "%SPL", "__", "_Z")


@rule.on_flow
def check_function(flow: Flow) -> Iterator[Finding]:
    unit = flow.unit
    symbols = [
        symbol
        for symbol in unit.outline.symbols
        if symbol.size is None
        and symbol.kind.space
        and not symbol.kind.role
        and not symbol.name.startswith(_BOILERPLATE)
    ]
    if symbols:
        unused = {symbol.name for symbol in symbols}
        unused.difference_update(
            chain.from_iterable(
                one[1] for one in unit.statements if one[0].kind != "variables" or "=" in one[0].template
            )
        )
        yield from (_finding(symbol) for symbol in symbols if symbol.name in unused)


@rule.on_names
def check_module(module: Module) -> Iterator[Finding]:
    private = (
        symbol for symbol in module.names.values() if symbol.declaration and not symbol.declaration.linkage
    )
    candidates = {
        symbol.name: symbol
        for symbol in private
        if (symbol.kind.category == "function" or symbol.kind.space == "shared")
        and not symbol.name.startswith(_BOILERPLATE)
    }
    for unit in module.units:
        for name in unit.imports:
            candidates.pop(name, None)
    yield from (_finding(module.definition(symbol)) for symbol in candidates.values())


def _finding(symbol: Symbol) -> Finding:
    where = span_of(symbol)
    tree = symbol.unit.statements[where.statement].shape.tree
    is_alone = tree is not None and len(tree.find_all("declarator")) == 1
    repairs = [Repair("Remove the declaration", Span(where.unit, where.statement), "")] if is_alone else []
    return rule.at(where, f"`{shorten(symbol.name)}` is never used", *repairs)
