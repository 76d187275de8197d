"""The feature has been withdrawn from the file's `.version` or `.target`."""

from ptxsim.analysis.rule import Rule

rule = Rule("removed", "error", __doc__, example="vote.all.pred %p1, %p2;")
