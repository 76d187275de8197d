"""Putting arguments into a kernel's parameters."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from ptxsim.engine.state.memory import Allocation, Bytes, aligned, zeroed
from ptxsim.launch.arguments.arrays import Array
from ptxsim.launch.arguments.elements import Number, dtype_of, encode, is_float, typed_view
from ptxsim.launch.arguments.pointees import expected_instead
from ptxsim.program.callgraph import called_from
from ptxsim.program.inference import InferredTypes, ParameterField
from ptxsim.program.model import Function, Variable
from ptxsim.refusals import at
from ptxsim.report import LaunchError


class ArgumentKind(StrEnum):
    """Its value is what a message calls it."""

    NUMBER = "the number"
    POINTER = "a buffer's address"
    STRUCT = "the struct"
    TENSOR_MAP = "a tensor map"


@dataclass(slots=True)
class Packed:
    """An argument whose bytes do not depend on the parameter."""

    content: bytes
    align: int
    form: ArgumentKind
    number: Number | None = None  # what a NumPy scalar stands for, where the parameter has another type
    pointees: tuple[tuple[int, str], ...] = ()  # the offset of each pointer in it, and its buffer's type


Argument = Number | Packed
Lend = Callable[[str, Bytes, str], Allocation]  # puts bytes in global memory, under a name and a type


def pointer(address: int, pointee: str = "b8") -> Packed:
    return Packed(address.to_bytes(8, "little"), 8, ArgumentKind.POINTER, pointees=((0, pointee),))


def struct_of(fields: Iterable[Argument], align: int = 1) -> Packed:
    """Lays the fields out as C does."""
    content, pointees = bytearray(), []
    for field in fields:
        if not isinstance(field, Packed):
            raise LaunchError(f"a struct's fields must state their types, and {field} does not")
        content += bytes(-len(content) % field.align)
        pointees += [(len(content) + offset, type) for offset, type in field.pointees]
        content += field.content
        align = max(align, field.align)
    return Packed(
        bytes(content) + bytes(-len(content) % align), align, ArgumentKind.STRUCT, pointees=(*pointees,)
    )


def struct_buffer(fields: Sequence[Argument]) -> tuple[Array, str]:
    """A struct as a buffer's array, and the type of its elements."""
    content = struct_of(fields).content
    type = (
        "u64" if all(isinstance(one, Packed) and one.form is ArgumentKind.POINTER for one in fields) else "b8"
    )
    data = zeroed(len(content))
    data[:] = np.frombuffer(content, np.uint8)
    return typed_view(data, type), type


class Signature:
    def __init__(self, function: Function) -> None:
        self._function = function
        self.parameters = [one for one in function.body.parameters if isinstance(one, Variable)]
        self._fitting: set[tuple[int, int, str]] = set()  # the pointees that have been checked

    @cached_property
    def _fields(self) -> dict[Variable, list[ParameterField]]:
        types = InferredTypes(called_from(self._function))
        return {parameter: types.fields(parameter) for parameter in self.parameters}

    def contents(self, arguments: Sequence[Argument], lend: Lend) -> tuple[bytes, ...]:
        """`lend` gives a place in global memory to a tensor map that the kernel takes by pointer."""
        if len(arguments) != (count := len(self.parameters)):
            types = ", ".join(map(_declared, self.parameters))
            raise LaunchError(
                f"the kernel takes {count} argument{'s' * (count != 1)}{f' ({types})' * bool(count)}, "
                f"and the launch gives {len(arguments)}"
            )
        contents = []
        for position, (parameter, argument) in enumerate(zip(self.parameters, arguments, strict=True)):
            if (
                isinstance(argument, Packed)
                and argument.form is ArgumentKind.TENSOR_MAP
                and parameter.size == 8
            ):
                data = np.array(bytearray(argument.content))
                home = lend(f"the tensor map in args[{position}]", data, "b8")
                argument = pointer(home.address)
            with at("args", position):
                contents.append(self.content(parameter, argument))
                for offset, type in argument.pointees if isinstance(argument, Packed) else ():
                    self._check_pointee(position, offset, type)
        return tuple(contents)

    def _check_pointee(self, position: int, offset: int, given: str) -> None:
        if (position, offset, given) in self._fitting:
            return
        fields = self._fields[self.parameters[position]]
        field = next((field for field in fields if field.offset == offset and field.is_used), None)
        if field and (expected := expected_instead(given, field, self._function, position)):
            wanted = "4-byte elements" if expected == "b32" else f"{expected} ({dtype_of(expected)})"
            raise LaunchError(
                f"the buffer{f' at byte {offset}' if offset else ''} holds {given} ({dtype_of(given)}), "
                f"and the kernel expects {wanted}; convert it, or if that is meant, "
                'pass `a.view(np.uint8)` in Python or set "reinterpret": true in a launch file'
            )
        self._fitting.add((position, offset, given))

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
        if argument.form is ArgumentKind.STRUCT and lacks_padding:
            return argument.content.ljust(parameter.size, b"\0")
        if size != parameter.size:
            raise LaunchError(
                f"{argument.form} has {size} bytes, "
                f"and the parameter ({_declared(parameter)}) has {parameter.size}"
            )
        if argument.form is ArgumentKind.POINTER and parameter.type == "f64":
            raise LaunchError("the parameter (.f64) takes a number, and not a buffer")
        return argument.content

    def _number_type(self, parameter: Variable, number: Number) -> str:
        if parameter.type[0] != "b" and not parameter.is_array:
            return parameter.type
        field = next((field for field in self._fields[parameter] if field.size == parameter.size), None)
        if field is None:
            raise LaunchError(f"the parameter ({_declared(parameter)}) takes a struct, and not a number")
        if is_float(field.type):
            return field.type
        is_unknown = field.type[0] == "b" and parameter.size in (4, 8)
        return f"{'f' if is_unknown and isinstance(number, float) else 'b'}{8 * parameter.size}"


def _declared(parameter: Variable) -> str:
    return f"{parameter.size}-byte struct" if parameter.is_array else f".{parameter.type}"
