"""The memory behind a kernel's `malloc`."""

from ptxsim.engine.state.memory import Allocation, GlobalSpace, aligned, zeroed
from ptxsim.engine.state.snapshot import Stateful

_ALIGNMENT = 16


class Heap(Stateful):
    """Each block is an allocation of its own, like any buffer. Blocks last from one launch to the next."""

    def __init__(self, memory: GlobalSpace, capacity: int) -> None:
        self._memory, self.capacity = memory, capacity
        self.blocks: dict[int, Allocation] = {}  # by address
        self._used = 0

    def allocate(self, size: int, name: str) -> Allocation | None:
        """None when the heap has no room."""
        if self._used + _room(size) > self.capacity:
            return None
        block = self._memory.add(name, zeroed(size), undefined=True)
        self.blocks[block.address] = block
        self._used += _room(size)
        return block

    def free(self, address: int) -> bool:
        """Whether a live block starts there."""
        if block := self.blocks.pop(address, None):
            self._used -= _room(block.size)
            self._memory.free(block)
        return block is not None


def _room(size: int) -> int:
    return aligned(max(size, 1), _ALIGNMENT)
