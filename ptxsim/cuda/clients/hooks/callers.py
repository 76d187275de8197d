"""Finds the user's own line of Python, so that findings can name it and its variables."""

from __future__ import annotations

import dis
import json
import linecache
import os
import sys
from functools import lru_cache
from itertools import takewhile
from types import CodeType
from typing import Any

from .simulator import driver, word

_LIBRARIES = {"_warplens", "contextlib", "copy", "cuda", "numba", "numba_cuda", "pycuda", "torch", "triton"}


def _users_frame() -> Any:
    frame: Any = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return frame


@lru_cache(maxsize=4096)
def _assigned_name(code: CodeType, offset: int, has_status: bool) -> str:
    """Of the variable that gets the result of the instruction at this offset, if one does."""
    instructions = [one for one in dis.get_instructions(code) if one.opname != "EXTENDED_ARG"]
    done = sum(one.offset <= offset for one in instructions)
    done += instructions[done - 1].opname == "PRECALL"  # Python 3.11 may make the call from there
    current, *later = instructions[done - 1 :]
    is_pair = has_status and [(one.opname, one.arg) for one in later[:1]] == [("UNPACK_SEQUENCE", 2)]
    names: list[str] = []
    for store in takewhile(lambda one: one.opname.startswith("STORE_") and one.argval, later[is_pair:]):
        names += store.argval if isinstance(store.argval, tuple) else [store.argval]
    return "" if current.opname == "UNPACK_SEQUENCE" or len(names) <= is_pair else names[is_pair]


def name_buffer(address: int, *, has_status: bool = False) -> None:
    """Call it just after allocating. With `has_status`, the user's call returns a status and the buffer."""
    if address and (frame := _users_frame()):
        name = _assigned_name(frame.f_code, frame.f_lasti, has_status)
        file = os.fsencode(frame.f_code.co_filename)
        driver.warplensAllocated(word(address), name.encode(), file, frame.f_lineno)


def with_python_lines(source: str) -> str:
    """If this C++ is a string in the caller's file, the compiler is told that it stands there."""
    file = frame.f_code.co_filename if (frame := _users_frame()) else ""
    text = "".join(linecache.getlines(file))
    if text.count(source) != 1 or not source:
        return source
    line = text.count("\n", 0, text.index(source)) + 1
    return f"#line {line} {json.dumps(os.path.abspath(file), ensure_ascii=False)}\n{source}"  # noqa: PTH100
