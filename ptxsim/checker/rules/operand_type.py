"""The operand has the wrong width or type.

A `.b` register fits any type of its width. Signed and unsigned registers fit each other, and neither fits a
floating-point type.
"""

from collections.abc import Iterator

from ptxsim import isa
from ptxsim.checker.model.kinds import BROKEN, UNKNOWN
from ptxsim.checker.rule import Finding, Review, Rule, shorten
from ptxsim.checker.rules._table import report_operands

rule = Rule("operand-type", "error", __doc__, example="add.s32 %r2, %r1, %rd1;")
report_operands(rule)


@rule.on("instruction")
def check_guard(review: Review) -> Iterator[Finding]:
    if guard := review.operands.guard:
        name = review.tokens[guard.stop - 1]
        kind = review.kinds[name]
        special = isa.special(name) if kind.category == "special" else None
        if kind not in (UNKNOWN, BROKEN) and (special or kind).type != "pred":
            yield rule.at(
                review.span(guard.stop - 1), f"`{shorten(name)}` is no predicate, so cannot be a guard"
            )
