"""Braces nest more than 500 deep, or an expression about 100 deep. This limit is warplens's, not PTX's."""

from collections.abc import Iterator

from ptxsim.checker.model.module import Span, Unit
from ptxsim.checker.model.outline import MAX_NESTING
from ptxsim.checker.rule import FLAWED, Finding, Review, Rule

rule = Rule("too-deep", "error", __doc__, example=f"mov.u32 %r2, {'~' * 200}1;")


@rule.on(FLAWED)
def check_expression(review: Review) -> Iterator[Finding]:
    flaw = review.shape.flaw
    if flaw and flaw.is_too_deep(review.shape.template):
        yield rule.at(review.span(flaw.token), "this expression nests too deep for warplens to read")


@rule.on_unit
def check_braces(unit: Unit) -> Iterator[Finding]:
    if rank := unit.outline.too_deep:
        yield rule.at(Span(unit, unit.marked(rank)), f"braces nest more than {MAX_NESTING} deep")
