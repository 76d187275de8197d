"""The instruction has no such modifier or type."""

from ptxsim.checker.rule import Rule
from ptxsim.checker.rules._table import report_mnemonics

rule = Rule("unknown-modifier", "error", __doc__, example="ld.globl.u32 %r2, [%rd1];")
report_mnemonics(rule)
