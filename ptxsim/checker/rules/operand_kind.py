"""The operand is the wrong sort of thing: a number where a register goes, or an address without brackets."""

from ptxsim.checker.rule import Rule
from ptxsim.checker.rules._table import report_operands

rule = Rule("operand-kind", "error", __doc__, example="ld.global.u32 %r2, %rd1;")
report_operands(rule)
