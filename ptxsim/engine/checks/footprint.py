"""Which buffers and variables a kernel may write, and in how small pieces.

The rest needs no stamps. A wrong answer can hide a race, and cannot invent one.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from ptxsim.engine.kernel import Kernel
from ptxsim.engine.memory import Allocation
from ptxsim.engine.state import Space
from ptxsim.graphs import postorder
from ptxsim.isa import TYPE_BITS
from ptxsim.program.model import (
    Address,
    Function,
    Instruction,
    Offset,
    Operand,
    Register,
    Variable,
    Vector,
)

Origins = frozenset[Variable]
_NONE: Origins = frozenset()
_ANYWHERE = Variable("a pointer from memory, a call or a caller", "generic", "b64", 8, 8, 0)
_WRITERS = ("st", "atom", "red", "wmma.store", "stmatrix", "cp.", "mbarrier", "tensormap", "multimem")


@dataclass(frozen=True)
class Write:
    space: str
    origins: Origins  # the variables, and kernel parameters, that its address is made from
    granule: int


def _sources(operand: Operand) -> Iterator[Register | Variable]:
    base = operand.base if isinstance(operand, Offset | Address) else operand
    if isinstance(base, Register | Variable):
        yield base
    elif isinstance(base, Vector):
        for item in base.items:
            yield from _sources(item)


def _origins(function: Function) -> dict[Register | Variable, Origins]:
    """Ignores the order of instructions."""
    body = function.body
    kernel_parameters = set(body.parameters) if function.is_kernel else set()
    users: defaultdict[Register | Variable, list[Register]] = defaultdict(list)
    users[_ANYWHERE] += (parameter for parameter in body.parameters if isinstance(parameter, Register))
    for instruction in body.instructions:
        name, operands = instruction.opcode.name, instruction.operands
        # A scaled value is an index.
        terms = () if name in ("mul", "shl") else operands[3:] if name == "mad" else operands[1:]
        sources = [source for operand in terms for source in _sources(operand)]
        writes = [register for register in instruction.writes if register.type != "pred"]
        if name == "call" or any(isinstance(operand, Address) for operand in operands):
            sources = [source for source in sources if source in kernel_parameters and name != "call"]
            users[_ANYWHERE] += (one for one in writes if TYPE_BITS[one.type] >= 64 and not sources)
        for source in sources:
            users[source] += writes
    origins: dict[Register | Variable, Origins] = {}
    for variable in [source for source in users if isinstance(source, Variable)]:
        holders: list[Register | Variable] = postorder(variable, users.__getitem__, set())
        for holder in holders:
            origins[holder] = origins.get(holder, _NONE) | {variable}
    return origins


def _granule(instruction: Instruction) -> int:
    code = instruction.opcode
    if code.name not in ("st", "atom", "red", "wmma.store"):
        return 4
    count = next((int(modifier[1]) for modifier in code.modifiers if modifier in ("v2", "v4", "v8")), 1)
    return min(TYPE_BITS[code.types[0]] // 8 * count, 4)


def _writes_of(functions: Iterable[Function]) -> set[Write]:
    writes = set()
    for function in functions:
        origins = _origins(function)
        for instruction in function.body.instructions:
            target = next((operand for operand in instruction.operands if isinstance(operand, Address)), None)
            if target is None or not instruction.opcode.name.startswith(_WRITERS):
                continue
            made_from = _NONE
            if target.base and not target.extra:  # a tensor copy's target is in its map
                made_from = (
                    frozenset([target.base])
                    if isinstance(target.base, Variable)
                    else origins.get(target.base, _NONE)
                )
            made_from = _NONE if _ANYWHERE in made_from else made_from
            space = next(iter(instruction.opcode.spaces), "generic")
            writes.add(Write(space, made_from, _granule(instruction)))
    return {write for write in writes if write.space not in ("local", "param")}


_known_writes: WeakKeyDictionary[Kernel, set[Write]] = WeakKeyDictionary()


class Footprint:
    """For one launch, since it depends on where the kernel's arguments point."""

    def __init__(self, kernel: Kernel) -> None:
        if kernel not in _known_writes:
            _known_writes[kernel] = _writes_of(kernel.layout.frames)
        self._kernel = kernel
        self._granules: dict[Allocation | Space, int] = {}
        for write in _known_writes[kernel]:
            targets: list[Allocation | Space] = [
                a for origin in write.origins for a in self._reached_from(origin)
            ]
            if not targets and not any(origin.space == "local" for origin in write.origins):
                targets = [
                    space
                    for space in (Space.GLOBAL, Space.SHARED)
                    if write.space in (space.name.lower(), "generic")
                ]
            for target in targets:
                self._granules[target] = min(self._granules.get(target, 4), write.granule)

    def _reached_from(self, origin: Variable) -> list[Allocation]:
        layout, device = self._kernel.layout, self._kernel.device
        allocation = layout.variables.get(origin) or device.variables.get(origin)
        if allocation is None or allocation.data is None or allocation.space != Space.PARAM:
            return [allocation] if allocation else []
        pointers = allocation.data[: allocation.size // 8 * 8].view(np.uint64).tolist()
        return [buffer for buffer in map(device.globals.nearest, pointers) if buffer]

    def granule(self, allocation: Allocation) -> int | None:
        """In bytes, or None if the kernel never writes there."""
        sizes = [self._granules[key] for key in (allocation, allocation.space) if key in self._granules]
        return min(sizes, default=None)
