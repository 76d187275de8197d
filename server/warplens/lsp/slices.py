"""Long work in short slices, between which the server answers other requests."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

# In seconds. Most requests finish in one slice, and checking gives way to them soon.
_REQUEST_SLICE = 0.012
BACKGROUND_SLICE = 0.002


async def sliced(steps: Iterable[T | None], seconds: float = _REQUEST_SLICE) -> AsyncIterator[T]:
    """The items that are not None. A request is cancelled here when its document changes."""
    deadline = time.perf_counter() + seconds
    for step in steps:
        if step is not None:
            yield step
        if time.perf_counter() > deadline:
            # A new request takes four turns of the loop: to be queued, read, run and answered.
            for _ in range(5):
                await asyncio.sleep(0)
            deadline = time.perf_counter() + seconds


async def collect(steps: Iterable[T | None], seconds: float = _REQUEST_SLICE) -> list[T]:
    return [step async for step in sliced(steps, seconds)]
