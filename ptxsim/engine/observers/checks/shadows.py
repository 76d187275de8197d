"""The memory behind a region's stamps."""

import mmap
from contextlib import suppress
from typing import Any

import numpy as np

from ptxsim.engine.observers.checks.records import EPOCH, FLAG_BITS, UNDEFINED
from ptxsim.engine.state.memory import Allocation, Bytes, aligned, zeroed
from ptxsim.engine.state.snapshot import Stateful
from ptxsim.report import LaunchError

_BYTES_PER_GRANULE = 12
_HUGE_PAGE = 2 << 20
_MOST_PADDING = 15  # bytes


def fresh(size: int) -> Bytes:
    """Zero bytes. Faulting in a large shadow by 4 KB pages would take several times as long as the launch."""
    if size < _HUGE_PAGE // 2 or not hasattr(mmap, "MADV_HUGEPAGE"):
        return zeroed(size)
    pages = mmap.mmap(-1, aligned(size, _HUGE_PAGE) + _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    with suppress(OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    whole = np.frombuffer(pages, np.uint8)
    return whole[-whole.ctypes.data % _HUGE_PAGE :][:size]


class Stamps(Stateful):
    def __init__(self, record: Any, allocation: Allocation, granule: int) -> None:
        self.record, self.allocation, self._granule = record, allocation, granule
        count = aligned(-(-allocation.size // granule), 16)
        try:
            self.storage = fresh(count * _BYTES_PER_GRANULE)
        except (MemoryError, OSError):
            raise LaunchError(
                f"there is not enough memory to check `{allocation.name}`, which takes "
                f"{count * _BYTES_PER_GRANULE:,} bytes more; turn the checks off"
            ) from None
        self.writes = self.storage[: 4 * count].view(np.uint32)
        self.write_sites = self.storage[4 * count : 6 * count].view(np.uint16)
        self.reads = self.storage[6 * count : 10 * count].view(np.uint32)
        start = self.storage.ctypes.data
        record.writes, record.write_sites = start, start + 4 * count
        record.reads, record.read_sites = start + 6 * count, start + 10 * count
        record.shift = granule.bit_length() - 1
        record.is_result = allocation.is_result
        self._had_undefined = allocation.undefined is not False
        if isinstance(allocation.undefined, np.ndarray):
            # A granule is undefined if all its bytes are, and reading them as one number tells that quickly.
            whole = allocation.undefined[: allocation.size // granule * granule].view(f"u{granule}")
            self.writes[: len(whole)][whole == self._all_true] = UNDEFINED
        elif allocation.undefined:
            self.writes[: allocation.size // granule] = UNDEFINED

    def parts(self) -> list[object]:
        return [self.storage]

    @property
    def _all_true(self) -> int:
        return int.from_bytes(b"\1" * self._granule)

    def mark_defined(self, offset: int, size: int, first_epoch: int) -> None:
        stamps = self.writes[offset // self._granule : -(-(offset + size) // self._granule)]
        stamps[(stamps & FLAG_BITS == UNDEFINED) | (stamps < first_epoch)] = first_epoch

    def keep_undefined(self) -> None:
        """Leaves the next launch what it needs to know."""
        if self._had_undefined and not self.allocation.gone:
            granules = self.writes & FLAG_BITS == UNDEFINED
            if granules.any():
                by_byte = (granules.astype(f"u{self._granule}") * self._all_true).view(np.bool_)
                self.allocation.undefined = by_byte[: self.allocation.size]

    def holds_undefined_from(self, pc: int, fellows: list[int]) -> bool:
        """A struct's padding follows a defined member that one of its `fellows` in the same copy stored."""
        writes, site = self.writes, pc & 0xFFFF
        left = np.flatnonzero(
            (writes & FLAG_BITS == UNDEFINED) & (writes >= EPOCH) & (self.write_sites == site)
        )
        for distance in range(1, _MOST_PADDING // self._granule + 1) if fellows else ():
            before = np.maximum(left - distance, 0)
            is_copied = np.isin(self.write_sites[before], np.array(fellows) & 0xFFFF)
            left = left[~(is_copied & (writes[before] == writes[left] - UNDEFINED))]
        return bool(len(left))

    def forget_history(self, first_epoch: int) -> None:
        """Keeps only what is defined. Stamps older than `first_epoch` belong to an earlier block."""
        undefined = (self.writes & FLAG_BITS == UNDEFINED) * np.uint32(UNDEFINED)
        self.writes[:] = np.where(self.writes < first_epoch, 0, undefined | (EPOCH if first_epoch else 0))
        self.reads[:] = 0
