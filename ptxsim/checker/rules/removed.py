"""The feature has been withdrawn from the file's `.version` or `.target`.

Most often a modifier that was once implied must now be written: a rounding or `.approx`, or `.sync` with a
mask of the lanes that take part.
"""

from ptxsim.checker.rule import Rule

rule = Rule("removed", "error", __doc__, example="vote.all.pred %p1, %p2;")
