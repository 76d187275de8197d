"""The instruction needs a type, or a modifier such as a rounding mode, that has no default."""

from ptxsim.checker.rule import Rule
from ptxsim.checker.rules._table import report_mnemonics

rule = Rule("missing-modifier", "error", __doc__, example="mul.u32 %r2, %r1, 3;")
report_mnemonics(rule)
