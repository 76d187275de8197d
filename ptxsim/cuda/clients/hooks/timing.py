"""A simulator's times say nothing of a GPU's, so a benchmark runs its code once."""

from __future__ import annotations

import time
from collections.abc import Callable

from . import simulator


def milliseconds_of(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    simulator.driver.cuCtxSynchronize()
    return (time.perf_counter() - start) * 1000
