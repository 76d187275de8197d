"""A whole program's buffers enter a launch's history only when the launch touches them.

The others may be huge, and the host may be writing to them meanwhile.
"""

from collections.abc import Callable, Iterable

from ptxsim.engine.running.launches import LaunchState
from ptxsim.engine.running.observer import Observer
from ptxsim.engine.state.memory import Allocation
from ptxsim.engine.state.snapshot import Snapshot


class Originals(Observer):
    """Keeps what each buffer held at its first touch. It must come before the other observers."""

    def __init__(self, is_buffer: Callable[[object], bool], budget: int) -> None:
        self._is_buffer, self._budget = is_buffer, budget
        self._kept: dict[object, Snapshot] = {}
        self.is_looking_ahead = False  # what is touched then must be put back, whatever the budget

    def parts(self) -> list[object]:
        return []

    @property
    def size(self) -> int:
        return sum(snapshot.size for snapshot in self._kept.values())

    @property
    def is_complete(self) -> bool:
        return self.size <= self._budget

    def memory_reached(self, launch: LaunchState, allocation: Allocation) -> None:
        if self.leaves_out(allocation):
            snapshot = self._kept[allocation] = Snapshot([allocation])
            if self.is_complete or self.is_looking_ahead:
                snapshot.fill()

    def leaves_out(self, item: object) -> bool:
        return self._is_buffer(item) and item not in self._kept

    def forget(self) -> None:
        self._kept.clear()

    def restore(self) -> None:
        for snapshot in self._kept.values():
            snapshot.restore()


class TouchedSnapshot(Snapshot):
    """Of the buffers, only those touched so far. Restoring it undoes later touches too."""

    def __init__(self, roots: Iterable[object], originals: Originals) -> None:
        self._originals = originals
        super().__init__(roots)

    def _visit(self, item: object) -> Iterable[object]:
        return () if self._originals.leaves_out(item) else super()._visit(item)

    def restore(self) -> None:
        self._originals.restore()
        super().restore()
