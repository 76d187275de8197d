"""Arguments as Python gives them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ptxsim.engine.memory import Allocation, Bytes
from ptxsim.launch.arguments.arrays import Array, Stretch, as_bytes, stretches
from ptxsim.launch.arguments.elements import Number, is_float, type_of
from ptxsim.launch.arguments.parameters import Argument, Lend, Packed, What, pointer, stored, struct_of
from ptxsim.launch.arguments.tensors import TensorMap, encoded
from ptxsim.refusals import placed
from ptxsim.report import LaunchError


class Lent(NamedTuple):
    """An array, by its place in `Arguments.arrays`."""

    number: int


class Held(NamedTuple):
    """A struct in global memory."""

    fields: list["Node"]


Node = Number | Packed | Lent | Held | TensorMap | list["Node"]  # a list is a struct


class Arguments:
    def __init__(self, values: Sequence[object]) -> None:
        if not isinstance(values, list | tuple):
            raise LaunchError(
                f"`args` must be a list with one item for each parameter, not {type(values).__name__}"
            )
        self.arrays: list[Array] = []
        self.positions: list[int] = []  # of each array's argument
        self._views: list[Array] = []
        self.nodes: list[Node] = []
        for value in values:
            try:
                self.nodes.append(self._node(value))
            except LaunchError as error:
                raise placed(f"args[{len(self.nodes)}]", error) from None
        self.stretches: list[Stretch] = stretches(self._views)

    def _node(self, value: object) -> Node:
        if isinstance(value, np.ndarray):
            self._views.append(as_bytes(value))
            self.arrays.append(value)
            self.positions.append(len(self.nodes))
            return Lent(len(self.arrays) - 1)
        if isinstance(value, np.generic):
            return _scalar(value)
        if isinstance(value, int | float):
            return value
        if isinstance(value, bytes):
            return Packed(value, 1, What.STRUCT)
        if isinstance(value, tuple):
            return [self._node(field) for field in value]
        if isinstance(value, list):
            if any(isinstance(field, int | float) for field in value):
                raise LaunchError("a `list` of numbers has no type; make a NumPy array of it")
            return Held([self._node(field) for field in value])
        if isinstance(value, TensorMap):
            if not isinstance(lent := self._node(value.array), Lent):
                raise LaunchError("a tensor map needs an array")
            if value.shape is None and not self.arrays[lent.number].flags.c_contiguous:
                raise LaunchError("a tensor map over a column-major array needs a `shape`")
            return replace(value, array=lent)
        if hasattr(value, "__dlpack__"):
            from ptxsim.launch.arguments.dlpack import from_dlpack

            return self._node(from_dlpack(value))
        raise LaunchError(
            f"a `{type(value).__name__}` is no argument; "
            "pass a number, an array, a tensor map, or `bytes` or a tuple for a struct"
        )

    def packed(self, addresses: dict[int, int], lend: Lend) -> Iterator[Argument]:
        """Given each array's address on the device."""
        for position, node in enumerate(self.nodes):
            try:
                yield self._packed(node, addresses, partial(lend, f"the list in args[{position}]"))
            except LaunchError as error:
                raise placed(f"args[{position}]", error) from None

    def _packed(self, node: Node, addresses: dict[int, int], lend: Callable[[Bytes], Allocation]) -> Argument:
        if isinstance(node, Lent):
            return pointer(addresses[node.number])
        if isinstance(node, list):
            return struct_of(self._packed(field, addresses, lend) for field in node)
        if isinstance(node, Held):
            array, _ = stored([self._packed(field, addresses, lend) for field in node.fields])
            return pointer(lend(as_bytes(array)).address)
        if isinstance(node, TensorMap):
            assert isinstance(node.array, Lent)
            array = self.arrays[node.array.number]
            return encoded(node, addresses[node.array.number], type_of(array.dtype), array.shape)
        return node


def _scalar(value: np.generic) -> Packed:
    type, content = type_of(value.dtype), value.tobytes()
    if type == "b8":
        if value.dtype.hasobject or value.dtype.kind not in "Vc":
            raise LaunchError(f"a `{value.dtype}` is no argument")
        return Packed(content, value.dtype.alignment, What.STRUCT)
    return Packed(content, len(content), What.NUMBER, (float if is_float(type) else int)(value.item()))
