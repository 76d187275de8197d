"""Allocations, and the tables by which generated code finds them."""

import ctypes
import heapq
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ptxsim.engine.state import GRANULE_SHIFT, WINDOW_SHIFT, Region, Space, generic_base

Bytes = NDArray[np.uint8]

LARGEST_BUFFER = 1 << WINDOW_SHIFT - 1
GRANULE = 1 << GRANULE_SHIFT
_FIRST_WINDOW = 16
_NOWHERE = Region.new()


def aligned(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def zeroed(size: int) -> Bytes:
    """Zero bytes that start on a cache line."""
    padded = np.zeros(size + 63, np.uint8)
    return padded[-padded.ctypes.data % 64 :][:size]


@dataclass(eq=False)
class Allocation:
    """A buffer or variable. A shared or local one has no `data`: each block or lane has its own."""

    name: str
    space: Space
    address: int
    type: str = "b8"
    data: Bytes | None = None
    is_defined: bool = True  # false for memory that starts uninitialised
    is_freed: bool = False
    undefined: NDArray[np.bool_] | None = None  # by the byte, once a part of it has been written
    region: Any = field(default_factory=Region.new)

    @property
    def size(self) -> int:
        return len(self.data) if self.is_freed and self.data is not None else int(self.region.readable)

    @property
    def generic_address(self) -> int:
        return generic_base(self.space) + self.address

    def undefined_bytes(self) -> NDArray[np.bool_] | None:
        """None if every byte is defined. It is current between launches, not during one."""
        if self.undefined is None and not self.is_defined:
            self.undefined = np.ones(self.size, np.bool_)
        return self.undefined

    def resize(self, size: int) -> None:
        read_only = self.space in (Space.CONST, Space.PARAM) or not (
            self.data is None or self.data.flags.writeable
        )
        self.region.readable, self.region.writable = size, 0 if read_only else size

    def _bind(self, size: int, host: int) -> "Allocation":
        self.region.start = self.address
        self.region.host = host if self.data is None else self.data.ctypes.data
        self.resize(size)
        return self


class HostWrite(NamedTuple):
    """Something that the host puts into device memory. A debugger looks at it before it is applied."""

    allocation: Allocation
    offset: int
    content: Bytes
    writer: str  # "the initialiser of `table`"
    source: tuple[Allocation, int] | None = None  # for a copy, the place that `content` is a view of

    def apply(self) -> None:
        assert self.allocation.data is not None
        self.allocation.data[self.offset : self.offset + len(self.content)] = self.content
        source, start = self.source or (None, 0)
        copied = None if source is None else source.undefined_bytes()
        if copied is not None and self.allocation.undefined_bytes() is None:
            self.allocation.undefined, self.allocation.is_defined = (
                np.zeros(self.allocation.size, np.bool_),
                False,
            )
        if (undefined := self.allocation.undefined_bytes()) is not None:
            size = len(self.content)
            undefined[self.offset : self.offset + size] = False if copied is None else copied[start:][:size]


class GlobalSpace:
    """Each allocation sits in the middle of its own window, so an overrun either way can name it."""

    def __init__(self) -> None:
        self._windows: dict[int, Allocation] = {}
        self._vacant: list[int] = []
        self._table = np.full(4 * _FIRST_WINDOW, ctypes.addressof(_NOWHERE), np.uint64)

    @property
    def allocations(self) -> list[Allocation]:
        return list(self._windows.values())

    def add(self, name: str, data: Bytes, type: str = "b8", *, is_defined: bool = True) -> Allocation:
        """Gives the device `data` itself, not a copy. It may be read-only."""
        window = heapq.heappop(self._vacant) if self._vacant else _FIRST_WINDOW + len(self._windows)
        address = (window << WINDOW_SHIFT) + LARGEST_BUFFER
        allocation = Allocation(name, Space.GLOBAL, address, type, data, is_defined)._bind(len(data), 0)
        if window + 1 >= len(self._table):
            self._table = np.append(self._table, np.full_like(self._table, ctypes.addressof(_NOWHERE)))
        self._table[window] = ctypes.addressof(allocation.region)
        self._windows[window] = allocation
        return allocation

    def remove(self, allocation: Allocation) -> None:
        window = allocation.address >> WINDOW_SHIFT
        del self._windows[window]
        self._table[window] = ctypes.addressof(_NOWHERE)
        heapq.heappush(self._vacant, window)

    def nearest(self, address: int) -> Allocation | None:
        return self._windows.get(address >> WINDOW_SHIFT)

    def publish(self, table: Any) -> None:
        table.entries, table.last = self._table.ctypes.data, len(self._table) - 1


class NearSpace:
    """A space with 32-bit addresses, whose variables have gaps between them."""

    def __init__(self, space: Space, gap: int = 4 * GRANULE) -> None:
        self.space, self._gap = space, gap
        self.allocations: list[Allocation] = []
        self._borders: list[int] = []  # the middle of each gap between two allocations
        self._end = 0
        self._table: NDArray[np.uint64] | None = None

    def add(
        self, name: str, size: int, type: str = "b8", *, host: int | Bytes | None = None, align: int = 1
    ) -> Allocation:
        """`host` is its storage, or its offset in a block's or lane's. By default it gets its own."""
        address = aligned(self._end + (self._gap if self.allocations else GRANULE), max(GRANULE, align))
        if self.allocations:
            self._borders.append(aligned((self._end + address) // 2, GRANULE) - 1)
        data = None if isinstance(host, int) else zeroed(size) if host is None else host
        allocation = Allocation(name, self.space, address, type, data, is_defined=data is not None)
        self.allocations.append(allocation._bind(size, host if isinstance(host, int) else 0))
        self._end, self._table = address + size, None
        return allocation

    def nearest(self, address: int) -> Allocation | None:
        if not self.allocations:
            return None
        is_negative = address >= 1 << 31
        return self.allocations[0 if is_negative else bisect_left(self._borders, address)]

    def publish(self, table: Any) -> None:
        if self._table is None:
            regions = [allocation.region for allocation in self.allocations] or [_NOWHERE]
            granules = np.arange(0, self._end + GRANULE, GRANULE)
            pointers = np.array([ctypes.addressof(region) for region in regions], np.uint64)
            self._table = pointers[np.searchsorted(self._borders, granules)]
        table.entries, table.last = self._table.ctypes.data, len(self._table) - 1
