"""The program's side of the calls in `ptxsim.cuda.api.clients`."""

from __future__ import annotations

import ctypes
from functools import cache

driver = ctypes.CDLL("libcuda.so.1")
word = ctypes.c_uint64


def tell(notice: str) -> None:
    driver.warplensTell(notice.encode())


@cache
def host_offset() -> int:
    """What to add to a device address to reach its bytes. The address itself stays closed, as on a GPU."""
    offset = ctypes.c_int64()
    if driver.warplensMapMemory(ctypes.byref(offset)):
        raise MemoryError("warplens cannot map device memory into the program. Is `ulimit -v` set?")
    return offset.value


def wrote(address: int, axes: list[tuple[int, int]]) -> None:
    """Each axis is a count, and a step in bytes."""
    numbers = [number for axis in axes for number in axis]
    driver.warplensWrote(word(address), (word * len(numbers))(*numbers), len(axes))
