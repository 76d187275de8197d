"""The statement is complete but for its `;`. ptxas reports this on the line after."""

from collections.abc import Iterator

from ptxsim.checker.rule import FLAWED, Finding, Repair, Review, Rule

rule = Rule("missing-semicolon", "error", __doc__, example="add.u32 %r2, %r1, 1")


@rule.on(FLAWED)
def check(review: Review) -> Iterator[Finding]:
    if review.shape.tree and review.shape.kind not in ("definition", "label"):
        end = len(review.tokens)
        repair = Repair("Add `;`", review.span(end, end), ";")
        yield rule.at(review.span(end - 1), "expected `;` after this", repair)
