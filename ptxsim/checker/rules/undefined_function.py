"""The function is declared, has no body in this file, and is not `.extern`."""

from collections.abc import Iterator

from ptxsim.checker.model.kinds import BROKEN
from ptxsim.checker.model.module import Module, Span, is_definition, span_of
from ptxsim.checker.rule import Finding, Repair, Rule, shorten

rule = Rule("undefined-function", "error", __doc__, example=".func helper(.param .b32 x);")


@rule.on_names
def check(module: Module) -> Iterator[Finding]:
    # Before separate compilation, a declaration that nothing called was harmless.
    if module.header.predates(3, 1):
        return
    # A header that does not parse may be the body that is missing.
    garbled = {
        word
        for unit in module.units[1:]
        if not unit.statements[0].shape.tree
        for word in unit.statements[0].words
    }
    aliases = {alias.words[0] for alias in module.statements_of("alias")}
    for name, symbol in module.names.items():
        if symbol.kind.category != "function" or not symbol.declaration or name in aliases or name in garbled:
            continue
        linkage = symbol.declaration.linkage
        is_defined = any(
            is_definition(one) or one.kind is BROKEN for one in module.redeclared.get(name, [symbol])
        )
        if not is_defined and linkage in ("", "visible"):
            first = Span(symbol.unit, symbol.statement_index, 0, 1)
            repair = Repair("Make it `.extern`", first, ".extern" if linkage else ".extern .func")
            yield rule.at(span_of(symbol), f"`{shorten(name)}` has no body, and is not `.extern`", repair)
