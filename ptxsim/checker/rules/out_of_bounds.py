"""A load, store or atomic is at a constant offset that lies, wholly or in part, outside its variable or
parameter."""

from collections.abc import Iterator

from ptxsim.checker.flow import pointers
from ptxsim.checker.flow.graph import Flow
from ptxsim.checker.model.module import Span
from ptxsim.checker.rule import Finding, Rule, shorten

rule = Rule("out-of-bounds", "warning", __doc__, example="ld.param.u64 %rd2, [out+8];")


@rule.on_flow
def check(flow: Flow) -> Iterator[Finding | None]:
    yield from pointers.trace(flow)
    for index, term, region, offset, _, size in pointers.uses(flow).accesses:
        kind = region.kind
        if offset is not None and kind and not 0 <= offset <= kind.size - size and size and kind.size:
            extent = f"byte {offset}" if size == 1 else f"bytes {offset} to {offset + size - 1}"
            message = f"this accesses {extent} of `{shorten(region.name)}`, which has {kind.size}"
            where = Span(flow.unit, index, term.node.first, term.node.stop)
            yield rule.at(where, message, cause=(flow.unit, region.name))
