"""Long work in short slices, between which the server answers other requests."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

_SLICE_SECONDS = 0.003


async def sliced(steps: Iterable[T | None]) -> AsyncIterator[T]:
    """The items that are not None. A request is cancelled here when its document changes."""
    deadline = time.perf_counter() + _SLICE_SECONDS
    for step in steps:
        if step is not None:
            yield step
        if time.perf_counter() > deadline:
            # A new request takes four turns of the loop: to be queued, read, run and answered.
            for _ in range(5):
                await asyncio.sleep(0)
            deadline = time.perf_counter() + _SLICE_SECONDS


async def collect(steps: Iterable[T | None]) -> list[T]:
    return [step async for step in sliced(steps)]
