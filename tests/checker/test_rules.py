"""What holds for every rule."""

import pkgutil
from importlib import import_module

import pytest

from ptxsim.checker import rules
from ptxsim.checker.document import Document
from ptxsim.checker.rule import Rule
from tests.checker import diagnostics_page
from tests.checker.programs import assembles, codes, example, fixed, kernel

RULES = [*rules.errors(), *rules.warnings()]
every_rule = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.code)


def test_every_rule_of_every_file_is_run_under_a_code_of_its_own():
    modules = [import_module(f"{rules.__name__}.{one.name}") for one in pkgutil.iter_modules(rules.__path__)]
    assert {one for module in modules for one in vars(module).values() if isinstance(one, Rule)} == set(RULES)
    assert len({rule.code for rule in RULES}) == len(RULES)


@every_rule
def test_its_example_raises_it_and_no_other_error_or_warning(rule):
    found = [(one.code, one.severity) for one in Document(example(rule)).diagnostics()]
    assert [one for one in found if one[1] != "hint" or rule.severity == "hint"] == [
        (rule.code, rule.severity)
    ]


@every_rule
def test_ptxas_refuses_the_example_of_an_error_only(rule):
    assert assembles(example(rule)) == (rule.severity != "error" or rule.code == "too-deep")


@every_rule
def test_each_fix_of_its_example_gives_a_file_that_assembles(rule):
    (diagnostic,) = (one for one in Document(example(rule)).diagnostics() if one.code == rule.code)
    for fix in diagnostic.fixes:
        text = fixed(example(rule), fix)
        assert rule.code not in codes(text) and assembles(text), fix


@every_rule
def test_it_can_be_turned_off(rule):
    assert rule.code not in [one.code for one in Document(example(rule)).diagnostics({rule.code})]
    assert rule.code not in codes(f"// warplens: ignore-file[{rule.code}]\n{example(rule)}")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("bar.sync 16; // warplens: ignore[operand-value]", []),
        ("bar.sync 16; /* warplens: ignore */", []),
        ("// warplens: ignore[unknown-name, operand-value]\nbar.sync 16;", []),
        ("bar.sync // warplens: ignore[operand-value]\n16;", []),
        ("bar.sync 16; // warplens: ignore[unknown-name]", ["operand-value"]),
        ("bar.sync 1; // warplens: ignore\nbar.sync 16;", ["operand-value"]),
        ("bar.sync 16; // warplens: ignored", ["operand-value"]),
        ("mov.u32 %r8, 1; // warplens: ignore\nmov.u32 %r9, 1;", ["register-out-of-range"]),
    ],
)
def test_a_comment_turns_off_one_statement(body, expected):
    assert codes(kernel(body)) == expected


def test_the_manual_is_current():
    assert diagnostics_page.PAGE.read_text(encoding="utf-8") == diagnostics_page.page()
