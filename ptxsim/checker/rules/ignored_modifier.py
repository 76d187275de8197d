"""ptxas reads this modifier and drops it without a word, so the instruction does not do what it seems to."""

from collections.abc import Iterator

from ptxsim.checker.flow.graph import Flow
from ptxsim.checker.model.module import Span
from ptxsim.checker.rule import Finding, Repair, Rule

rule = Rule("ignored-modifier", "warning", __doc__, example="add.sat.sat.s32 %r2, %r1, 1;")


@rule.on_flow
def check(flow: Flow) -> Iterator[Finding]:
    for index in flow.where(lambda form: form.operands and form.operands.decoded.ignored):
        operands, template = flow.forms[index].operands, flow.unit.statements[index].shape.template
        assert operands
        tokens = {
            template[token][1:]: token for token in range(operands.opcode.first + 1, operands.opcode.stop)
        }
        for word in dict.fromkeys(operands.decoded.ignored):
            if word in tokens:
                where = Span(flow.unit, index, tokens[word], tokens[word] + 1)
                repair = Repair(f"Remove `.{word}`", where, "")
                yield rule.at(where, f"ptxas ignores `.{word}` here", repair, cause=operands.decoded.text)
