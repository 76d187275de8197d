"""Accesses whose address can be followed to a variable or to a `cvta`."""

from collections.abc import Iterator

from ptxsim.checker import rewriting
from ptxsim.checker.flow import pointers
from ptxsim.checker.flow.graph import Flow
from ptxsim.checker.flow.pointers import Pointee
from ptxsim.checker.model.module import Span
from ptxsim.checker.rule import Mistake, Review, Rule, shorten, write
from ptxsim.syntax.tree import Node

misaligned_access = Rule(
    "misaligned-access",
    "warning",
    """A load, store or atomic is at a constant offset in a variable, and that offset is no multiple of its
    size.

    The GPU faults on it. A vector counts as a whole: `ld.v4.f32` needs 16 bytes.""",
    example=".shared .align 16 .b8 tile[64]; ld.shared.v2.u32 {%r2, %r3}, [tile+4];",
)


@misaligned_access.on_flow
def check_misaligned_access(flow: Flow) -> Iterator[Mistake | None]:
    uses = yield from pointers.trace(flow)
    for index, term, region, offset, _, size in uses.accesses:
        # A variable that is aligned less than the access might start anywhere, and so make up for the offset.
        if offset and size and offset % size and region.kind and offset % min(size, region.kind.align or 1):
            place = f"offset {offset} in `{shorten(region.name)}`"
            where = Span(flow.unit, index, term.node.first, term.node.stop)
            yield misaligned_access.at(where, f"this access needs {size}-byte alignment, but is at {place}")


out_of_bounds = Rule(
    "out-of-bounds",
    "warning",
    """A load, store or atomic is at a constant offset that lies, wholly or in part, outside its variable or
    parameter.""",
    example="ld.param.u64 %rd2, [out+8];",
)


@out_of_bounds.on_flow
def check_out_of_bounds(flow: Flow) -> Iterator[Mistake | None]:
    uses = yield from pointers.trace(flow)
    for index, term, region, offset, _, size in uses.accesses:
        kind = region.kind
        if offset is not None and kind and not 0 <= offset <= kind.size - size and size and kind.size:
            extent = f"byte {offset}" if size == 1 else f"bytes {offset} to {offset + size - 1}"
            message = f"this accesses {extent} of `{shorten(region.name)}`, which has {kind.size}"
            where = Span(flow.unit, index, term.node.first, term.node.stop)
            yield out_of_bounds.at(where, message, cause=(flow.unit, region.name))


address_space_mismatch = Rule(
    "address-space-mismatch",
    "warning",
    """An address of one state space is used as an address of another.

    The address of a shared, local or constant variable is an offset in that space. An instruction that
    names no space needs a generic address, which `cvta` makes from it; and one that names the space needs
    the offset.""",
    example=".shared .u32 count; mov.u64 %rd2, count; st.u32 [%rd2], %r1;",
)

_WINDOWED = ("shared", "local", "const")


@address_space_mismatch.on_flow
def check_address_space_mismatch(flow: Flow) -> Iterator[Mistake | None]:
    accesses, conversions = yield from pointers.trace(flow)
    for index, term, region, _, space, _ in accesses:
        # An instruction that names the variable itself converts its address.
        if region.origin != index and _is_misused(region, space):
            yield _finding(flow, index, term.items[0].node, region, space)
    for index, term, region, space, is_to_generic in conversions:
        if region.space != space and region.space in _WINDOWED:
            wanted = space if is_to_generic else f"generic {space}"
            yield _finding(flow, index, term.node, region, wanted)


def _is_misused(region: Pointee, space: str) -> bool:
    if region.space not in _WINDOWED:
        return region.space == "global" and space in _WINDOWED
    return space != ("generic" if region.is_generic else region.space)


def _finding(flow: Flow, index: int, node: Node, region: Pointee, wanted: str) -> Mistake:
    review = Review(flow.unit, index)
    held = f"generic address of {region.space} memory" if region.is_generic else f"{region.space} address"
    message = f"`{review.tokens[node.first]}` holds a {held}, but is used as a {wanted} one"
    related = [(Span(flow.unit, region.origin), "it comes from here")]
    repairs = rewriting.respaced(review, "" if region.is_generic else region.space)
    where, cause = review.span(node.first), (flow.unit, region.origin)
    return address_space_mismatch.at(where, message, *repairs, related=related, cause=cause)


converted_twice = Rule(
    "converted-twice",
    "warning",
    "`cvta` is given an address that already has the form that it converts to, and moves it off its data.",
    example=".shared .u32 count; cvta.shared.u64 %rd2, count; cvta.shared.u64 %rd3, %rd2;",
)


@converted_twice.on_flow
def check_converted_twice(flow: Flow) -> Iterator[Mistake | None]:
    uses = yield from pointers.trace(flow)
    for index, term, region, space, is_to_generic in uses.conversions:
        if region.space == space != "global" and region.is_generic == is_to_generic:
            review = Review(flow.unit, index)
            move = write(review.span(review.operands.opcode), f"mov.{review.operands.decoded.types[0]}")
            form = "generic" if is_to_generic else space
            message = f"`{review.text(term.node)}` is already a {form} address"
            related = [(Span(flow.unit, region.origin), "it comes from here")]
            yield converted_twice.at(review.span(term.node), message, move, related=related)
