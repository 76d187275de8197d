"""NumPy arrays as the device's memory."""

from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ptxsim.engine.state.memory import LARGEST_BUFFER, Bytes
from ptxsim.engine.state.snapshot import host_bytes
from ptxsim.launch.arguments.elements import storable
from ptxsim.report import LaunchError
from traceformats.writing import replacing

Array = NDArray[Any]
BUFFER_LIMIT = f"a buffer's limit of {LARGEST_BUFFER >> 30} GiB"
_WIDEST_ALIGNMENT = 16


def check_layout(array: Array) -> None:
    if not array.flags.forc:
        raise LaunchError(
            "the array is not contiguous; pass `np.ascontiguousarray(...)` or a slice with no step"
        )
    if not array.flags.c_contiguous:
        raise LaunchError(
            "the array is transposed (column-major), and a kernel sees only its memory; pass "
            "`np.ascontiguousarray(a)` for its rows in order, or `a.T` if the kernel expects columns"
        )
    if array.dtype.hasobject:
        raise LaunchError("the array holds Python objects, which a kernel cannot read")
    if not array.dtype.isnative:
        raise LaunchError("the array is big-endian, and a GPU is little-endian")
    if array.nbytes > LARGEST_BUFFER:
        raise LaunchError(f"the array is larger than {BUFFER_LIMIT}")


def as_bytes(array: Array) -> Bytes:
    """A contiguous array's own memory."""
    return np.asarray(array).ravel().view(np.uint8)


class HostBuffer(NamedTuple):
    """Memory that one array covers, or several that overlap."""

    data: Bytes
    arrays: list[tuple[Array, int]]  # and the offset of each, the largest first

    @property
    def largest(self) -> Array:
        return self.arrays[0][0]


def host_buffers(arrays: Sequence[Array]) -> list[HostBuffer]:
    """Views that overlap share a buffer, so that their addresses compare and the checks see one memory."""
    starts = [array.ctypes.data for array in arrays]
    groups: list[list[int]] = []
    end = 0
    for number in sorted(range(len(arrays)), key=starts.__getitem__):
        if starts[number] >= end:
            groups.append([])
        groups[-1].append(number)
        end = max(end, starts[number] + arrays[number].nbytes)
    # Device addresses follow the order of the arguments, and so do not depend on the host's.
    return [_covering([arrays[number] for number in group]) for group in sorted(map(sorted, groups))]


def _covering(arrays: list[Array]) -> HostBuffer:
    if len(arrays) == 1:
        return HostBuffer(as_bytes(arrays[0]), [(arrays[0], 0)])
    first = min(arrays, key=lambda array: array.ctypes.data)
    start, end = first.ctypes.data, max(array.ctypes.data + array.nbytes for array in arrays)
    # A buffer's first byte is aligned. Starting a little earlier keeps each view as aligned as in its parent.
    if isinstance(first.base, np.ndarray) and first.base.flags.forc:
        start -= (start - first.base.ctypes.data) % _WIDEST_ALIGNMENT
    data = host_bytes(start, end - start)
    data.flags.writeable = any(array.flags.writeable for array in arrays)
    by_size = sorted(arrays, key=lambda array: -array.nbytes)
    return HostBuffer(data, [(array, array.ctypes.data - start) for array in by_size])


def save_array(path: Path, array: Array) -> None:
    with replacing(path) as file:
        # Given a real file, NumPy loses the cause of an error such as a full disk.
        np.save(SimpleNamespace(write=file.write), storable(array))
