"""ptxas drops every `setmaxnreg` of this kernel, and says so only in a note.

It must know how many registers the kernel starts with: from `.maxnreg`, or from `.minnctapersm` together with
`.maxntid` or `.reqntid`, as both arguments of `__launch_bounds__` give.
"""

from collections.abc import Iterator

from ptxsim.checker.model.module import Module
from ptxsim.checker.rule import Finding, Rule
from ptxsim.checker.rules._kernels import kernels_with_uses, register_budget

rule = Rule(
    "ignored-setmaxnreg",
    "warning",
    __doc__,
    example=".version 8.0\n.target sm_90a\n.entry k() .maxntid 384 { setmaxnreg.dec.sync.aligned.u32 40; }",
)


@rule.on_module
def check(module: Module) -> Iterator[Finding]:
    message = "ptxas ignores this: the kernel needs `.maxnreg`, or `.minnctapersm` with its number of threads"
    for kernel, uses in kernels_with_uses(module):
        _, is_known = register_budget(kernel)
        yield from (
            rule.at(use.opcode, message, cause=kernel.name) for use in uses if use.sets and not is_known
        )
