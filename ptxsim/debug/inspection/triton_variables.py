"""The arguments and variables of a Triton kernel."""

from collections.abc import Iterator
from functools import cache, cached_property, partial
from math import prod

from ptxsim.debug.expressions.memory import argument_at
from ptxsim.debug.expressions.records import tensor_map_at
from ptxsim.debug.expressions.terms import (
    Array,
    Binary,
    Bound,
    Constant,
    Converted,
    Element,
    InMemory,
    Scalar,
    Term,
    element_size,
    parts_of,
    stored_at,
)
from ptxsim.debug.inspection.triton_terms import Terms, Uncertain, as_scalar, type_of
from ptxsim.engine.linking.kernel import Kernel
from ptxsim.engine.native.lanes import PRED, U8, U64
from ptxsim.engine.state import tensormap
from ptxsim.engine.state.memory import Allocation
from ptxsim.isa import TYPE_BITS
from ptxsim.program.model import Address, Register, Variable
from ptxsim.program.pointers import UNKNOWN, possible_origins
from ptxsim.sources.source_map import lines_of
from ptxsim.sources.triton.assignments import Assignments
from ptxsim.sources.triton.ir import IrFunction, Operation, Tensor, find_ir, parse_ir


def _read_only(value: Scalar) -> Scalar:
    """The kernel has its own copy of what it has loaded, so to set or watch that memory would mislead."""
    term = value.term
    return value._replace(term=Converted(term.type, term)) if isinstance(term, InMemory) else value


class TritonVariables:
    def __init__(self, kernel: Kernel, functions: dict[str, IrFunction], assignments: Assignments) -> None:
        self._kernel, self.at = kernel, cache(assignments.at)
        # The launcher's own parameters follow the kernel's.
        parameters = zip(
            functions[kernel.function.name].arguments, kernel.layout.argument_offsets, strict=False
        )
        self._arguments = {
            one: found for one, parameter in parameters if (found := self._argument(one, parameter))
        }
        terms = {one: found.term for one, found in self._arguments.items() if isinstance(found, Scalar)}
        has_clusters = "%clusterid" in kernel.module.sources.text
        self._terms = Terms(functions, terms, self._is_unchanged, has_clusters=has_clusters)

    @classmethod
    def of(cls, kernel: Kernel) -> "TritonVariables | None":
        """None for another compiler's kernel, and for one whose IR or Python is gone."""
        sources, function = kernel.module.sources, kernel.function
        places = (lines[0] for one in function.body.instructions if (lines := lines_of(one.source)))
        file, line = next(places, (None, 0))
        if file not in sources.files or sources.files[file].suffix != ".py":
            return None
        functions = parse_ir(find_ir(function.name, sources.text, sources.ptx_file) or "")
        try:
            assignments = Assignments("\n".join(sources.text_of(file)), line, functions[function.name])
        except (KeyError, SyntaxError, ValueError):
            return None
        return cls(kernel, functions, assignments)

    def _argument(self, argument: Operation, parameter: Variable) -> Bound | None:
        address = Constant(U64, self._kernel.layout.variables[parameter].generic_address)
        if not argument.types or not (type := argument.types[0]).element:
            return tensor_map_at(address) if parameter.size == tensormap.SIZE else None
        stored = stored_at(address, "u64" if type.is_pointer else type.element).term
        if stored.type.bytes != parameter.size:
            return None
        is_flag = type.element == "pred" and not type.is_pointer
        return as_scalar(Binary(PRED, "!=", stored, Constant(U8, 0)) if is_flag else stored, type)

    @property
    def pointers(self) -> list[Scalar]:
        return [one for one in self._arguments.values() if isinstance(one, Scalar) and one.pointee]

    # Memory that the kernel leaves alone

    @cached_property
    def _written(self) -> set[Variable]:
        """The parameters that a store's address may come from."""
        written: set[Variable] = set()
        for function in self._kernel.layout.frames:
            origins = possible_origins(function)
            for one in function.body.instructions:
                match [one.operands[at] for at in one.opcode.effects.stores] or one.operands[:1]:
                    case [Address(extra=[_, *_]), *_] if "prefetch" not in one.opcode.name:
                        written.add(UNKNOWN)  # through a tensor map
                    case stored if one.opcode.effects.stores:
                        bases = (address.base for address in stored if isinstance(address, Address))
                        # Triton's addresses of shared memory have 32 bits.
                        for base in bases:
                            if isinstance(base, Register) and TYPE_BITS[base.type] == 64:
                                written |= origins.get(base) or {UNKNOWN}
        return written

    def _buffers(self, pointers: Iterator[Term]) -> set[Allocation]:
        space = self._kernel.module.device.globals
        return {found for one in pointers if (found := space.at(argument_at(self._kernel, one) or 0))}

    def _is_unchanged(self, address: Term) -> bool:
        homes = (home for one, home in self._kernel.layout.variables.items() if one in self._written)
        written = self._buffers(InMemory(U64, Constant(U64, home.generic_address)) for home in homes)
        return UNKNOWN not in self._written and written.isdisjoint(self._buffers(parts_of(address)))

    # Values

    def _part(self, operation: Operation, type: Tensor, axis: int, offset: Term) -> Bound:
        """What is left of a tensor after `axis` indices, at an offset in bytes as if it were stored."""
        element = "u64" if type.is_pointer else "u8" if type.element == "pred" else type.element
        strides = [element_size(element) * prod(type.shape[at + 1 :]) for at in range(len(type.shape))]
        if axis < len(type.shape):
            inner = Element(strides[axis], partial(self._part, operation, type, axis + 1), is_computed=True)
            return Array(offset, element, prod(type.shape[axis:]), element=inner)
        index = (
            Binary(U64, "%", Binary(U64, "/", offset, Constant(U64, stride)), Constant(U64, size))
            for stride, size in zip(strides, type.shape, strict=True)
        )
        return _read_only(as_scalar(self._terms.element(operation, (*index,)), type))

    def value(self, operation: Operation | None) -> Bound | None:
        """None unless it is certain."""
        if operation is None:
            return None
        if operation.name == "argument":
            found = self._arguments.get(operation)
            return _read_only(found) if isinstance(found, Scalar) else found
        try:
            type, start = type_of(operation), Constant(U64, 0)
            self._part(operation, type, len(type.shape), start)
            return self._part(operation, type, 0, start)
        except Uncertain:
            return None
