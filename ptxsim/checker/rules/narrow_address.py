"""A global or generic address is held in 32 bits, where addresses have 64.

Shared, local, constant and parameter addresses may be 32-bit. So may all addresses in a file from before
PTX 9.0 and sm_90 that does not say `.address_size 64`. With an instruction for which ptxas does not check
this, such as `cp.async`, it is a warning.
"""

from collections.abc import Iterator

from ptxsim import isa
from ptxsim.checker.diagnostics import Severity
from ptxsim.checker.model.header import Header
from ptxsim.checker.rule import Complaints, Mistake, Review, Rule, shorten

rule = Rule("narrow-address", "error", __doc__, example="ld.global.u32 %r2, [%r1];")

# Where ptxas checks the width. This follows from nothing that the instructions do.
_REFUSED = {"ld", "ldu", "st", "atom", "red", "prefetch", "prefetchu", "discard", "applypriority"}
_REFUSED |= {"applypriority.async.bulk", "multimem.ld_reduce", "multimem.st", "multimem.red"}


@rule.on("address_size")
def check_directive(review: Review) -> Iterator[Mistake]:
    if review.tokens[1] == "32" and _is_64_bit_only(review.header):
        message = "32-bit addresses are gone from PTX 9.0 and sm_90 on"
        yield rule.respell(review.span(1), message, "64")


@rule.on("instruction")
def check(review: Review) -> Complaints:
    header, operands = review.header, review.operands
    is_wide = header.address_size == 64 or (header.address_size is None and _is_64_bit_only(header))
    if not is_wide or not operands.match or not operands.is_valid:
        return
    decoded = operands.decoded
    if decoded.name == "cvta" and decoded.types == ("u32",):
        yield operands.opcode, "a generic address has 64 bits, so `cvta` needs `.u64`"
    for term, operand in zip(operands.terms, operands.match.operands, strict=False):
        base = term.items[0] if term.argument.kind == isa.Kind.ADDRESS else term
        if base.name is None:
            continue
        name = shorten(review.tokens[base.name])
        if base is not term and base.argument.kind == isa.Kind.REGISTER:
            bits = isa.TYPE_BITS.get(base.argument.type, 64)
            if operand.space in ("global", "generic") and bits == 32:
                message = f"`{name}` is 32-bit, where a {operand.space} address has 64 bits"
                is_listed = decoded.name in _REFUSED or decoded.name.startswith("mbarrier.")
                is_refused = is_listed and "tensormap" not in decoded.modifiers
                severity: Severity = "error" if is_refused else "warning"
                cause = (review.unit, name, severity)
                yield rule.at(review.span(base.name), message, cause=cause, severity=severity)
        elif decoded.name == "mov" and base.argument.space == "global" and decoded.types[0].endswith("32"):
            yield base.name, f"the address of `{name}` has 64 bits, and this keeps 32"


def _is_64_bit_only(header: Header) -> bool:
    return not header.predates(9, 0) or (header.target is not None and header.target.number >= 90)
