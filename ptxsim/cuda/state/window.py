"""The bytes of device memory: one sparse file, which a program maps at the device's own addresses."""

import mmap
import os

import numpy as np

from ptxsim.engine.state.memory import Bytes, aligned

START = 1 << 45
SIZE = (1 << 45) + (1 << 42)  # it ends below a position-independent executable


class Window:
    def __init__(self) -> None:
        self.file = os.memfd_create("device memory")
        os.ftruncate(self.file, SIZE)
        self._mapping = mmap.mmap(self.file, SIZE)
        self._mapping.madvise(mmap.MADV_DONTDUMP)
        self._bytes = np.frombuffer(self._mapping, np.uint8)

    def view(self, address: int, size: int) -> Bytes:
        if address + size > START + SIZE:
            raise MemoryError
        return self._bytes[address - START : address - START + size]

    def discard(self, address: int, size: int) -> None:
        self._mapping.madvise(mmap.MADV_REMOVE, address - START, aligned(size, mmap.PAGESIZE))

    def close(self) -> None:
        """The mapping goes when the last view of it does."""
        os.close(self.file)
