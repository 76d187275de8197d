"""Runs the rules over a module, keeping what it finds with each unit."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import compress
from typing import cast

from ptxsim.checker import rules
from ptxsim.checker.flow.graph import build_flow
from ptxsim.checker.follow_on_errors import without_follow_on_errors
from ptxsim.checker.model.module import ParsedModule, Unit
from ptxsim.checker.model.work import Work
from ptxsim.checker.rule import FLAWED, Findings, Mistake, Review
from ptxsim.checker.rules import misplaced_statement

MAX_FAULTY_STATEMENTS = 10_000  # reported in one function


def find_errors(module: ParsedModule, found: list[Mistake]) -> Work:
    yield from module.link()
    for unit in module.units:
        if "errors" not in unit.results:
            yield from _check_unit(unit)
        found += cast(list[Mistake], unit.results["errors"])
    for rule in rules.errors():
        for check in rule.module_checks:
            found += check(module)
    found[:] = without_follow_on_errors(found)


def find_warnings(module: ParsedModule, found: list[Mistake]) -> Work:
    """Comes after `find_errors`."""
    for unit in module.units:
        if "warnings" not in unit.results:
            findings: list[Mistake] = []
            if flow := (yield from build_flow(unit)):
                checks = (check for rule in rules.warnings() for check in rule.flow_checks)
                for finding in (one for check in checks for one in check(flow)):
                    if finding:
                        findings.append(finding)
                    else:
                        yield
            unit.results["warnings"] = findings
            yield
        found += cast(list[Mistake], unit.results["warnings"])
    for rule in rules.warnings():
        for module_check in rule.module_checks:
            found += module_check(module)


def _check_unit(unit: Unit) -> Work:
    """Statements of one form pass together, so only the first of each is checked, unless it fails."""
    yield from unit.classify()
    forms, header = unit.forms, unit.module.header
    suspects = {form for form in set(forms) if form.passed_under != header}
    findings: list[Mistake] = []
    faulty = 0
    for index in compress(range(len(forms)), map(suspects.__contains__, forms if suspects else ())):
        problems = list(_check_statement(Review(unit, index)))
        if problems:
            # After a missing brace, a declaration may have been meant for the module.
            shape = unit.statements[index].shape
            is_excused = unit.outline.is_unclosed and index and shape.kind != "instruction" and not shape.flaw
            findings += [] if is_excused else problems
            faulty += 1
        else:
            forms[index].passed_under = header
            suspects.remove(forms[index])
        if not suspects or faulty == MAX_FAULTY_STATEMENTS:
            break
        yield
    for rule in rules.errors():
        for check in rule.unit_checks:
            findings += check(unit)
    unit.results["errors"] = findings


def _check_statement(review: Review) -> Iterator[Mistake]:
    shape, checks = review.shape, _statement_checks()
    for check in checks[FLAWED] if shape.flaw else ():
        yield from check(review)
    if shape.tree is None:
        return
    if misplaced := list(misplaced_statement.check(review)):
        yield from misplaced
        return
    for check in checks[shape.kind]:
        yield from check(review)


@cache
def _statement_checks() -> dict[str, list[Callable[[Review], Findings]]]:
    checks = defaultdict(list)
    for rule in rules.errors():
        for kind, check in rule.statement_checks:
            checks[kind].append(check)
    return checks
