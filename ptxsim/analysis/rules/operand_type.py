"""The operand has the wrong width or type.

A `.b` register fits any type of its width. Signed and unsigned registers fit each other, and neither fits a
floating-point type.
"""

from ptxsim.analysis.rule import Rule
from ptxsim.analysis.rules._table import report_operands

rule = Rule("operand-type", "error", __doc__, example="add.s32 %r2, %r1, %rd1;")
report_operands(rule)
