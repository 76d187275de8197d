"""Saves everything that some objects can reach, and puts it back in place.

Generated code holds pointers into this state, so restoring may not move any of it. Walking the objects,
rather than asking each for its state, means that a new check or instruction cannot forget to take part.
"""

import ctypes
from collections import deque
from collections.abc import Iterable
from enum import Enum
from typing import Any

import numpy as np

from ptxsim.engine.kernel import Kernel
from ptxsim.engine.linking.layout import Layout
from ptxsim.engine.memory import Bytes
from ptxsim.engine.seats import host_bytes
from ptxsim.engine.steps import Step

# What the program is, as against what it has done.
_FIXED_TYPES = (Kernel, Layout, Step, Enum)
_CHANGING_PACKAGES = ("ptxsim.engine", "ptxsim.report", "ptxsim.debug.running.execution")
_CHUNK = 1 << 20


def _attributes(item: object) -> dict[str, Any]:
    slots = (name for kind in type(item).__mro__ for name in getattr(kind, "__slots__", ()))
    return {
        **{name: getattr(item, name) for name in slots if hasattr(item, name)},
        **getattr(item, "__dict__", {}),
    }


def _are_equal(first: Bytes, second: Bytes) -> bool:
    starts = range(0, len(first), _CHUNK)
    return all(np.array_equal(first[at : at + _CHUNK], second[at : at + _CHUNK]) for at in starts)


class Snapshot:
    """Knows its `size` at once, and copies the memory when told to `fill`."""

    def __init__(self, roots: Iterable[object]) -> None:
        self._owners: dict[tuple[int, int], object] = {}  # by address and size; keeps the memory alive
        self._containers: list[tuple[Any, Any]] = []
        self._objects: list[tuple[object, dict[str, Any]]] = []
        self.copies: dict[tuple[int, int], Bytes] = {}
        seen, unvisited = set(), list(roots)
        while unvisited:
            item = unvisited.pop()
            if not isinstance(item, str | int | float | None) and id(item) not in seen:
                seen.add(id(item))
                unvisited += self._visit(item)
        self.size = sum(size for _, size in self._owners)

    def _visit(self, item: Any) -> Iterable[object]:
        """Returns what the item refers to."""
        if isinstance(item, ctypes.Structure | ctypes.Array):
            if item._b_needsfree_:
                self._owners[ctypes.addressof(item), ctypes.sizeof(item)] = item
        elif isinstance(item, np.ndarray):
            while isinstance(item.base, np.ndarray):
                item = item.base
            if item.flags.writeable and item.nbytes:
                self._owners[item.ctypes.data, item.nbytes] = item
        elif isinstance(item, list | set | dict | deque | bytearray):
            self._containers.append((item, item.copy()))
            return [*item, *item.values()] if isinstance(item, dict) else item
        elif isinstance(item, tuple):
            return item
        elif type(item).__module__.startswith(_CHANGING_PACKAGES) and not isinstance(item, _FIXED_TYPES):
            self._objects.append((item, _attributes(item)))
            return self._objects[-1][1].values()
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
            (container.update if isinstance(container, set | dict) else container.extend)(content)
        for item, attributes in self._objects:
            getattr(item, "__dict__", {}).clear()
            for name, value in attributes.items():
                object.__setattr__(item, name, value)
