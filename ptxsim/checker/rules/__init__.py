"""The diagnostics, with one module for each subject. Every `Rule` in a module that is listed here is run."""

from functools import cache
from importlib import import_module

from ptxsim.checker.rule import Rule

_ERRORS = """
    non_ascii grammar braces misplaced_statement mnemonics names operands gates bad_header bad_declaration
    bad_initializer bad_directive duplicate_declaration calls size_limit narrow_address
"""
_WARNINGS = "bad_debug_info kernels uninitialized_register addresses divergent_barrier surprises dead_code"


@cache
def errors() -> tuple[Rule, ...]:
    return _load(_ERRORS)


@cache
def warnings() -> tuple[Rule, ...]:
    """The second pass: warnings, hints, and the errors that do not stop the simulator, which skips it."""
    return _load(_WARNINGS)


def _load(names: str) -> tuple[Rule, ...]:
    values = (value for name in names.split() for value in vars(import_module(f"{__name__}.{name}")).values())
    return tuple(dict.fromkeys(value for value in values if isinstance(value, Rule)))
