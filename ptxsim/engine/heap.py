"""The memory behind a kernel's `malloc`."""

from ptxsim.engine.memory import Allocation, GlobalSpace, aligned, zeroed

DEFAULT_BYTES = 8 << 20  # as on a GPU
_ALIGNMENT = 16
# Freed blocks keep their addresses for this long, so that a later use can be named.
_KEPT_BLOCKS, _KEPT_BYTES = 4096, 64 << 20


class Heap:
    """Each block has a window of its own, like any buffer. Blocks last from one launch to the next."""

    def __init__(self, memory: GlobalSpace) -> None:
        self.capacity = DEFAULT_BYTES
        self._memory = memory
        self._live: dict[int, Allocation] = {}
        self._freed: dict[int, Allocation] = {}  # oldest first
        self._live_bytes = self._freed_bytes = 0

    def allocate(self, size: int, name: str) -> Allocation | None:
        """None when the heap has no room."""
        if self._live_bytes + _room(size) > self.capacity:
            return None
        block = self._memory.add(name, zeroed(size), is_defined=False)
        self._live[block.address] = block
        self._live_bytes += _room(size)
        return block

    def free(self, address: int) -> bool:
        """Whether a live block starts there."""
        block = self._live.pop(address, None)
        if block is None:
            return False
        self._live_bytes -= _room(block.size)
        self._freed_bytes += block.size
        block.is_freed = True
        block.resize(0)
        self._freed[address] = block
        while len(self._freed) > _KEPT_BLOCKS or self._freed_bytes > _KEPT_BYTES:
            oldest = self._freed.pop(next(iter(self._freed)))
            self._freed_bytes -= oldest.size
            self._memory.remove(oldest)
        return True

    def owns(self, allocation: Allocation) -> bool:
        return allocation.is_freed or allocation.address in self._live


def _room(size: int) -> int:
    return aligned(max(size, 1), _ALIGNMENT)
