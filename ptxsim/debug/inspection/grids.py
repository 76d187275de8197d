"""An array, a tensor or what a pointer points at, as rows and columns of numbers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import isqrt, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.evaluating import Evaluator
from ptxsim.debug.expressions.records import TENSOR_MAP
from ptxsim.debug.expressions.terms import Array, Bound, Constant, Scalar, Watched, element_size
from ptxsim.debug.inspection.decoding import element_type, read_tensor_map
from ptxsim.debug.inspection.formatting import format_elements
from ptxsim.debug.inspection.scope import Scope
from ptxsim.engine.native.lanes import U64
from ptxsim.launch.arguments.elements import dtype_of

SYNTAX = "EXPRESSION [ROWSxCOLUMNS | COLUMNS] [stride ELEMENTS]"
_REQUEST = re.compile(r"(.*?[\w\])])(?:\s+(?:(\d{1,10})\s*x\s*)?(\d{1,10}))?(?:\s+stride\s+(\d{1,10}))?")
_MOST_ELEMENTS = 1 << 24
_MOST_COMPUTED = 1 << 16
Shapes = Mapping[int, tuple[int, ...]]  # of the buffers that have one, by address


@dataclass(frozen=True)
class Grid:
    expression: str
    type: str
    elements: NDArray[Any]  # flat; the last row may be short
    columns: int

    @property
    def rows(self) -> int:
        return -(-len(self.elements) // self.columns)

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        with np.errstate(all="ignore"):
            return self.elements.astype(np.float64)

    @cached_property
    def _range(self) -> tuple[float, float]:
        finite = self.numbers[np.isfinite(self.numbers)]
        return float(finite.min()), float(finite.max())

    def heat(self, number: float) -> float:
        """From 0 for the lowest finite element to 1 for the highest."""
        low, high = (limit / 2 for limit in self._range)  # halved, or the difference may overflow
        return min(max((number / 2 - low) / (high - low), 0), 1) if high > low else 0

    def texts(self, elements: NDArray[Any], as_hex: bool = False) -> list[str]:
        return format_elements(elements.tobytes(), self.type, as_hex)

    @property
    def summary(self) -> str:
        numbers, parts = self.numbers, [f"{self.rows} x {self.columns} of {self.type}"]
        if len(finite := self.elements[np.isfinite(numbers)]):
            parts.append("from {} to {}".format(*self.texts(finite[[finite.argmin(), finite.argmax()]])))
        odd = {"NaN": np.isnan(numbers), "inf": numbers == np.inf, "-inf": numbers == -np.inf}
        parts += (f"{flags.sum():,} {name}" for name, flags in odd.items() if flags.any())
        return ", ".join(parts)

    def reduced(self, most_rows: int, most_columns: int) -> tuple[int, int, list[list[float]]]:
        """The height and width of a cell, and each cell's mean. No NaN or infinity is lost in one."""
        height, width = -(-self.rows // most_rows), -(-self.columns // most_columns)
        numbers, cells = self.numbers, []
        for first in range(0, len(numbers), height * self.columns):
            band = numbers[first : first + height * self.columns]
            cell_of = np.arange(len(band)) % self.columns // width
            counts = np.bincount(cell_of)
            with np.errstate(all="ignore"):
                means = np.bincount(cell_of, band / counts[cell_of])
            # Infinities of both signs are no NaN.
            means[np.isnan(means) & (np.bincount(cell_of, np.isnan(band)) == 0)] = np.inf
            cells.append(means.tolist())
        return height, width, cells


def _innermost(array: Array) -> tuple[Array, Bound]:
    """Its last dimension, and the first element of that."""
    while isinstance(item := array.item(0), Array) and not item.members:
        array = item
    return array, item


def _tensor(scope: Scope, map: Array) -> tuple[Array, int, int | None, int]:
    """The first plane of a tensor map's tensor: its elements, columns, rows and stride."""
    if (record := read_tensor_map(map, scope.memory)) is None:
        raise DebugError("this tensor map is not set up")
    type = element_type(record)
    array = scope.pointed_at(Scalar(Constant(U64, record.base), "u64", type))
    if array is None:
        raise DebugError("this tensor map points at no memory")
    columns, rows = (size + 1 for size in record.last_index[:2])
    if not record.last_dimension:
        return array, columns, 1, columns
    return array, columns, rows, record.strides[0] // element_size(type)


def _natural(scope: Scope, text: str, shapes: Shapes) -> tuple[Array, int, int | None, int | None]:
    """The elements, and the columns, rows and stride that they have unless the user says otherwise."""
    bound = scope.bind(text)
    array = bound if isinstance(bound, Array) else scope.pointed_at(bound)
    if array is None or not array.items:
        raise DebugError(f"`{text}` is no array, and points at no elements")
    row, first = _innermost(array)
    for one in (array, first):
        if isinstance(one, Array) and (record := scope.record_in(one)) and record.struct == TENSOR_MAP:
            return _tensor(scope, record)
    if array.members or isinstance(first, Array):
        raise DebugError(f"`{text}` holds structs: view their numbers, as in `(f32*){text}`")
    shape = shapes.get(scope.address(array) or 0, ())
    if row is not array:
        return array, row.items, None, None
    if len(shape) > 1 and prod(shape) == array.length:
        return array, shape[-1], None, None
    return array, min(array.length, max(16, 1 << isqrt(array.length).bit_length() - 1)), None, None


def _computed(scope: Scope, tensor: Array, indices: NDArray[Any]) -> NDArray[Any]:
    """All elements at once: each row of the evaluator gets its own offset."""
    _, element = _innermost(tensor._replace(address=Watched(U64, "new")))
    assert isinstance(element, Scalar)
    offsets = scope.integer(tensor.address) + indices * element_size(tensor.type)
    evaluator = Evaluator(scope.memory, np.full(len(indices), scope.memory.lane), {"new": offsets})
    values = evaluator.rows(element.term)
    for error in evaluator.errors.values():
        raise error
    return values.view(dtype_of(tensor.type))


def grid_of(scope: Scope, request: str, shapes: Shapes) -> Grid:
    parts = _REQUEST.fullmatch(request.strip())
    if parts is None:
        raise DebugError(f"write {SYNTAX}, as in `y 4x6`")
    text, (given_rows, given_columns, given_stride) = parts[1], parts.groups()[1:]
    array, columns, rows, stride = _natural(scope, text, shapes)
    if given_columns:
        columns, rows = int(given_columns), int(given_rows) if given_rows else None
        # A corner of an array with rows keeps them.
        row = _innermost(array)[0]
        stride = stride or (row.items if row is not array and rows and columns < row.items else None)
    stride = int(given_stride) if given_stride else stride or columns
    if 0 in (rows, columns, stride):
        raise DebugError("a grid needs at least one row and one column, and a stride above 0")
    if rows and (needed := (rows - 1) * stride + columns) > array.length:
        raise DebugError(f"{rows} x {columns} takes {needed:,} elements, and `{text}` has {array.length:,}")
    if stride < columns:
        raise DebugError(f"rows of {columns} overlap at a stride of {stride}")
    rows, columns = rows or -(-array.length // stride), min(columns, array.length)
    if rows * columns > (most := _MOST_COMPUTED if array.is_computed else _MOST_ELEMENTS):
        raise DebugError(f"a grid of `{text}` has at most {most:,} elements: give a smaller ROWSxCOLUMNS")
    indices = (np.arange(rows)[:, None] * stride + np.arange(columns)).ravel()
    indices, size = indices[indices < array.length], element_size(array.type)
    if array.is_computed:
        return Grid(text, array.type, _computed(scope, array, indices), columns)
    if dtype_of(array.type).itemsize != size or "x" in array.type:
        raise DebugError(f"a grid cannot show `{array.type}`: write `{text} as TYPE`")
    content = scope.memory.read(scope.integer(array.address), (int(indices[-1]) + 1) * size)
    return Grid(text, array.type, np.frombuffer(content, dtype_of(array.type))[indices], columns)
