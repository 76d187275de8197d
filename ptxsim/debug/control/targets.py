"""What a watchpoint can watch."""

import re
from typing import NamedTuple

from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.binding import address_in
from ptxsim.debug.expressions.syntax import parse
from ptxsim.debug.expressions.terms import Array, Bound, InMemory, element_size
from ptxsim.debug.inspection.scope import Scope
from ptxsim.debug.running.threads import ThreadId, WarpId, shown
from ptxsim.engine.kernel import Kernel
from ptxsim.engine.memory import Allocation
from ptxsim.engine.state import Space
from ptxsim.isa import TYPE_BITS
from ptxsim.program.model import Function, Register

_WORD = 4


class MemoryTarget(NamedTuple):
    # A replayed `malloc` makes a new allocation at the same address, so this does not hold the allocation.
    base: int
    kernel: Kernel | None  # the only one for which the address has this meaning
    space: Space
    start: int
    size: int
    type: str
    name: str
    is_scalar: bool
    owner: ThreadId | None
    origin: int = 0  # where in the allocation the thing with that name starts

    def is_in(self, allocation: Allocation, kernel: Kernel) -> bool:
        return allocation.generic_address == self.base and self.kernel in (None, kernel)

    def element_at(self, offset: int) -> str:
        size, offset = element_size(self.type), offset - self.origin
        if self.is_scalar:
            return self.name
        return (
            f"{self.name}[{offset // size}]"
            if self.type != "b8" and not offset % size
            else f"{self.name}+{offset}"
        )

    def __str__(self) -> str:
        size, owner = element_size(self.type), ""
        if self.owner:
            thread = f" thread {self.owner.number}" if self.space == Space.LOCAL else ""
            owner = f" of block {shown(self.owner.warp.block)}{thread}"
        if self.size == size:
            return self.element_at(self.start) + owner
        start = self.start - self.origin
        if self.type == "b8" or start % size:
            return f"{self.size} bytes at {self.name}+{start}{owner}"
        return f"{self.name}[{start // size}:{(start + self.size) // size}]{owner}"


class RegisterTarget(NamedTuple):
    function: Function
    register: Register
    owner: ThreadId | None

    def __str__(self) -> str:
        owner = f" of block {shown(self.owner.warp.block)} thread {self.owner.number}" if self.owner else ""
        return self.register.name + owner


Target = MemoryTarget | RegisterTarget


def overlap(first: Target, second: Target) -> bool:
    if isinstance(first, RegisterTarget) or isinstance(second, RegisterTarget):
        return first == second
    owners = {
        one.owner and (one.owner if one.space == Space.LOCAL else one.owner.warp.block)
        for one in (first, second)
    }
    are_apart = first.start >= second.start + second.size or second.start >= first.start + first.size
    return (first.base, first.kernel) == (second.base, second.kernel) and len(owners) == 1 and not are_apart


def target_of(
    scope: Scope, bound: Bound, text: str, size: int | None = None, *, as_address: bool = False
) -> Target:
    """A value that is neither a register nor in memory is an address. `text` is its expression."""
    memory = scope.memory
    owner = ThreadId(WarpId.of(memory.warp), memory.lane) if memory.warp else None
    type: str | None = bound.type
    if isinstance(bound, Array):
        address, own_size = scope.integer(bound.address), bound.size
    elif isinstance(bound.term, InMemory) and not as_address:
        address, own_size = scope.integer(bound.term.address), bound.term.type.bytes
    elif bound.register and not as_address:
        assert scope.names.activation is not None
        function = scope.names.activation.position.function
        homes = memory.kernel.layout.frames[function].registers
        register = next(register for register, home in homes.items() if home == bound.register.home)
        if TYPE_BITS[register.type] > 64:
            raise DebugError("a 128-bit register cannot be watched")
        return RegisterTarget(function, register, owner)
    else:
        address, type = scope.integer(address_in(bound)), bound.pointee
        own_size = element_size(type) if type else _WORD
    size = own_size if size is None else size
    if size < 1:
        raise DebugError("a watchpoint needs at least one byte")
    allocation, start = memory.locate(address, size)
    name, natural = memory.labels(allocation)
    fitting = (one for one in (type, natural, "b32") if one and 8 <= TYPE_BITS[one] <= 64)
    type = next((one for one in fitting if not (start | size) % element_size(one)), "b8")
    space = allocation.space
    target = MemoryTarget(
        allocation.generic_address,
        None if space in (Space.GLOBAL, Space.CONST) else memory.kernel,
        space,
        start,
        size,
        type,
        name,
        allocation.size == element_size(type) and not isinstance(bound, Array),
        owner if space in (Space.SHARED, Space.LOCAL) else None,
    )
    is_stored = isinstance(bound, Array) or (isinstance(bound.term, InMemory) and not as_address)
    names = {name.partition(".")[0] for name in parse(text).names()} if text else set()
    if not (is_stored and space == Space.LOCAL and size == own_size and names & scope.names.locals.keys()):
        return target
    # nvcc puts all of a function's variables in one, whose name says nothing.
    skipped = bound.first * bound.stride if isinstance(bound, Array) else 0
    name, origin = re.sub(r"\[[^[\]]*:[^[\]]*\]$", "", text.strip()), start - skipped
    return target._replace(name=name, is_scalar=not isinstance(bound, Array), origin=origin)
