"""The feature, or the target, came in a later version of PTX than the file's `.version`.

All that needs the same version is one error, and the fix raises `.version`.
"""

from ptxsim.checker.model.header import version_text
from ptxsim.checker.model.module import Span
from ptxsim.checker.rule import Finding, Repair, Rule

rule = Rule("version-too-old", "error", __doc__, example=".reg .b128 q; ld.global.b128 q, [%rd1];")


@rule.on_report
def raise_version(finding: Finding) -> Finding:
    assert isinstance(finding.place, Span) and isinstance(finding.cause, tuple)
    number = finding.place.unit.module.directives("version")[0]._replace(first=1)
    text = version_text(finding.cause)
    repair = Repair(f"Write `.version {text}`", number, text)
    return finding._replace(repairs=(repair,), related=((number, "the version is set here"),))
