"""A function that a kernel can reach passes or returns a predicate, or an 8-bit or 16-bit integer.

The calling convention has no place for these, though it takes the untyped `.b8` and `.b16`. A file in which
some function has several results does without that convention, and is free of this rule.
"""

from collections.abc import Iterator

from ptxsim.checker.model.declarations import Declaration, declared
from ptxsim.checker.model.kinds import Kind
from ptxsim.checker.model.module import Module, Span, Unit
from ptxsim.checker.rule import Finding, Rule, write

rule = Rule(
    "narrow-parameter",
    "error",
    __doc__,
    example=".func f(.param .u16 x) { ret; }\n.entry k() { call f, (1); }",
)

_NARROW = frozenset({"pred", "u8", "s8", "u16", "s16"})


@rule.on_module
def check(module: Module) -> Iterator[Finding]:
    if not module.header.has_abi:
        return
    functions = {symbol.kind for symbol in module.names.values() if symbol.kind.category == "function"}
    prototypes = (kind for unit in module.units for kind in _prototypes(unit).values())
    is_suspect = any(map(_has_narrow, {*functions, *prototypes}))
    if not is_suspect or any(len(kind.results) > 1 for kind in functions):
        return
    for unit in module.reached(module.kernels)[0]:
        for index in _signatures(unit):
            _, results, parameters = declared(unit.statements[index])
            yield from (_finding(unit, index, one) for one in results + parameters if _is_narrow(one.kind))


def _is_narrow(kind: Kind) -> bool:
    return kind.type in _NARROW and kind.lanes == 1 and not kind.dimensions


def _has_narrow(signature: Kind) -> bool:
    return any(map(_is_narrow, signature.results + signature.parameters))


def _prototypes(unit: Unit) -> dict[int, Kind]:
    lists = (unit.marked(rank) for rank in unit.outline.target_lists)
    return {index: one.kind for index in lists for one in declared(unit.statements[index]).outer}


def _signatures(unit: Unit) -> Iterator[int]:
    """The header of a `.func`, and the prototypes that its calls name."""
    if unit.function and unit.function.kind.category == "function":
        yield 0
    prototypes = _prototypes(unit)
    if any(map(_has_narrow, prototypes.values())):
        called = {kind for form in set(unit.forms) for kind in form.kinds}
        yield from (index for index, kind in prototypes.items() if kind in called)


def _finding(unit: Unit, index: int, one: Declaration) -> Finding:
    assert one.node
    token = one.node.find_all("qualifier")[-1].first
    where, untyped = Span(unit, index, token, token + 1), f".b{one.kind.type[1:]}"
    message = f"a call cannot pass or return a `.{one.kind.type}`; use "
    if one.kind.type == "pred":
        return rule.at(where, message + "a `.b32`")
    return rule.at(where, message + f"`{untyped}`, or 32 bits", write(where, untyped))
