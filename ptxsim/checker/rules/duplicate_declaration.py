"""The name is already declared in the same braces, or is declared again in the module in another way.

Inner braces may declare a name anew. A function or an `.extern` variable may be declared several times, if
the declarations agree.
"""

from collections.abc import Iterator

from ptxsim.checker.model.declarations import integer
from ptxsim.checker.model.kinds import BROKEN
from ptxsim.checker.model.module import ParsedModule, Span, Symbol, Unit, is_definition, span_of
from ptxsim.checker.rule import Mistake, Repair, Rule, shorten
from ptxsim.syntax.tokens import DIGITS

rule = Rule("duplicate-declaration", "error", __doc__, example=".reg .b32 t; .reg .b32 t;")


@rule.on_unit
def check_braces(unit: Unit) -> Iterator[Mistake]:
    for first, second in unit.outline.clashes:
        kinds = (first.kind, second.kind)
        is_same_function = first.kind.category == "function" and first.kind is second.kind
        if BROKEN not in kinds and not is_same_function:
            hint = "; braces would give it a scope of its own" if second.kind.category == "register" else ""
            yield _finding(first, second, f"is already declared{hint}")


@rule.on_names
def check_module(module: ParsedModule) -> Iterator[Mistake]:
    for symbols in module.redeclared.values():
        first, *others = [symbol for symbol in symbols if symbol.kind is not BROKEN] or symbols[:1]
        for second in others:
            if complaint := _conflict(first, second):
                yield _finding(first, second, complaint)
            elif is_definition(second):
                first = second
    for name, symbol in module.names.items() if module.ranges else ():
        if (covering := module.ranges.get(name.rstrip(DIGITS))) and covering.covers(name):
            yield _finding(covering, symbol, "is already declared")
    files: dict[int, Span] = {}
    for file in module.statements_of("file"):
        number = file._replace(first=1, stop=2)
        if (earlier := files.setdefault(integer(file.words, 0), number)) is not number:
            yield rule.at(number, "this file number is taken", related=[(earlier, "first used here")])


def _conflict(first: Symbol, second: Symbol) -> str | None:
    assert first.declaration and second.declaration
    old, new = first.kind, second.kind
    linkage, earlier = second.declaration.linkage, first.declaration.linkage
    if old.category != new.category:
        return f"is already declared as a {old.category}"
    if old.category in ("function", "kernel"):
        if is_definition(first):
            return "already has a body"
        has_broken_part = BROKEN in (*old.results, *old.parameters, *new.results, *new.parameters)
        if old.layout != new.layout and not has_broken_part:
            return "is declared above with other parameters or another result"
        if earlier != linkage and (linkage or (earlier == "extern" and is_definition(second))):
            return f"is declared above {f'as `.{earlier}`' if earlier else f'without `.{linkage}`'}"
        if _is_noreturn(first) != _is_noreturn(second):
            return "is `.noreturn` in only one of its declarations"
        return None
    if "extern" not in (linkage, earlier):
        return "is already declared"
    is_unsized = 0 in old.dimensions + new.dimensions
    is_alike = (old.space, old.type, old.lanes) == (new.space, new.type, new.lanes)
    if not (is_alike and (is_unsized or old.size == new.size)):
        return "is declared above with another space, type or size"
    return None if linkage else "is declared above as `.extern`, so its definition must be `.visible`"


def _is_noreturn(function: Symbol) -> bool:
    return ".noreturn" in span_of(function).content.shape.template


def _finding(first: Symbol, second: Symbol, complaint: str) -> Mistake:
    name = second.name if second.size is None else f"{second.name}<{second.size}>"
    where = span_of(second)
    statements = (symbol.unit.statements[symbol.statement_index] for symbol in (first, second))
    is_copy = first.rank != second.rank and second.kind.category == "register" and len(set(statements)) == 1
    repairs = [Repair("Remove this declaration", Span(where.unit, where.statement), "")] if is_copy else []
    related = [(span_of(first), "declared here")]
    return rule.at(where, f"`{shorten(name)}` {complaint}", *repairs, related=related)
