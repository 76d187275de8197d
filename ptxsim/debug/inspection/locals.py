"""The C++ variables of a `-G` build: which are in scope, and what each stands for."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ptxsim.debug.expressions.terms import Bound, Constant, Converted, Scalar, Term, displaced
from ptxsim.debug.inspection.cpp_types import in_memory, members_of, plain, scalar_type, typed
from ptxsim.debug.inspection.locations import Location, location_of
from ptxsim.debug.listing import Position, inline_chain
from ptxsim.engine.codegen.context import lane_type
from ptxsim.engine.native.lanes import U64
from ptxsim.sources.dwarf import Die
from ptxsim.sources.inlining import Scopes

_PARAMETERS = 7  # NVIDIA's address class


class Local(NamedTuple):
    """A variable at one instruction."""

    die: Die
    locate: Callable[[], Location]  # which may follow it through the whole function

    @property
    def type(self) -> Die:
        return plain(self.die.get("type"))

    @property
    def is_kernel_pointer(self) -> bool:
        """A parameter, and one that the kernel does not change."""
        is_fixed = isinstance(self.die.get("location"), bytes)
        return is_fixed and self.die.get("address_class") == _PARAMETERS and self.type.tag == "pointer"

    @property
    def member_names(self) -> Collection[str]:
        """Of what it points at."""
        return members_of(plain(self.type.get("type")), Constant(U64, 0))

    def bind(
        self, location: Location, register: Callable[[str], Scalar | None], start: Term | None
    ) -> Bound | None:
        """`start` is the address of the PTX's variable that the location names."""
        home, offset = location
        if offset is not None and start:
            return in_memory(self.type, displaced(start, offset))
        name, held = scalar_type(self.type), register(home)
        if held is None or name is None:
            return None
        term, wanted = held.term, lane_type(name)
        if term.type.bits == wanted.bits:
            return typed(self.type, Scalar(replace(term, type=wanted), name))
        # A `char` or a `bool` has a register of another size.
        return Scalar(Converted(wanted, term), name) if wanted.bits < 32 and not wanted.is_float else None


def locals_at(scopes: Scopes, position: Position, depth: int | None) -> dict[str, Local]:
    found, here = {}, inline_chain(position.source)[:depth][-1:]

    def is_to_come(die: Die) -> bool:
        """A scope starts at its brace, but a variable hides no other until its declaration."""
        is_later = (one.file == die.get("file") and one.line < die.get("line", 0) for one in here)
        return die.tag == "variable" and any(is_later)

    for scope in scopes.of_frame(position.number, depth):
        # An inlined copy leaves out the variables that it has not kept.
        for die in (*scope.get("origin", Die()).children, *scope.children):
            if die.tag in ("parameter", "variable") and die.get("name") and not is_to_come(die):
                found[die.get("name")] = Local(die, partial(location_of, scopes, die, scope, position.number))
    return found
