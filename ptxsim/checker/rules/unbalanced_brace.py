"""A `{` is never closed, or a `}` closes nothing. The next function is read as usual."""

from collections.abc import Iterator

from ptxsim.checker.model.module import Module, Span, Unit
from ptxsim.checker.rule import Finding, Repair, Rule

rule = Rule("unbalanced-brace", "error", __doc__, example="{ .reg .b32 t;")


@rule.on_unit
def check(unit: Unit) -> Iterator[Finding]:
    outline = unit.outline
    for rank in outline.stray_braces:
        where = Span(unit, unit.marked(rank))
        if unit.statements[where.statement].shape.kind == "open":
            yield rule.at(
                where, "a `{` can only open a function's body, or stand inside one", cause=(unit, "{")
            )
        elif outline.body and rank < (outline.body.closed or 0):
            message = "this `}` ends the function, but another follows; one is too many"
            yield rule.at(where, message, Repair("Remove `}`", where, ""), cause=unit)
        else:
            yield rule.at(where, "this `}` closes nothing", Repair("Remove `}`", where, ""), cause=unit)


@rule.on_module
def check_unclosed(module: Module) -> Iterator[Finding]:
    # A comment that never ends has its own error, and has swallowed the last brace.
    for unit in module.units[1 : -1 if module.source.ends_in_comment[-1] else None]:
        if not unit.outline.is_unclosed or (header := unit.statements[0].shape).flaw:
            continue
        last = len(unit.statements) - 1
        while unit.statements[last].shape.kind in ("prototype", "file", "alias"):
            last -= 1
        end = len(unit.statements[last].shape.template)
        repair = Repair("Add `}`", Span(unit, last, end, end), "\n}")
        related = [(Span(unit, last, end - 1), "the text ends here, still inside it")]
        yield rule.at(
            Span(unit, 0, len(header.template) - 1), "this `{` is never closed", repair, related=related
        )
