"""Storage for the blocks that are resident. Each seat holds one cluster after another."""

import ctypes
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptxsim.engine.linking.layout import Layout
from ptxsim.engine.memory import aligned, zeroed
from ptxsim.engine.native.lanes import WARP
from ptxsim.engine.shape import Shape, coordinates
from ptxsim.engine.state import COMPANION_SHIFT, Block, Cluster, Space, Warp
from ptxsim.report import Dim3


def _companions_size(layout: Layout) -> int:
    return aligned((layout.warp_size >> COMPANION_SHIFT) + 4, 64)


def warp_stride(layout: Layout) -> int:
    # An odd number of cache lines, so that the warps' registers do not compete for the same cache sets.
    return aligned(_companions_size(layout) + layout.warp_size, 128) + 64


@lru_cache(maxsize=16)
def _thread_ids(block: Dim3) -> list[bytes]:
    """Each warp's `tid_x`, `tid_y` and `tid_z`, which lie side by side."""
    threads = np.arange(aligned(prod(block), WARP))
    ids = np.array(np.unravel_index(threads % prod(block), block, order="F"), np.uint32)
    return [ids[:, first : first + WARP].tobytes() for first in range(0, ids.shape[1], WARP)]


class Seat:
    def __init__(self, core: Any, layout: Layout, shape: Shape) -> None:
        self._shared_size = aligned(layout.shared_size + shape.shared_bytes, 64)
        block_size = self._shared_size + core.warp_count * core.warp_stride
        records_size = aligned(Cluster.size + core.cluster_size * Block.size, 64)
        self.storage = zeroed(records_size + core.cluster_size * block_size)
        self._start = self.storage.ctypes.data
        self.cluster = Cluster.at(self._start)
        self.cluster.blocks = self._start + Cluster.size
        self.blocks = [Block.at(self.cluster.blocks + rank * Block.size) for rank in range(core.cluster_size)]
        self.warps: list[list[Any]] = []  # by the block's rank
        for rank, block in enumerate(self.blocks):
            block.cluster, block.rank = self._start, rank
            block.offset[:] = coordinates(rank, shape.cluster_shape)
            block.next = ctypes.addressof(block) + Block.size
            block.shared = self._start + records_size + rank * block_size
            block.warps = block.shared + self._shared_size + _companions_size(layout)
            self.warps.append(
                [self._seat_warp(core, block, index, layout, shape) for index in range(core.warp_count)]
            )

    @staticmethod
    def _seat_warp(core: Any, block: Any, index: int, layout: Layout, shape: Shape) -> Any:
        address = block.warps + index * core.warp_stride
        warp = Warp.at(address)
        warp.core, warp.block, warp.index = ctypes.addressof(core), ctypes.addressof(block), index
        warp.present = (1 << min(WARP, shape.threads - index * WARP)) - 1
        warp.bases[Space.SHARED], warp.bases[Space.LOCAL] = block.shared, address + layout.local_offset
        ids = _thread_ids(shape.block)[index]
        ctypes.memmove(warp.tid_x, ids, len(ids))
        return warp


def host_bytes(address: int, size: int) -> NDArray[np.uint8]:
    """A view of memory that a seat or an allocation keeps alive."""
    return np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(address)), np.uint8)
