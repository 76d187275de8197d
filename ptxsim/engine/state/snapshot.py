"""Saves the state of a run, and puts it back in place, since generated code holds pointers into it."""

import ctypes
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CHUNK = 1 << 20


def host_bytes(address: int, size: int) -> NDArray[np.uint8]:
    """A view of memory that something else keeps alive."""
    return np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(address)), np.uint8)


class Stateful:
    """An object that changes as launches run. A snapshot keeps its attributes, and what is in its parts."""

    def parts(self) -> Iterable[object]:
        """Arrays, records, containers and other stateful objects. Leave out what never changes."""
        return vars(self).values()

    def restored(self) -> None:
        """Rebuilds whatever is derived from the parts, and was not saved."""


def _is_constant(item: object) -> bool:
    is_frozen = getattr(getattr(item, "__dataclass_params__", None), "frozen", False)
    return is_frozen or isinstance(item, str | bytes | int | float | None)


def _are_equal(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> bool:
    starts = range(0, len(first), _CHUNK)
    return all(np.array_equal(first[at : at + _CHUNK], second[at : at + _CHUNK]) for at in starts)


class Snapshot:
    """Knows its `size` at once, and copies the memory when told to `fill`."""

    def __init__(self, roots: Iterable[object]) -> None:
        self._owners: dict[tuple[int, int], object] = {}  # by address and size; keeps the memory alive
        self._containers: list[tuple[Any, Any]] = []
        self._objects: list[Stateful] = []
        self.copies: dict[tuple[int, int], NDArray[np.uint8]] = {}
        seen, unvisited = {}, list(roots)
        while unvisited:
            item = unvisited.pop()
            if not _is_constant(item) and id(item) not in seen:
                seen[id(item)] = item
                unvisited += self._visit(item)
        self.size = sum(size for _, size in self._owners)

    def _visit(self, item: object) -> Iterable[object]:
        """Returns what the item refers to."""
        match item:
            case Stateful():
                self._objects.append(item)
                self._containers.append((vars(item), vars(item).copy()))
                return item.parts()
            case ctypes.Structure() | ctypes.Array():
                self._owners[ctypes.addressof(item), ctypes.sizeof(item)] = item
            case np.ndarray() if item.flags.forc:
                if item.flags.writeable and item.nbytes:
                    self._owners[item.ctypes.data, item.nbytes] = item
            case list() | set() | dict() | deque():
                self._containers.append((item, item.copy()))
                return item.values() if isinstance(item, dict) else item
            case tuple():
                return item
            case _:
                raise TypeError(f"a {type(item).__name__} does not say how it is saved: make it `Stateful`")
        return ()

    def fill(self, earlier: "Snapshot | None" = None) -> "Snapshot":
        """Shares with an earlier snapshot the memory that has not changed."""
        for place in self._owners:
            memory, old = host_bytes(*place), earlier.copies.get(place) if earlier else None
            self.copies[place] = old if old is not None and _are_equal(memory, old) else memory.copy()
        return self

    def restore(self) -> None:
        for (address, size), copy in self.copies.items():
            ctypes.memmove(address, copy.ctypes.data, size)
        for container, content in self._containers:
            container.clear()
            if isinstance(container, dict):
                dict.update(container, content)  # a Counter's own `update` would add
            else:
                (container.update if isinstance(container, set) else container.extend)(content)
        for item in self._objects:
            item.restored()
