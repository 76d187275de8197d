"""The `tcgen05` instructions of a kernel, and of all that it calls, must name the same `.cta_group`."""

from collections.abc import Iterator

from ptxsim.checker.model.module import Module
from ptxsim.checker.rule import Finding, Rule
from ptxsim.checker.rules._kernels import kernels_with_uses

rule = Rule(
    "mixed-cta-groups",
    "error",
    __doc__,
    example=".version 8.8\n.target sm_100a\n.entry k() {\n"
    "tcgen05.relinquish_alloc_permit.cta_group::2.sync.aligned;\n"
    "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;\n}",
)


@rule.on_module
def check(module: Module) -> Iterator[Finding]:
    for kernel, uses in kernels_with_uses(module):
        named = [(word, use.opcode) for use in uses for word in use.form.modifiers if "cta_group" in word]
        for group, where in named:
            first, first_place = named[0]
            if group != first:
                message = f"`.{group}` in a kernel that also uses `.{first}`"
                yield rule.at(
                    where, message, related=[(first_place, f"`.{first}` is here")], cause=kernel.name
                )
