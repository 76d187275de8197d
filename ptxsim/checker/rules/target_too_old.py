"""The feature needs a later GPU than the file's `.target`, or one of a particular family.

All that needs the same target is one error. The fix raises `.target`, and `.version` with it where needed.
"""

from ptxsim import isa
from ptxsim.checker.model.header import version_text
from ptxsim.checker.model.module import Span
from ptxsim.checker.rule import Finding, Repair, Rule

rule = Rule("target-too-old", "error", __doc__, example="mov.u32 %r2, %clusterid.x;")


@rule.on_report
def raise_target(finding: Finding) -> Finding:
    assert isinstance(finding.place, Span)
    module = finding.place.unit.module
    target, version = isa.target(str(finding.cause)), module.header.version
    names = [
        directive._replace(first=token, stop=token + 1)
        for directive in module.directives("target")
        for token, word in enumerate(directive.unit.statements[directive.statement].tokens)
        if isa.target(word)
    ]
    if target is None or version is None:
        return finding
    repair = Repair(f"Write `.target {target.name}`", names[-1], target.name)
    if version < target.version:
        text = version_text(target.version)
        edit = (module.directives("version")[0]._replace(first=1), text)
        repair = repair._replace(title=f"{repair.title} and `.version {text}`", more_edits=(edit,))
    return finding._replace(repairs=(repair,), related=((names[-1], "the target is set here"),))
