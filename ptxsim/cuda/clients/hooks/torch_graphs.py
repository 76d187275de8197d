"""Lets a capture allocate. On a GPU, torch's cache of memory sees to that, and here there is none."""

from __future__ import annotations

import weakref
from functools import wraps
from typing import Any

import torch

_kept: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()
_latest: list[weakref.ref[Any]] = []  # the graph whose capture began last


def allow_allocation() -> None:
    begin = torch.cuda.CUDAGraph.capture_begin

    @wraps(begin)
    def begin_relaxed(
        self: Any, pool: Any = None, capture_error_mode: str = "", *others: Any, **keywords: Any
    ) -> None:
        begin(self, pool, "relaxed", *others, **keywords)
        _kept[self], _latest[:] = [], [weakref.ref(self)]

    torch.cuda.CUDAGraph.capture_begin = begin_relaxed


def keep_if_captured(tensor: Any) -> None:
    """Each replay uses its memory, even if the program drops the tensor."""
    if _latest and (graph := _latest[0]()) and torch.cuda.is_current_stream_capturing():
        _kept[graph].append(tensor.untyped_storage())
