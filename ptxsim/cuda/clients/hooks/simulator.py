"""The program's side of the calls in `ptxsim.cuda.api.clients`."""

from __future__ import annotations

import ctypes
import dis
import os
import sys
from functools import cache, lru_cache
from types import CodeType
from typing import Any

# A tensor is named after the first line of code that is outside these.
_LIBRARIES = {
    "_warplens",
    "contextlib",
    "cuda",
    "numba",
    "numba_cuda",
    "pycuda",
    "tinygrad",
    "torch",
    "triton",
}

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


@lru_cache(maxsize=4096)
def _assigned_name(code: CodeType, offset: int) -> str:
    """Of the variable that gets the result of the instruction at this offset, if one does."""
    later = (one for one in dis.get_instructions(code) if one.offset > offset)
    following = next((one for one in later if one.opname not in ("CALL", "EXTENDED_ARG")), None)
    if not following or not following.opname.startswith("STORE_") or not following.argval:
        return ""
    return following.argval[0] if isinstance(following.argval, tuple) else str(following.argval)


def allocated(address: int) -> None:
    """Tells the simulator which line of the user's asked for a buffer, and what the line calls it."""
    frame: Any = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    if frame and address:
        name, file = _assigned_name(frame.f_code, frame.f_lasti), os.fsencode(frame.f_code.co_filename)
        driver.warplensAllocated(word(address), name.encode(), file, frame.f_lineno)
