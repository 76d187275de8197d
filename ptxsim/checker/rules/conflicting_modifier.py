"""Each modifier exists for this instruction, but no form of it has them all."""

from ptxsim.checker.rule import Rule
from ptxsim.checker.rules._table import report_mnemonics

rule = Rule("conflicting-modifier", "error", __doc__, example="ld.global.shared.u32 %r2, [%rd1];")
report_mnemonics(rule)
