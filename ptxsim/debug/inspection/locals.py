"""The C++ variables of a `-G` build: which are in scope, and what each stands for."""

from collections.abc import Collection
from dataclasses import replace

from ptxsim.debug.expressions.terms import Bound, Constant, Converted, Scalar, Term
from ptxsim.debug.inspection.cpp_types import members_of, plain, scalar_type, typed
from ptxsim.debug.listing import Position
from ptxsim.engine.codegen.context import lane_type
from ptxsim.engine.native.lanes import U64
from ptxsim.sources.dwarf import Die
from ptxsim.sources.inlining import Scopes
from ptxsim.sources.source_map import inline_chain

_PARAMETERS = 7  # NVIDIA's address class


def is_kernel_pointer(variable: Die) -> bool:
    """A parameter, and one that the kernel does not change."""
    is_fixed, type = isinstance(variable.get("location"), bytes), plain(variable.get("type"))
    return is_fixed and variable.get("address_class") == _PARAMETERS and type.tag == "pointer"


def member_names(pointer: Die) -> Collection[str]:
    return members_of(plain(plain(pointer.get("type")).get("type")), Constant(U64, 0))


def in_register(variable: Die, term: Term) -> Bound | None:
    """None if the register cannot hold a value of the variable's type."""
    type = plain(variable.get("type"))
    if (name := scalar_type(type)) is None:
        return None
    wanted = lane_type(name)
    if term.type.bits == wanted.bits:
        return typed(type, Scalar(replace(term, type=wanted), name, variable=variable))
    # A `char` or a `bool` has a register of another size.
    is_narrow = wanted.bits < 32 and not wanted.is_float
    return Scalar(Converted(wanted, term), name, variable=variable) if is_narrow else None


def locals_at(scopes: Scopes, position: Position, depth: int | None) -> dict[str, Die]:
    found, here = {}, inline_chain(position.source)[:depth][-1:]

    def is_to_come(die: Die) -> bool:
        """A scope starts at its brace, but a variable hides no other until its declaration."""
        is_later = (one.file == die.get("file") and one.line < die.get("line", 0) for one in here)
        return die.tag == "variable" and any(is_later)

    for scope in scopes.of_frame(position.number, depth):
        # An inlined copy leaves out the variables that it has not kept.
        for die in (*scope.get("origin", Die()).children, *scope.children):
            if die.tag in ("parameter", "variable") and die.get("name") and not is_to_come(die):
                found[die.get("name")] = die
    return found
