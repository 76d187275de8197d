"""NumPy arrays as the device's memory."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ptxsim.engine.memory import LARGEST_BUFFER, Bytes
from ptxsim.engine.seats import host_bytes
from ptxsim.launch.arguments.elements import storable
from ptxsim.report import LaunchError

Array = NDArray[Any]
_WIDEST_ALIGNMENT = 16


def as_bytes(array: Array) -> Bytes:
    """The array's own memory."""
    if not array.flags.forc:
        raise LaunchError(
            "the array is not contiguous; pass `np.ascontiguousarray(...)` or a slice with no step"
        )
    if array.dtype.hasobject:
        raise LaunchError("the array holds Python objects, which a kernel cannot read")
    if not array.dtype.isnative:
        raise LaunchError("the array is big-endian, and a GPU is little-endian")
    if array.nbytes > LARGEST_BUFFER:
        raise LaunchError(f"the array is larger than a buffer's limit of {LARGEST_BUFFER >> 30} GiB")
    return np.asarray(array).ravel("K").view(np.uint8)


class Stretch(NamedTuple):
    """Memory that one array covers, or several that overlap."""

    data: Bytes
    offsets: dict[int, int]  # where each array starts, by its position in the list, the largest first


def stretches(views: Sequence[Bytes]) -> list[Stretch]:
    """Views that overlap share a buffer, so that their addresses compare and the checks see one memory."""
    starts = [view.__array_interface__["data"][0] for view in views]
    groups: list[list[int]] = []
    end = 0
    for position in sorted(range(len(views)), key=starts.__getitem__):
        if starts[position] < end:
            groups[-1].append(position)
        else:
            groups.append([position])
        end = max(end, starts[position] + len(views[position]))
    # Device addresses follow the order of the arguments, and so do not depend on the host's.
    groups.sort(key=min)
    return [
        Stretch(views[group[0]], {group[0]: 0}) if len(group) == 1 else _merged(views, starts, group)
        for group in groups
    ]


def _merged(views: Sequence[Bytes], starts: list[int], group: list[int]) -> Stretch:
    start, end = starts[group[0]], max(starts[one] + len(views[one]) for one in group)
    # A buffer's first byte is aligned. Starting a little earlier keeps each view as aligned as in its parent.
    parent = views[group[0]].base
    if isinstance(parent, np.ndarray) and parent.flags.forc:
        start -= (start - parent.ctypes.data) % _WIDEST_ALIGNMENT
    data = host_bytes(start, end - start)
    data.flags.writeable = any(views[one].flags.writeable for one in group)
    return Stretch(
        data, {one: starts[one] - start for one in sorted(group, key=lambda one: (-len(views[one]), one))}
    )


def save_array(path: Path, array: Array) -> None:
    """A crash leaves the old file or the new one, and the array may be a map of the old one."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with temporary.open("wb") as file:
            np.save(file, storable(array))
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
