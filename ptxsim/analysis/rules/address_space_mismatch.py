"""An address of one state space is used as an address of another.

The address of a shared, local or constant variable is an offset in that space. An instruction that names no
space needs a generic address, which `cvta` makes from it; and one that names the space needs the offset.
"""

from collections.abc import Iterator

from ptxsim import isa
from ptxsim.analysis import pointers
from ptxsim.analysis.flow import Flow
from ptxsim.analysis.pointers import Pointer
from ptxsim.analysis.rule import Finding, Repair, Review, Rule
from ptxsim.analysis.unit import Span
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
    for index, term, pointer, space, _ in accesses:
        # An instruction that names the variable itself converts its address.
        if pointer.origin != index and _is_misused(pointer, space):
            yield _finding(flow, index, term.items[0].node, pointer, space)
    for index, term, pointer, space, is_to_generic in conversions:
        if pointer.space != space and pointer.space in _WINDOWED:
            wanted = space if is_to_generic else f"generic {space}"
            yield _finding(flow, index, term.node, pointer, wanted)


def _is_misused(pointer: Pointer, space: str) -> bool:
    if pointer.space not in _WINDOWED:
        return pointer.space == "global" and space in _WINDOWED
    return space != ("generic" if pointer.is_generic else pointer.space)


def _finding(flow: Flow, index: int, node: Node, pointer: Pointer, wanted: str) -> Finding:
    review = Review(flow.unit, index)
    held = f"generic address of {pointer.space} memory" if pointer.is_generic else f"{pointer.space} address"
    message = f"`{review.tokens[node.first]}` holds a {held}, but is used as a {wanted} one"
    related = [(Span(flow.unit, pointer.origin), "it comes from here")]
    repairs = _respaced(review, "" if pointer.is_generic else pointer.space)
    return rule.at(
        review.span(node.first), message, *repairs, related=related, cause=(flow.unit, pointer.origin)
    )


def _respaced(review: Review, space: str) -> Iterator[Repair]:
    """The same instruction, in the space that the address is in."""
    decoded = review.operands.decoded
    if decoded.name in ("ld", "st", "atom", "red"):
        head, *words = (
            word for word in decoded.text.split(".") if word.partition(":")[0] not in (*_WINDOWED, "global")
        )
        text = ".".join(filter(None, (head, space, *words)))
        if isa.decode(text).problem is None:
            yield Repair(f"Write `{text}`", review.span(review.operands.opcode), text)
