"""`cvta` is given an address that already has the form that it converts to, and moves it off its data."""

from collections.abc import Iterator

from ptxsim.checker.flow import pointers
from ptxsim.checker.flow.graph import Flow
from ptxsim.checker.model.module import Span
from ptxsim.checker.rule import Finding, Review, Rule, write

rule = Rule(
    "converted-twice",
    "warning",
    __doc__,
    example=".shared .u32 count; cvta.shared.u64 %rd2, count; cvta.shared.u64 %rd3, %rd2;",
)


@rule.on_flow
def check(flow: Flow) -> Iterator[Finding | None]:
    yield from pointers.trace(flow)
    for index, term, region, space, is_to_generic in pointers.uses(flow).conversions:
        if region.space == space != "global" and region.is_generic == is_to_generic:
            review = Review(flow.unit, index)
            move = f"mov.{review.operands.decoded.types[0]}"
            yield rule.at(
                review.span(term.node),
                f"`{review.text(term.node)}` is already a {'generic' if is_to_generic else space} address",
                write(review.span(review.operands.opcode), move),
                related=[(Span(flow.unit, region.origin), "it comes from here")],
            )
