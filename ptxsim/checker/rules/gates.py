"""Holds each feature against the file's `.version` and `.target`."""

from collections.abc import Iterator

from ptxsim import isa
from ptxsim.checker import rewriting
from ptxsim.checker.model.module import Span
from ptxsim.checker.rule import Mistake, Repair, Review, Rule
from ptxsim.isa.problem import either
from ptxsim.isa.targets import version_text

version_too_old = Rule(
    "version-too-old",
    "error",
    """The feature, or the target, came in a later version of PTX than the file's `.version`.

    All that needs the same version is one error, and the fix raises `.version`.""",
    example=".reg .b128 q; ld.global.b128 q, [%rd1];",
)


@version_too_old.on_report
def raise_version(finding: Mistake) -> Mistake:
    assert isinstance(finding.place, Span) and isinstance(finding.cause, tuple)
    number = finding.place.unit.module.directives("version")[0]._replace(first=1)
    text = version_text(finding.cause)
    repair = Repair(f"Write `.version {text}`", number, text)
    return finding._replace(repairs=(repair,), related=((number, "the version is set here"),))


target_too_old = Rule(
    "target-too-old",
    "error",
    """The feature needs a later GPU than the file's `.target`, or one of a particular family.

    All that needs the same target is one error. The fix raises `.target`, and `.version` with it where
    needed.""",
    example="mov.u32 %r2, %clusterid.x;",
)


@target_too_old.on_report
def raise_target(finding: Mistake) -> Mistake:
    assert isinstance(finding.place, Span)
    module = finding.place.unit.module
    target, version = isa.target(str(finding.cause)), module.header.version
    names = [
        directive._replace(first=token, stop=token + 1)
        for directive in module.directives("target")
        for token, word in enumerate(directive.content.tokens)
        if isa.target(word)
    ]
    if target is None or version is None:
        return finding
    repair = Repair(f"Write `.target {target.name}`", names[-1], target.name)
    if version < target.version:
        text = version_text(target.version)
        edit = (module.directives("version")[0]._replace(first=1), text)
        repair = repair._replace(title=f"{repair.title} and `.version {text}`", more_edits=(edit,))
    return finding._replace(repairs=(repair,), related=((names[-1], "the target is set here"),))


removed = Rule(
    "removed",
    "error",
    """The feature has been withdrawn from the file's `.version` or `.target`.

    Most often a modifier that was once implied must now be written: a rounding or `.approx`, or `.sync`
    with a mask of the lanes that take part.""",
    example="vote.all.pred %p1, %p2;",
)


def gated(review: Review, where: Span, *requirements: isa.Requirement) -> Iterator[Mistake]:
    version, target = review.header.version, review.header.target
    if not (version and target):
        return
    # A target that the version does not know has its own error, whose fix raises the version this far.
    for unmet in isa.unmet(requirements, max(version, target.version), target)[:1]:
        if unmet.code == "target-too-old":
            yield target_too_old.at(where, unmet.message, cause=unmet.target or unmet.message)
        elif unmet.code == "version-too-old":
            yield version_too_old.at(where, unmet.message, cause=unmet.version)
        else:
            repairs = list(rewriting.modernized(review)) if review.shape.kind == "instruction" else []
            message = unmet.message
            if repairs:
                choices = either(f"`{repair.text}`" for repair in repairs)
                message = f"`{review.shape.mnemonic}` needs one more modifier: write {choices}"
            yield removed.at(where, message, *repairs, cause=message)


def needs(review: Review, token: int, gate: str, feature: str = "") -> Iterator[Mistake]:
    """`gate` is written as in the instruction table. The feature is the token, unless it is named."""
    return gated(review, review.span(token), isa.Requirement(feature or f"`{review.tokens[token]}`", gate))


@target_too_old.on("instruction")
def check_instruction(review: Review) -> Iterator[Mistake]:
    operands = review.operands
    if operands.match and operands.is_valid:
        yield from gated(review, review.span(operands.opcode), *operands.match.requirements)
