"""An address of one state space is used as an address of another.

The address of a shared, local or constant variable is an offset in that space. An instruction that names no
space needs a generic address, which `cvta` makes from it; and one that names the space needs the offset.
"""

from collections.abc import Iterator

from ptxsim.checker import rewriting
from ptxsim.checker.flow import pointers
from ptxsim.checker.flow.graph import Flow
from ptxsim.checker.flow.pointers import Region
from ptxsim.checker.model.module import Span
from ptxsim.checker.rule import Finding, Review, Rule
from ptxsim.syntax.tree import Node

rule = Rule(
    "address-space-mismatch",
    "warning",
    __doc__,
    example=".shared .u32 count; mov.u64 %rd2, count; st.u32 [%rd2], %r1;",
)

_WINDOWED = ("shared", "local", "const")


@rule.on_flow
def check(flow: Flow) -> Iterator[Finding | None]:
    yield from pointers.trace(flow)
    accesses, conversions = pointers.uses(flow)
    for index, term, region, _, space, _ in accesses:
        # An instruction that names the variable itself converts its address.
        if region.origin != index and _is_misused(region, space):
            yield _finding(flow, index, term.items[0].node, region, space)
    for index, term, region, space, is_to_generic in conversions:
        if region.space != space and region.space in _WINDOWED:
            wanted = space if is_to_generic else f"generic {space}"
            yield _finding(flow, index, term.node, region, wanted)


def _is_misused(region: Region, space: str) -> bool:
    if region.space not in _WINDOWED:
        return region.space == "global" and space in _WINDOWED
    return space != ("generic" if region.is_generic else region.space)


def _finding(flow: Flow, index: int, node: Node, region: Region, wanted: str) -> Finding:
    review = Review(flow.unit, index)
    held = f"generic address of {region.space} memory" if region.is_generic else f"{region.space} address"
    message = f"`{review.tokens[node.first]}` holds a {held}, but is used as a {wanted} one"
    related = [(Span(flow.unit, region.origin), "it comes from here")]
    repairs = rewriting.respaced(review, "" if region.is_generic else region.space)
    return rule.at(
        review.span(node.first), message, *repairs, related=related, cause=(flow.unit, region.origin)
    )
