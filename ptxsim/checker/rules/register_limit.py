"""A kernel's directives leave each thread too few registers for one `wgmma.mma_async`, `tcgen05.ld` or
`tcgen05.st`, or fewer than a `setmaxnreg.dec` lowers the count to.

The threads of `.maxntid` or `.reqntid`, times `.minnctapersm`, share 65,536 registers, and `.maxnreg` sets a
limit itself. `setmaxnreg.inc` makes no room for an instruction.
"""

from collections.abc import Iterator

from ptxsim.checker.model.module import Module, span_of
from ptxsim.checker.rule import Finding, Rule
from ptxsim.checker.rules._kernels import kernels_with_uses, register_budget

rule = Rule(
    "register-limit",
    "error",
    __doc__,
    example=".version 8.0\n.target sm_90a\n.entry k() .maxnreg 64 { setmaxnreg.dec.sync.aligned.u32 96; }",
)


@rule.on_module
def check(module: Module) -> Iterator[Finding]:
    for kernel, uses in kernels_with_uses(module):
        budget, _ = register_budget(kernel)
        peak = max([budget, *(use.sets for use in uses if "inc" in use.form.modifiers)])
        related = [(span_of(kernel), f"this kernel's directives leave each thread {budget} registers")]
        for use in uses:
            if use.needs > budget:
                message = f"this instruction needs {use.needs} registers, and a thread has {budget}"
                yield rule.at(use.opcode, message, related=related, cause=kernel.name)
            elif use.sets > peak:
                message = f"this lowers the registers to {use.sets}, but a thread never has more than {peak}"
                yield rule.at(use.opcode, message, related=related, cause=kernel.name)
