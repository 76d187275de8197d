"""The instruction allows only certain values for this constant."""

from ptxsim.checker.rule import Rule
from ptxsim.checker.rules._table import report_operands

rule = Rule("operand-value", "error", __doc__, example="bar.sync 16;")
report_operands(rule)
