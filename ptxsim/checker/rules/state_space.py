"""The variable lies in a state space that this instruction does not reach.

Parameters have further limits. A function cannot write its parameters or read its result. The `.param`
variables that it declares for a call have no address, and are never accessed under a guard.
"""

from collections.abc import Iterator

from ptxsim.checker.rule import Finding, Review, Rule, shorten
from ptxsim.checker.rules._table import report_operands

rule = Rule("state-space", "error", __doc__, example=".shared .u32 count; ld.global.u32 %r2, [count];")
report_operands(rule)


@rule.on("instruction")
def check_parameters(review: Review) -> Iterator[Finding]:
    operands = review.operands
    opcode = operands.decoded.name
    if opcode not in ("ld", "st", "mov") or not operands.match or operands.match.problems:
        return
    for token in (part.name for term in operands.terms for part in term.walk() if part.name is not None):
        name, kind = shorten(review.tokens[token]), review.kinds[review.tokens[token]]
        if kind.space != "param":
            continue
        if opcode == "st" and kind.role.endswith("parameter"):
            yield rule.at(review.span(token), f"`{name}` is an input parameter, and cannot be written")
        elif opcode == "ld" and kind.role == "result":
            yield rule.at(review.span(token), f"`{name}` is this function's result, and cannot be read")
        elif opcode == "mov" and not kind.role:
            yield rule.at(review.span(token), f"`{name}` is declared for a call, and has no address")
        elif operands.guard and not kind.role:
            yield rule.at(
                review.span(operands.guard), f"`{name}` is declared for a call, so its access takes no guard"
            )
