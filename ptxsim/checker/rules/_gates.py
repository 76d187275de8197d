"""Holding a feature against the file's `.version` and `.target`."""

from collections.abc import Iterator

from ptxsim import isa
from ptxsim.checker import rewriting
from ptxsim.checker.model.module import Span
from ptxsim.checker.rule import Finding, Review
from ptxsim.checker.rules import removed, target_too_old, version_too_old
from ptxsim.isa.problem import either


def gated(review: Review, where: Span, *requirements: isa.Requirement) -> Iterator[Finding]:
    version, target = review.header.version, review.header.target
    if not (version and target):
        return
    # A target that the version does not know has its own error, whose fix raises the version this far.
    for unmet in isa.unmet(requirements, max(version, target.version), target)[:1]:
        if unmet.code == "target-too-old":
            yield target_too_old.rule.at(where, unmet.message, cause=unmet.target or unmet.message)
        elif unmet.code == "version-too-old":
            yield version_too_old.rule.at(where, unmet.message, cause=unmet.version)
        else:
            repairs = list(rewriting.modernized(review)) if review.shape.kind == "instruction" else []
            message = unmet.message
            if repairs:
                choices = either(f"`{repair.text}`" for repair in repairs)
                message = f"`{review.shape.mnemonic}` needs one more modifier: write {choices}"
            yield removed.rule.at(where, message, *repairs, cause=message)


def needs(review: Review, token: int, gate: str, feature: str = "") -> Iterator[Finding]:
    """`gate` is written as in the instruction table. The feature is the token, unless it is named."""
    return gated(review, review.span(token), isa.Requirement(feature or f"`{review.tokens[token]}`", gate))


@target_too_old.rule.on("instruction")
def check_instruction(review: Review) -> Iterator[Finding]:
    operands = review.operands
    if operands.match and not operands.match.problems:
        yield from gated(review, review.span(operands.opcode), *operands.match.requirements)
