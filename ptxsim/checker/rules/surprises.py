"""What ptxas accepts without a word, and reads in another way than it looks."""

import struct
from collections.abc import Iterator

from ptxsim.checker.flow.graph import Flow
from ptxsim.checker.model.forms import StatementForm
from ptxsim.checker.model.module import Span
from ptxsim.checker.rule import Mistake, Repair, Rule
from ptxsim.syntax.constants import literal

narrow_constant = Rule(
    "narrow-constant",
    "warning",
    """A `0f` constant stands where an `.f64` is wanted. ptxas does not convert it, but pads its bits with
    zeros.

    So `0f3F800000` is not 1.0 there, but a subnormal number.""",
    example=".reg .f64 one; mov.f64 one, 0f3F800000;",
)


@narrow_constant.on_flow
def check_narrow_constant(flow: Flow) -> Iterator[Mistake]:
    for index in flow.where(_narrow_constants):
        for position in _narrow_constants(flow.forms[index]):
            word, where = flow.keys[index][position], flow.word_span(index, position)
            if (constant := literal(word)).value:
                wide = f"0d{struct.pack('>d', constant.number).hex().upper()}"
                message = f"`{word}` is not {constant.number:g} in an `.f64`: ptxas only pads its bits"
                yield narrow_constant.respell(where, message, wide)


def _narrow_constants(form: StatementForm) -> list[int]:
    if not (form.is_understood and form.operands and form.operands.match):
        return []
    return [
        form.position[term.node.first]
        for term, wanted in zip(form.operands.terms, form.operands.match.operand_types, strict=False)
        if wanted == "f64" and term.node.rule == "bits"
    ]


ignored_modifier = Rule(
    "ignored-modifier",
    "warning",
    "ptxas drops this modifier without a word, so the instruction does not do what it seems to.",
    example="add.sat.sat.s32 %r2, %r1, 1;",
)


@ignored_modifier.on_flow
def check_ignored_modifier(flow: Flow) -> Iterator[Mistake]:
    for index in flow.where(lambda form: form.operands and form.operands.decoded.ignored):
        operands, template = flow.forms[index].operands, flow.unit.statements[index].shape.template
        assert operands
        first = operands.opcode.first + 1
        tokens = {word[1:]: at for at, word in enumerate(template[first : operands.opcode.stop], first)}
        for word in dict.fromkeys(operands.decoded.ignored):
            if word in tokens:
                where = Span(flow.unit, index, tokens[word], tokens[word] + 1)
                repair = Repair(f"Remove `.{word}`", where, "")
                message = f"ptxas ignores `.{word}` here"
                yield ignored_modifier.at(where, message, repair, cause=operands.decoded.text)
