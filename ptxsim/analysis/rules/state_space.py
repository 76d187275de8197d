"""The variable lies in a state space that this instruction does not reach."""

from ptxsim.analysis.rule import Rule
from ptxsim.analysis.rules._table import report_operands

rule = Rule("state-space", "error", __doc__, example=".shared .u32 count; ld.global.u32 %r2, [count];")
report_operands(rule)
