"""Putting arguments into a kernel's parameters."""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ptxsim.engine.kernel import Kernel
from ptxsim.engine.memory import Allocation, Bytes, HostWrite, aligned, zeroed
from ptxsim.launch.arguments.arrays import Array
from ptxsim.launch.arguments.elements import Number, encode, is_float, typed_view
from ptxsim.program.model import Function, Variable
from ptxsim.refusals import placed
from ptxsim.report import LaunchError

if TYPE_CHECKING:
    from ptxsim.program.usage import Field, Usage


class What(StrEnum):
    NUMBER = "the number"
    POINTER = "a buffer's address"
    STRUCT = "the struct"
    TENSOR_MAP = "a tensor map"


class Packed(NamedTuple):
    """An argument whose bytes do not depend on the parameter."""

    content: bytes
    align: int
    what: What
    number: Number | None = None  # what a NumPy scalar stands for, where the parameter has another type


Argument = Number | Packed
Lend = Callable[[str, Bytes], Allocation]


def pointer(address: int) -> Packed:
    return Packed(address.to_bytes(8, "little"), 8, What.POINTER)


def struct_of(fields: Iterable[Argument], align: int = 1) -> Packed:
    """Lays the fields out as C does."""
    content = bytearray()
    for field in fields:
        if not isinstance(field, Packed):
            raise LaunchError(f"a struct's fields must state their types, and {field} does not")
        content += bytes(-len(content) % field.align) + field.content
        align = max(align, field.align)
    return Packed(bytes(content) + bytes(-len(content) % align), align, What.STRUCT)


def stored(fields: Sequence[Argument]) -> tuple[Array, str]:
    """A struct as a buffer's array, and the type of its elements."""
    content = struct_of(fields).content
    type = "u64" if all(isinstance(one, Packed) and one.what is What.POINTER for one in fields) else "b8"
    data = zeroed(len(content))
    data[:] = np.frombuffer(content, np.uint8)
    return typed_view(data, type), type


class Signature:
    def __init__(self, function: Function) -> None:
        self._function = function
        self.parameters = [one for one in function.body.parameters if isinstance(one, Variable)]
        self._used_as: dict[Variable, Field | None] = {}

    @cached_property
    def _usage(self) -> "Usage":
        from ptxsim.program.usage import Usage

        return Usage(self._function)

    def writes(self, kernel: Kernel, arguments: Sequence[Argument], lend: Lend) -> list[HostWrite]:
        """`lend` gives a place in global memory to a tensor map that the kernel takes by pointer."""
        if len(arguments) != (count := len(self.parameters)):
            types = ", ".join(map(_declared, self.parameters))
            raise LaunchError(
                f"the kernel takes {count} argument{'s' * (count != 1)}{f' ({types})' * bool(count)}, "
                f"and the launch gives {len(arguments)}"
            )
        writes = []
        for position, allocation in enumerate(kernel.layout.parameters.allocations):
            argument = arguments[position]
            if isinstance(argument, Packed) and argument.what is What.TENSOR_MAP and allocation.size == 8:
                home = lend(f"the tensor map in args[{position}]", np.array(bytearray(argument.content)))
                argument = pointer(home.address)
            try:
                content = np.frombuffer(self.content(self.parameters[position], argument), np.uint8)
            except LaunchError as error:
                raise placed(f"args[{position}]", error) from None
            writes.append(HostWrite(allocation, 0, content, "the launch's arguments"))
        return writes

    def content(self, parameter: Variable, argument: Argument) -> bytes:
        if not isinstance(argument, Packed):
            # Compilers declare a C `int` as `.u32`.
            return encode(argument, self._number_type(parameter, argument), either_sign=True)
        size = len(argument.content)
        # Only its own type tells an f16 from a bf16 where the kernel just copies it.
        keeps_bits = isinstance(argument.number, float) and (size, "b") == (parameter.size, parameter.type[0])
        if argument.number is not None and not keeps_bits:
            return self.content(parameter, argument.number)
        lacks_padding = parameter.is_array and aligned(size, parameter.align) == parameter.size
        if argument.what is What.STRUCT and lacks_padding:
            return argument.content.ljust(parameter.size, b"\0")
        if size != parameter.size:
            raise LaunchError(
                f"{argument.what} has {size} bytes, "
                f"and the parameter ({_declared(parameter)}) has {parameter.size}"
            )
        if argument.what is What.POINTER and parameter.type == "f64":
            raise LaunchError("the parameter (.f64) takes a number, and not a buffer")
        return argument.content

    def means(self, parameter: Variable, number: Number, content: bytes) -> bool:
        try:
            return self.content(parameter, number) == content
        except LaunchError:
            return False

    def _number_type(self, parameter: Variable, number: Number) -> str:
        if parameter.type[0] != "b" and not parameter.is_array:
            return parameter.type
        if parameter not in self._used_as:
            whole = (field for field in self._usage.fields(parameter) if field.size == parameter.size)
            self._used_as[parameter] = next(whole, None)
        field = self._used_as[parameter]
        if field is None:
            raise LaunchError(f"the parameter ({_declared(parameter)}) takes a struct, and not a number")
        if is_float(field.type):
            return field.type
        is_unknown = field.type[0] == "b" and parameter.size in (4, 8)
        return f"{'f' if is_unknown and isinstance(number, float) else 'b'}{8 * parameter.size}"


def _declared(parameter: Variable) -> str:
    return f"{parameter.size}-byte struct" if parameter.is_array else f".{parameter.type}"
