"""Changing a register or memory for the user."""

from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.terms import Bound, InMemory, InRegister, Scalar
from ptxsim.debug.scope import Scope


def assign(scope: Scope, target: Bound | None, value: str) -> None:
    if not isinstance(target, Scalar) or not isinstance(target.term, InRegister | InMemory):
        raise DebugError("only a register, a scalar variable or an element can be set")
    content, memory = scope.encoded(value, target.type, max(target.term.type.bytes, 1)), scope.memory
    if isinstance(target.term, InMemory):
        memory.write(scope.integer(target.term.address), content)
    else:
        memory.need_warp().set(target.term.home, memory.lane, int.from_bytes(content, "little"))
        memory.need_warp().set(target.term.home.companion, memory.lane, 0)  # it is defined now
