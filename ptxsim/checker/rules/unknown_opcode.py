"""No instruction has this name.

In a file whose `.version` is newer than the instruction table, this and the three modifier errors are
warnings.
"""

from ptxsim.checker.rule import Rule
from ptxsim.checker.rules._table import report_mnemonics

rule = Rule("unknown-opcode", "error", __doc__, example="mull.lo.u32 %r2, %r1, 3;")
report_mnemonics(rule)
