"""A number is malformed or past 64 bits, or a constant expression cannot be folded."""

from collections.abc import Iterator

from ptxsim.checker.rule import Finding, Review, Rule
from ptxsim.checker.rules._table import report_operands
from ptxsim.syntax.constants import BadConstant, literal
from ptxsim.syntax.tokens import BITS, FLOAT, INTEGER

rule = Rule("bad-constant", "error", __doc__, example="mov.u32 %r2, 09;")
report_operands(rule)


@rule.on("variables", "definition", "prototype", "callprototype", "file")
def check_literals(review: Review) -> Iterator[Finding]:
    """Those in an initialiser are checked with it."""
    stop = review.tokens.index("=") if "=" in review.tokens else len(review.tokens)
    for index, symbol in enumerate(review.shape.template[:stop]):
        if symbol in (INTEGER, FLOAT, BITS):
            try:
                literal(review.tokens[index])
            except BadConstant as error:
                yield rule.at(review.span(index), str(error))
