"""One module for each diagnostic, named after its code. It has a `rule`, and its docstring is the manual."""

from functools import cache
from importlib import import_module

from ptxsim.checker.rule import Rule

_ERRORS = """
    non_ascii syntax_error missing_semicolon unbalanced_brace too_deep misplaced_statement bad_constant
    unknown_opcode unknown_modifier missing_modifier conflicting_modifier
    unknown_name register_out_of_range operand_count operand_kind operand_type operand_value state_space
    version_too_old target_too_old removed bad_header
    bad_declaration bad_initializer bad_directive duplicate_declaration undefined_function call_mismatch
    narrow_parameter size_limit narrow_address
"""
_WARNINGS = """
    bad_debug_info mixed_cta_groups register_limit ignored_setmaxnreg
    uninitialized_register misaligned_access out_of_bounds address_space_mismatch
    converted_twice divergent_barrier narrow_constant ignored_modifier unreachable_code unused_declaration
"""


@cache
def errors() -> tuple[Rule, ...]:
    return _load(_ERRORS)


@cache
def warnings() -> tuple[Rule, ...]:
    """The second pass: warnings, hints, and the errors that do not stop the simulator, which skips it."""
    return _load(_WARNINGS)


def _load(names: str) -> tuple[Rule, ...]:
    return tuple(import_module(f"{__name__}.{name}").rule for name in names.split())
