"""A mnemonic that spells no form of the instruction table."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate

from ptxsim import isa
from ptxsim.checker.model.module import Span
from ptxsim.checker.rule import Mistake, Review, Rule, write
from ptxsim.isa.targets import version_text

unknown_opcode = Rule(
    "unknown-opcode",
    "error",
    """No instruction has this name.

    In a file whose `.version` is newer than the instruction table, this and the three modifier errors are
    warnings.""",
    example="mull.lo.u32 %r2, %r1, 3;",
)


unknown_modifier = Rule(
    "unknown-modifier",
    "error",
    "The instruction has no such modifier or type.",
    example="ld.globl.u32 %r2, [%rd1];",
)


missing_modifier = Rule(
    "missing-modifier",
    "error",
    "The instruction needs a type, or a modifier such as a rounding mode, that has no default.",
    example="mul.u32 %r2, %r1, 3;",
)


conflicting_modifier = Rule(
    "conflicting-modifier",
    "error",
    "Each modifier exists for this instruction, but no form of it has them all.",
    example="ld.global.shared.u32 %r2, [%rd1];",
)


@unknown_opcode.on("instruction")
def check(review: Review) -> Iterator[Mistake]:
    operands, mnemonic = review.operands, review.shape.mnemonic
    if (problem := operands.decoded.problem) is None:
        return
    matches = {text: isa.match(isa.decode(text), operands.arguments) for text in problem.replacements}
    fitting = [text for text, match in matches.items() if not match.problems]
    texts = (fitting or problem.replacements) if isa.decode(mnemonic.lower()).problem else [mnemonic.lower()]
    repairs = [write(review.span(operands.opcode), text) for text in texts]
    rule, where = Rule.by_code[problem.code], _tokens_of(review, *problem.span)
    if review.header.is_newer_than_table:
        message = f"{problem.message}, as of PTX {version_text(isa.LATEST_VERSION)}; this file is newer"
        yield rule.at(where, message, *repairs, cause=mnemonic, severity="warning")
    else:
        yield rule.at(where, problem.message, *repairs)


def _tokens_of(review: Review, start: int, stop: int) -> Span:
    """Those that hold these characters of the mnemonic."""
    first = review.operands.opcode.first
    ends = list(accumulate(map(len, review.tokens[first : review.operands.opcode.stop])))
    return review.span(first + bisect_right(ends, start), first + bisect_left(ends, stop) + 1)
