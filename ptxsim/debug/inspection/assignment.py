"""Changing a register or memory for the user. What the user sets counts as initialised."""

from collections.abc import Sequence

import numpy as np

from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.memory import Memory
from ptxsim.debug.expressions.terms import Bound, InMemory, InRegister, Scalar
from ptxsim.debug.inspection.scope import Scope
from ptxsim.engine.running.observer import Observer
from ptxsim.engine.state.memory import HostWrite


def write_memory(memory: Memory, address: int, content: bytes, checks: Sequence[Observer]) -> None:
    allocation, offset = memory.locate(address, len(content))
    write = HostWrite(allocation, offset, np.frombuffer(content, np.uint8), "the user")
    if allocation.data is None:
        memory.need_warp().poke(allocation, offset, content, memory.lane)
    elif not allocation.data.flags.writeable:
        raise DebugError(f"`{allocation.name}` is read-only")
    else:
        write.apply()
    for observer in checks:
        observer.host_wrote(write, memory.warp, memory.lane)


def assign(scope: Scope, target: Bound | None, value: str, checks: Sequence[Observer]) -> None:
    if isinstance(target, Scalar) and target.register not in (None, target.term):
        raise DebugError("this is only part of a register, and nvcc often reads a widened copy of it instead")
    if not isinstance(target, Scalar) or not isinstance(target.term, InRegister | InMemory):
        raise DebugError("only a register, a scalar variable or an element can be set")
    content, memory = scope.encoded(value, target.type, max(target.term.type.bytes, 1)), scope.memory
    for term in scope.names.copies(target.variable) if target.variable else [target.term]:
        if isinstance(term, InMemory):
            write_memory(memory, scope.integer(term.address), content, checks)
        elif isinstance(term, InRegister):
            memory.need_warp().set(term.home, memory.lane, int.from_bytes(content, "little"))
            memory.need_warp().set(term.home.companion, memory.lane, 0)  # its flag for uninitialised
