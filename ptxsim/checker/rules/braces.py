"""How braces and brackets nest."""

from collections.abc import Iterator

from ptxsim.checker.model.module import ParsedModule, Span, Unit
from ptxsim.checker.model.outline import MAX_NESTING
from ptxsim.checker.rule import FLAWED, Complaints, Mistake, Repair, Review, Rule

unbalanced_brace = Rule(
    "unbalanced-brace",
    "error",
    "A `{` is never closed, or a `}` closes nothing. The next function is read as usual.",
    example="{ .reg .b32 t;",
)


@unbalanced_brace.on_unit
def check_unbalanced_brace(unit: Unit) -> Iterator[Mistake]:
    outline = unit.outline
    for rank in outline.stray_braces:
        where = Span(unit, unit.marked(rank))
        if unit.statements[where.statement].shape.kind == "open":
            message = "a `{` can only open a function's body, or stand inside one"
            yield unbalanced_brace.at(where, message, cause=(unit, "{"))
        else:
            is_early = outline.body and rank < (outline.body.closed or 0)
            what = "ends the function, but another follows; one is too many" if is_early else "closes nothing"
            yield unbalanced_brace.at(where, f"this `}}` {what}", Repair("Remove `}`", where, ""), cause=unit)


@unbalanced_brace.on_module
def check_unclosed(module: ParsedModule) -> Iterator[Mistake]:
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
        opening = Span(unit, 0, len(header.template) - 1)
        yield unbalanced_brace.at(opening, "this `{` is never closed", repair, related=related)


too_deep = Rule(
    "too-deep",
    "error",
    "Braces nest more than 500 deep, or an expression about 100 deep. This limit is warplens's, not PTX's.",
    example=f"mov.u32 %r2, {'~' * 200}1;",
)


@too_deep.on(FLAWED)
def check_expression(review: Review) -> Complaints:
    flaw = review.shape.flaw
    if flaw and flaw.is_too_deep(review.shape.template):
        yield flaw.token, "this expression nests too deep for warplens to read"


@too_deep.on_unit
def check_braces(unit: Unit) -> Iterator[Mistake]:
    if rank := unit.outline.too_deep:
        yield too_deep.at(Span(unit, unit.marked(rank)), f"braces nest more than {MAX_NESTING} deep")
