"""The buffers, variables and registers of one kernel, and their names and types."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice

from ptxsim.debug.expressions.memory import argument_at
from ptxsim.debug.expressions.records import MBARRIER
from ptxsim.debug.expressions.terms import (
    Array,
    Constant,
    Scalar,
    element_size,
    stored_at,
)
from ptxsim.debug.inspection.cpp_types import in_memory, plain
from ptxsim.debug.inspection.decoding import RecordUses
from ptxsim.debug.inspection.triton_variables import TritonVariables
from ptxsim.debug.pc_map import PcMap
from ptxsim.engine.linking.labels import allocations_of, source_names
from ptxsim.engine.native.lanes import U64
from ptxsim.engine.state.memory import Allocation
from ptxsim.engine.state.records import Space
from ptxsim.isa import TYPE_BITS
from ptxsim.isa.types import BITS
from ptxsim.program.inference import InferredTypes
from ptxsim.program.model import Function, Register, Variable
from ptxsim.sources.inlining import Scopes

_MOST_PARTS = 1024  # of one parameter


def _by_number(register: Register) -> tuple[str, int, str]:
    stem = register.name.rstrip("0123456789")
    return stem, len(register.name), register.name


class Symbols:
    """The buffers and variables that one kernel can reach."""

    def __init__(
        self, pc_map: PcMap, buffers: Mapping[str, Allocation], scopes: Mapping[Function, Scopes | None]
    ) -> None:
        self.pc_map, self.buffers, self.scopes = pc_map, buffers, scopes
        self.allocations = allocations_of(pc_map.kernel)
        self.statics = next((one.dwarf.statics for one in scopes.values() if one), {})
        self.variable_in = {home: variable for variable, home in reversed(self.allocations.items())}
        self.records = RecordUses(pc_map.kernel)
        self._registers: dict[Function, dict[str, list[Register]]] = {}

    @property
    def named_allocations(self) -> set[Allocation]:
        return {*self.buffers.values(), *self.allocations.values()}

    @cached_property
    def short_names(self) -> dict[str, str]:
        """The source's names for variables, where they mean no other."""
        names, prefix = source_names(self.allocations), f"{self.pc_map.kernel.function.name}_"
        for parameter in self.pc_map.kernel.function.body.parameters:
            if parameter.name.startswith(f"{prefix}param_"):
                names[parameter.name] = parameter.name.removeprefix(prefix)
        taken = Counter([*names.values(), *self.buffers, *(variable.name for variable in self.allocations)])
        return {name: own for name, own in names.items() if taken[own] == 1}

    def name_of(self, variable: Variable) -> str:
        return self.short_names.get(variable.name, variable.name)

    def registers(self, function: Function) -> dict[str, list[Register]]:
        if function not in self._registers:
            self._registers[function] = {}
            for register in sorted(function.body.registers, key=_by_number):
                self._registers[function].setdefault(register.name, []).append(register)
        return self._registers[function]

    def register(self, function: Function, name: str, number: int) -> Register:
        """The one that a name means at an instruction."""
        found = self.registers(function)[name]
        return found[0] if len(found) == 1 else self.pc_map.uses(function).nearest(found, number)

    @cached_property
    def triton(self) -> TritonVariables | None:
        return TritonVariables.of(self.pc_map.kernel)

    @cached_property
    def types(self) -> InferredTypes:
        return InferredTypes(self.pc_map.pcs)

    def type_of(self, variable: Variable) -> str:
        if variable in self.pc_map.kernel.function.body.parameters and not variable.is_array:
            return self.types.fields(variable)[0].type
        type = self.types.element_type(variable)
        if (
            type == "b8"
            and variable.size
            and variable.size % 8 == 0
            and self.records.holds(variable, MBARRIER)
        ):
            return "b64"
        return type if 8 <= TYPE_BITS.get(type, 128) <= 64 else "b64" if type == "b128" else "b8"

    # The kernel's pointer arguments

    def _described_pointers(self) -> Iterator[Scalar]:
        function = self.pc_map.kernel.function
        scopes = self.scopes.get(function)
        children = scopes.dwarf.functions[function.name].children if scopes else ()
        dies = [die for die in children if die.tag == "parameter"]
        parameters = self.pc_map.kernel.layout.argument_offsets
        for die, parameter in zip(dies, parameters, strict=True) if len(dies) == len(parameters) else ():
            start = Constant(U64, self.allocations[parameter].generic_address)
            parts = [in_memory(plain(die.get("type")), start)]
            for part in islice(parts, _MOST_PARTS):
                if isinstance(part, Array) and part.members:
                    parts += part.members(part.address).values()
                elif isinstance(part, Scalar) and part.pointee:
                    yield part

    def _inferred_pointers(self) -> Iterator[Scalar]:
        for parameter in self.pc_map.kernel.layout.argument_offsets:
            start = self.allocations[parameter].generic_address
            for field in self.types.fields(parameter):
                if field.element and 8 <= TYPE_BITS.get(field.element, 0) <= 64:
                    yield stored_at(Constant(U64, start + field.offset), "u64")._replace(
                        pointee=field.element
                    )

    @cached_property
    def _pointers(self) -> list[Scalar]:
        """Members of structs too. The most trusted come first."""
        return [
            *(self.triton.pointers if self.triton else self._described_pointers()),
            *self._inferred_pointers(),
        ]

    def argument_into(self, buffer: Allocation) -> Scalar | None:
        """A whole program's buffers are bytes, and take their type from an argument that points into them."""
        if buffer.type != "b8" or buffer.space != Space.GLOBAL or buffer in self.variable_in:
            return None
        for pointer in self._pointers:
            offset = (argument_at(self.pc_map.kernel, pointer.term) or 0) - buffer.generic_address
            stride = pointer.element.size if pointer.element else element_size(pointer.pointee or "b8")
            if 0 <= offset < buffer.size and stride and offset % stride == 0:
                return pointer
        return None

    def labels(self, allocation: Allocation) -> tuple[str, str]:
        variable = self.variable_in.get(allocation)
        if pointer := self.argument_into(allocation):
            return allocation.name, pointer.pointee or allocation.type
        if variable is None or (allocation.type not in BITS and allocation in self.buffers.values()):
            return allocation.name, allocation.type
        return self.name_of(variable), self.type_of(variable)
