"""A place in memory, as the author of the source would write it."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from ptxsim.analysis.program import Variable
from ptxsim.engine.kernel import Kernel
from ptxsim.engine.memory import Allocation
from ptxsim.isa import TYPE_BITS


class Label(NamedTuple):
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


_known: WeakKeyDictionary[Kernel, dict[Variable, Label]] = WeakKeyDictionary()


def _declared(kernel: Kernel, variable: Variable) -> Label:
    from ptxsim.analysis.uses import Uses, element_type
    from traceformats.symbols import demangle

    symbol = demangle(variable.name) if variable.name.startswith("_Z") else None
    name = symbol.short.rpartition("::")[2] if symbol else ""
    type = element_type(variable, map(Uses, reversed(kernel.layout.frames)))
    return Label(name if name.isidentifier() else variable.name, type, not variable.is_array)


def label_of(kernel: Kernel, allocation: Allocation) -> Label:
    frames = (frame.variables for frame in kernel.layout.frames.values())
    groups = kernel.device.variables, kernel.layout.variables, *frames
    variable = next((one for group in groups for one, home in group.items() if home is allocation), None)
    # A launch file may have given a variable a name and a type.
    if variable is None or (allocation.name, allocation.type) != (variable.name, variable.type):
        return Label(allocation.name, allocation.type)
    known = _known.setdefault(kernel, {})
    if variable not in known:
        known[variable] = _declared(kernel, variable)
    return known[variable]
