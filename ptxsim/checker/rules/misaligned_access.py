"""A load, store or atomic is at a constant offset in a variable, and that offset is no multiple of its size.

The GPU faults on it. A vector counts as a whole: `ld.v4.f32` needs 16 bytes.
"""

from collections.abc import Iterator

from ptxsim.checker.flow import pointers
from ptxsim.checker.flow.graph import Flow
from ptxsim.checker.model.module import Span
from ptxsim.checker.rule import Finding, Rule, shorten

rule = Rule(
    "misaligned-access",
    "warning",
    __doc__,
    example=".shared .align 16 .b8 tile[64]; ld.shared.v2.u32 {%r2, %r3}, [tile+4];",
)


@rule.on_flow
def check(flow: Flow) -> Iterator[Finding | None]:
    yield from pointers.trace(flow)
    for index, term, region, offset, _, size in pointers.uses(flow).accesses:
        # A variable that is aligned less than the access might start anywhere, and so make up for the offset.
        if offset and size and offset % size and region.kind and offset % min(size, region.kind.align or 1):
            place = f"offset {offset} in `{shorten(region.name)}`"
            where = Span(flow.unit, index, term.node.first, term.node.stop)
            yield rule.at(where, f"this access needs {size}-byte alignment, but is at {place}")
