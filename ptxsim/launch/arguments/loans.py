"""Python's arrays are on the device only while a launch that was given them runs."""

import weakref

import numpy as np

from ptxsim.engine.state.memory import Allocation, Bytes, GlobalSpace

_REMEMBERED = 1024
_RETURNED = "was an argument of an earlier launch, and this launch was not given the same array"


class Loans:
    """An array that comes again gets its old address, and no other array does."""

    def __init__(self, memory: GlobalSpace) -> None:
        self._memory = memory
        # By the host's address and the size, least recently used first; with the owner.
        self._known: dict[tuple[int, int], tuple[weakref.ref[object], Allocation]] = {}
        self._lent: list[Allocation] = []

    def lend(self, name: str, data: Bytes, type: str, owner: object = None) -> Allocation:
        """`owner` is the user's array or tensor. It tells these bytes from later ones at the same place."""
        owner = data if owner is None else owner
        while isinstance(owner, np.ndarray) and isinstance(owner.base, np.ndarray):
            owner = owner.base
        key = data.ctypes.data, len(data)
        earlier_owner, allocation = self._known.pop(key, (None, None))
        if earlier_owner and allocation and earlier_owner() is owner:
            allocation.name, allocation.type = name, type
            allocation.bind(data)
        else:
            if allocation:
                self._memory.free(allocation, _RETURNED)
            allocation = self._memory.add(name, data, type, is_result=True)
        self._known[key] = weakref.ref(owner), allocation
        self._lent.append(allocation)
        return allocation

    def take_back(self) -> None:
        while self._lent:
            self._lent.pop().withdraw(_RETURNED)
        while len(self._known) > _REMEMBERED:
            _, oldest = self._known.pop(next(iter(self._known)))
            self._memory.free(oldest, _RETURNED)
