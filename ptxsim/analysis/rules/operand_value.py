"""The instruction allows only certain values for this constant."""

from ptxsim.analysis.rule import Rule
from ptxsim.analysis.rules._table import report_operands

rule = Rule("operand-value", "error", __doc__, example="bar.sync 16;")
report_operands(rule)
