"""A `0f` constant stands where an `.f64` is wanted. ptxas does not convert it, but pads its bits with zeros.

So `0f3F800000` is not 1.0 there, but a subnormal number.
"""

import struct
from collections.abc import Iterator

from ptxsim.checker.flow.graph import Flow
from ptxsim.checker.model.forms import Form
from ptxsim.checker.rule import Finding, Rule, write
from ptxsim.syntax.constants import literal

rule = Rule("narrow-constant", "warning", __doc__, example=".reg .f64 one; mov.f64 one, 0f3F800000;")


@rule.on_flow
def check(flow: Flow) -> Iterator[Finding]:
    for index in flow.where(_narrow_constants):
        for position in _narrow_constants(flow.forms[index]):
            word, where = flow.keys[index][position], flow.word_span(index, position)
            if (constant := literal(word)).value:
                wide = f"0d{struct.pack('>d', constant.number).hex().upper()}"
                message = f"`{word}` is not {constant.number:g} in an `.f64`: ptxas only pads its bits"
                yield rule.at(where, message, write(where, wide))


def _narrow_constants(form: Form) -> list[int]:
    if not (form.is_understood and form.operands and form.operands.match):
        return []
    return [
        form.position[term.node.first]
        for term, wanted in zip(form.operands.terms, form.operands.match.operand_types, strict=False)
        if wanted == "f64" and term.node.rule == "bits"
    ]
