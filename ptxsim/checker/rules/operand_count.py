"""The instruction has too many operands, or too few."""

from ptxsim.checker.rule import Rule
from ptxsim.checker.rules._table import report_operands

rule = Rule("operand-count", "error", __doc__, example="add.u32 %r2, %r1;")
report_operands(rule)
