"""A place in memory, as the author of the source would write it."""

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ptxsim.engine.linking.kernel import Kernel
from ptxsim.engine.state.memory import Allocation
from ptxsim.isa import TYPE_BITS
from ptxsim.program.inference import InferredTypes
from ptxsim.program.model import Variable


class MemoryLabel(NamedTuple):
    name: str
    type: str
    is_scalar: bool = False

    def element(self, offset: int) -> str:
        """`y[5]`, or `tile+20` where the offset is not an element's."""
        size = TYPE_BITS.get(self.type, 8) // 8
        if self.is_scalar and not offset:
            return self.name
        if self.type != "b8" and offset % size == 0:
            return f"{self.name}[{offset // size}]"
        return f"{self.name}{offset:+}"


def allocations_of(kernel: Kernel) -> dict[Variable, Allocation]:
    """Every variable that a kernel can reach, but for those on the stack."""
    frames = (frame.variables for frame in kernel.layout.frames.values())
    groups = kernel.module.variables, kernel.layout.variables, *frames
    return {variable: home for group in groups for variable, home in group.items()}


def source_names(variables: Iterable[Variable]) -> dict[str, str]:
    """`tile` for `_ZZ6matmulE4tile`. A variable with no identifier of its own is left out."""
    from traceformats.symbols import demangle_all

    symbols = demangle_all([variable.name for variable in variables if variable.name.startswith("_Z")])
    names = {name: symbol.short.rpartition("::")[2].partition("<")[0] for name, symbol in symbols.items()}
    return {name: own for name, own in names.items() if own.isidentifier()}


_known: WeakKeyDictionary[Kernel, dict[Variable, MemoryLabel]] = WeakKeyDictionary()


def _declared(kernel: Kernel, variable: Variable) -> MemoryLabel:
    type = InferredTypes(kernel.layout.frames).element_type(variable)
    return MemoryLabel(
        source_names([variable]).get(variable.name, variable.name), type, not variable.is_array
    )


def label_of(kernel: Kernel, allocation: Allocation) -> MemoryLabel:
    variable = next((one for one, home in allocations_of(kernel).items() if home is allocation), None)
    # A launch file may have given a variable a name and a type.
    if variable is None or (allocation.name, allocation.type) != (variable.name, variable.type):
        return MemoryLabel(allocation.name, allocation.type)
    known = _known.setdefault(kernel, {})
    if variable not in known:
        known[variable] = _declared(kernel, variable)
    return known[variable]
