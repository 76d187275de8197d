"""Keeps Python's cycle collector off a long document's million objects: one look at them takes 100 ms."""

import gc
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def freezing(steps: Iterable[T]) -> Iterator[T]:
    """The steps, with all that they allocate hidden from the collector."""
    for step in steps:
        gc.freeze()
        yield step


def reclaim() -> None:
    """Frees what was hidden and is no longer used."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()
