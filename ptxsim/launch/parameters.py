"""Putting arguments into a kernel's parameters."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ptxsim.analysis.program import Function, Variable
from ptxsim.engine.kernel import Kernel
from ptxsim.engine.memory import HostWrite, aligned
from ptxsim.launch.elements import Number, encode, is_float
from ptxsim.launch.usage import Field, Usage
from ptxsim.report import LaunchError


class Packed(NamedTuple):
    """An argument whose bytes do not depend on the parameter."""

    content: bytes
    align: int
    what: str  # "a buffer's address"


Argument = Number | Packed


def pointer(address: int) -> Packed:
    return Packed(address.to_bytes(8, "little"), 8, "a buffer's address")


def struct_of(fields: Iterable[Argument]) -> Packed:
    """Lays the fields out as C does."""
    content, align = b"", 1
    for field in fields:
        if not isinstance(field, Packed):
            raise LaunchError(f"a struct's fields must state their types, and {field} does not")
        content = content.ljust(aligned(len(content), field.align), b"\0") + field.content
        align = max(align, field.align)
    return Packed(content.ljust(aligned(len(content), align), b"\0"), align, "a struct")


class Signature:
    def __init__(self, function: Function) -> None:
        self._function = function
        self.parameters = [one for one in function.body.parameters if isinstance(one, Variable)]
        self._used_as: dict[Variable, Field | None] = {}

    @cached_property
    def _usage(self) -> Usage:
        return Usage(self._function)

    def writes(self, kernel: Kernel, arguments: Sequence[Argument]) -> list[HostWrite]:
        if len(arguments) != len(self.parameters):
            count = len(self.parameters)
            types = ", ".join(map(_declared, self.parameters))
            raise LaunchError(
                f"the kernel takes {count} argument{'s' * (count != 1)}{f' ({types})' * bool(count)}, "
                f"and the launch gives {len(arguments)}"
            )
        writes = []
        for position, allocation in enumerate(kernel.layout.parameters.allocations):
            try:
                content = self._content(self.parameters[position], arguments[position])
            except LaunchError as error:
                raise LaunchError(f"args[{position}]: {error}") from None
            writes.append(
                HostWrite(allocation, 0, np.frombuffer(content, np.uint8), "the launch's arguments")
            )
        return writes

    def _content(self, parameter: Variable, argument: Argument) -> bytes:
        if not isinstance(argument, Packed):
            # Compilers declare a C `int` as `.u32`.
            return encode(argument, self._number_type(parameter, argument), either_sign=True)
        size = len(argument.content)
        if parameter.is_array and size < parameter.size == aligned(size, parameter.align):
            return argument.content.ljust(parameter.size, b"\0")
        if size != parameter.size:
            raise LaunchError(
                f"{argument.what} has {size} bytes, and the parameter ({_declared(parameter)}) has {parameter.size}"
            )
        if parameter.type == "f64" and argument.what == pointer(0).what:
            raise LaunchError("the parameter (.f64) takes a number, and not a buffer")
        return argument.content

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
