"""Text that has no effect."""

from collections.abc import Iterator
from itertools import chain, groupby

from ptxsim.checker.flow.graph import Flow
from ptxsim.checker.model.module import ParsedModule, Span, Symbol, span_of
from ptxsim.checker.rule import Mistake, Repair, Rule, shorten
from ptxsim.graphs import postorder

unreachable_code = Rule(
    "unreachable-code",
    "hint",
    """No path leads to these instructions.

    What compilers leave behind is not marked: a lone jump or return, and in a function with generated
    labels, the code after an `exit` or `trap` that was inline assembly to them.""",
    example="exit; add.u32 %r2, %r1, 1;",
)


@unreachable_code.on_flow
def check_unreachable_code(flow: Flow) -> Iterator[Mistake]:
    reachable = set(flow.order)
    if len(reachable) == len(flow.starts):
        return
    reachable.update(_after_inline_exits(flow))
    for is_reachable, blocks in groupby(range(len(flow.starts)), reachable.__contains__):
        steps = [] if is_reachable else [step for block in blocks for step in flow.blocks[block]]
        if any(not form.is_jump for _, form, _ in steps):
            where = Span(flow.unit, steps[0][0], last=steps[-1][0])
            yield unreachable_code.at(where, "this code is never reached")


def _after_inline_exits(flow: Flow) -> list[int]:
    if not any(symbol.name.startswith("$L__") for symbol in flow.unit.outline.symbols):
        return []
    successors = [list(following) for following in flow.successors]
    for index in flow.where(lambda form: form.effects.exits):
        if (block := flow.block_of(index)) + 1 < len(successors):
            successors[block].append(block + 1)
    return postorder(0, successors.__getitem__, set())


unused_declaration = Rule(
    "unused-declaration",
    "hint",
    """Nothing uses this register, variable or function.

    Parameters, labels, ranges such as `%r<8>`, and whatever the host or another file can reach are never
    marked. Nor is a name that a compiler made: one that is mangled, or begins with `__`.""",
    example=".reg .b32 spare;",
)

# Compilers declare these whether they need them or not.
_BOILERPLATE = ("temp_param_reg", "%SP", "%SPL", "__", "_Z")


@unused_declaration.on_flow
def check_function(flow: Flow) -> Iterator[Mistake]:
    unit = flow.unit
    own = (one for one in unit.outline.symbols if one.size is None and one.kind.space and not one.kind.role)
    if symbols := [symbol for symbol in own if not symbol.name.startswith(_BOILERPLATE)]:
        using = (
            words for shape, words, _ in unit.statements if shape.kind != "variables" or "=" in shape.template
        )
        unused = {symbol.name for symbol in symbols}.difference(chain.from_iterable(using))
        yield from (_finding(symbol) for symbol in symbols if symbol.name in unused)


@unused_declaration.on_names
def check_module(module: ParsedModule) -> Iterator[Mistake]:
    used = set[str]().union(*(unit.imports for unit in module.units))
    for name, symbol in module.names.items():
        is_private = symbol.declaration and not symbol.declaration.linkage
        is_internal = symbol.kind.category == "function" or symbol.kind.space == "shared"
        if is_private and is_internal and name not in used and not name.startswith(_BOILERPLATE):
            yield _finding(module.definition(symbol))


def _finding(symbol: Symbol) -> Mistake:
    where = span_of(symbol)
    tree = where.content.shape.tree
    is_alone = tree is not None and len(tree.find_all("declarator")) == 1
    repairs = [Repair("Remove the declaration", Span(where.unit, where.statement), "")] if is_alone else []
    return unused_declaration.at(where, f"`{shorten(symbol.name)}` is never used", *repairs)
