"""Streams and events, and the order in which queued work may run."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import ClassVar

from ptxsim.cuda.state.signals import Signal
from ptxsim.cuda.state.sites import Site
from ptxsim.engine.running.launches import KernelLaunch
from ptxsim.engine.state.memory import HostWrite

Action = HostWrite | KernelLaunch
NON_BLOCKING = 1  # a stream's flag
_ticks = count(1)


class Operation:
    """Something to do in a stream's order. It is plain data, and can be queued any number of times."""

    is_kernel: ClassVar[bool] = False
    runs_after_fault: ClassVar[bool] = False

    def run(self) -> Iterable[Action | Signal]:
        """An action is complete when the next is asked for. A signal is waited for."""
        return ()


class Timeline:
    """Works that come one after another: a stream, or a chain of a graph's nodes."""

    settled = 0  # the tick of its last work that the host knows to have finished


class Work(Signal):
    """One run of an operation. It is set when it has finished."""

    def __init__(
        self,
        operation: Operation,
        streams: "Streams",
        after: list["Work"],
        timeline: Timeline,
        site: Site | None = None,
    ) -> None:
        super().__init__()
        self.operation, self.streams, self.timeline, self.site = operation, streams, timeline, site
        self.steps: Iterator[Action | Signal] | None = None
        # Once it has started: the last tick of each timeline that it is sure to follow, if not yet settled.
        self.tick = 0
        self.clock: dict[Timeline, int] = {}
        self._after, self._awaited = list(after), len(after) + 1
        for earlier in after:
            earlier.then(self._release)
        self._release()

    def start(self) -> None:
        while self._after:
            self.follow(self._after.pop())
        self.tick = self.clock[self.timeline] = next(_ticks)

    def follow(self, earlier: "Work") -> None:
        for timeline, tick in earlier.clock.items():
            if tick > timeline.settled and tick > self.clock.get(timeline, 0):
                self.clock[timeline] = tick

    def follows(self, earlier: "Work") -> bool:
        return earlier.is_settled or earlier.tick <= self.clock.get(earlier.timeline, 0)

    @property
    def is_settled(self) -> bool:
        return 0 < self.tick <= self.timeline.settled

    def settle(self) -> None:
        """The host has learnt that it has finished, so whatever any thread does next comes after it."""
        for timeline, tick in self.clock.items():
            timeline.settled = max(timeline.settled, tick)

    def _release(self) -> None:
        self._awaited -= 1
        if not self._awaited:
            self.streams.queue.ready.append(self)


class Queue:
    """The work of every process that has nothing left to wait for, oldest first."""

    def __init__(self) -> None:
        self.ready: deque[Work] = deque()
        self.launching: Work | None = None  # whose kernel runs now
        self.conditions: dict[Signal, Callable[[], bool]] = {}  # what streams wait to see in memory

    def test_conditions(self) -> None:
        for signal in [signal for signal, holds in self.conditions.items() if holds()]:
            del self.conditions[signal]
            signal.set()

    def actions(self) -> Iterator[Action]:
        while self.ready:
            yield from self._advance(self.ready.popleft())

    def actions_beside_kernel(self) -> Iterator[Action]:
        while work := next((work for work in self.ready if not work.operation.is_kernel), None):
            self.ready.remove(work)
            yield from self._advance(work)

    def _advance(self, work: Work) -> Iterator[Action]:
        if work.steps is None:
            work.start()
            streams, operation = work.streams, work.operation
            is_dropped = streams.is_abandoned or (streams.fault and not operation.runs_after_fault)
            work.steps = iter(() if is_dropped else operation.run())
        for step in work.steps:
            if isinstance(step, Signal):
                step.then(lambda: self.ready.append(work))
                return
            if isinstance(step, KernelLaunch):
                self.launching = work
                yield step
                self.launching = None
            else:
                yield step
        work.set()


@dataclass(eq=False)
class Stream(Timeline):
    flags: int = 0
    priority: int = 0
    attributes: dict[int, bytes] = field(default_factory=dict)


@dataclass(eq=False)
class Event:
    flags: int = 0
    last: Work | None = None  # its latest record
    seconds: float = 0


class Streams:
    """Those of one context. All work goes through `submit`."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.legacy = Stream()
        self.fault = 0  # the status that a fault has left, which drops all later work
        self.is_abandoned = False  # the process has ended
        self._open: dict[Stream, Work] = {}  # each stream's last work, until it is settled

    def awaited_by(self, stream: Stream) -> list[Work]:
        """The legacy stream and the blocking ones wait for each other. Some of it may have finished."""
        if stream is self.legacy:
            return [work for other, work in self._open.items() if not other.flags & NON_BLOCKING]
        others = (stream,) if stream.flags & NON_BLOCKING else (stream, self.legacy)
        return [self._open[other] for other in others if other in self._open]

    def unsettled(self) -> list[Work]:
        return list(self._open.values())

    def submit(
        self, stream: Stream, operation: Operation, after: Iterable[Work] = (), site: Site | None = None
    ) -> Work:
        work = self._open[stream] = Work(operation, self, [*self.awaited_by(stream), *after], stream, site)
        return work

    def settle(self, works: Iterable[Work]) -> None:
        for work in works:
            work.settle()
        self._open = {s: work for s, work in self._open.items() if not (work.is_settled and work.is_set)}
