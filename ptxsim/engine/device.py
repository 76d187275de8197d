"""A loaded module: its global and constant memory, which last from one launch to the next."""

from functools import cached_property

import numpy as np

from ptxsim.engine.heap import Heap
from ptxsim.engine.memory import Allocation, GlobalSpace, HostWrite, NearSpace, zeroed
from ptxsim.engine.state import Space
from ptxsim.program.model import Function, Program, Relocation, Variable

FIRST_FUNCTION_ADDRESS = 0x1000_0000


class Device:
    """Runs one launch at a time. Apply `initializers()` before the first."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.globals = GlobalSpace()
        self.heap = Heap(self.globals)
        self.constants = NearSpace(Space.CONST)
        self.variables: dict[Variable, Allocation] = {}
        for variable in program.variables.values():
            if variable.space in ("global", "const"):
                self._allocate(variable)

    def _allocate(self, variable: Variable) -> Allocation:
        if variable.space == "global":
            allocation = self.globals.add(variable.name, zeroed(variable.size), variable.type)
        else:
            allocation = self.constants.add(variable.name, variable.size, variable.type, align=variable.align)
        self.variables[variable] = allocation
        return allocation

    def allocation_of(self, variable: Variable) -> Allocation:
        """One that is declared inside a function comes to life when a kernel first needs it."""
        if variable not in self.variables:
            self._allocate(variable)
            self._initializer(variable).apply()
        return self.variables[variable]

    @cached_property
    def function_numbers(self) -> dict[Function, int]:
        functions = dict.fromkeys(self.program.functions.values())
        return {function: number for number, function in enumerate(functions)}

    def function_address(self, function: Function) -> int:
        return FIRST_FUNCTION_ADDRESS + self.function_numbers[function]

    def initializers(self) -> list[HostWrite]:
        return [self._initializer(v) for v in list(self.variables) if v.initial or v.relocations]

    def _initializer(self, variable: Variable) -> HostWrite:
        content = np.zeros(variable.size, np.uint8)
        content[: len(variable.initial)] = np.frombuffer(variable.initial, np.uint8)
        for relocation in variable.relocations:
            value = (self._address(relocation) >> relocation.shift) % (1 << 8 * relocation.size)
            content[relocation.offset :][: relocation.size] = list(value.to_bytes(relocation.size, "little"))
        return HostWrite(self.variables[variable], 0, content, f"the initialiser of `{variable.name}`")

    def _address(self, relocation: Relocation) -> int:
        if isinstance(relocation.target, Function):
            return self.function_address(relocation.target)
        allocation = self.allocation_of(relocation.target)
        return (allocation.generic_address if relocation.generic else allocation.address) + relocation.addend
