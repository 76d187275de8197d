"""Streams and events, and the order in which queued work may run."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from ptxsim.cuda.state.signals import Signal
from ptxsim.engine.running.launches import KernelLaunch
from ptxsim.engine.state.memory import HostWrite

Action = HostWrite | KernelLaunch
NON_BLOCKING = 1  # a stream's flag


class Operation:
    """Something to do in a stream's order. It is plain data, and can be queued any number of times."""

    is_kernel: ClassVar[bool] = False
    runs_after_fault: ClassVar[bool] = False

    def run(self) -> Iterable[Action | Signal]:
        """An action is complete when the next is asked for. A signal is waited for."""
        return ()


class Work(Signal):
    """One run of an operation. It is set when it has finished."""

    def __init__(self, operation: Operation, streams: "Streams", after: Iterable[Signal]) -> None:
        super().__init__()
        self.operation, self.streams = operation, streams
        self.steps: Iterator[Action | Signal] | None = None
        self._awaited = 1
        for earlier in after:
            self._awaited += 1
            earlier.then(self._release)
        self._release()

    def _release(self) -> None:
        self._awaited -= 1
        if not self._awaited:
            self.streams.queue.ready.append(self)


class Queue:
    """The work of every process that has nothing left to wait for, oldest first."""

    def __init__(self) -> None:
        self.ready: deque[Work] = deque()
        self.launching: Work | None = None  # whose kernel runs now

    def actions(self) -> Iterator[Action]:
        while self.ready:
            yield from self._advance(self.ready.popleft())

    def actions_beside_kernel(self) -> Iterator[Action]:
        while work := next((work for work in self.ready if not work.operation.is_kernel), None):
            self.ready.remove(work)
            yield from self._advance(work)

    def _advance(self, work: Work) -> Iterator[Action]:
        if work.steps is None:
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
class Stream:
    flags: int = 0
    priority: int = 0
    attributes: dict[int, bytes] = field(default_factory=dict)
    last: Work | None = None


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
        self._busy: dict[Stream, Work] = {}

    def awaited_by(self, stream: Stream) -> list[Work]:
        """The legacy stream and the blocking ones wait for each other."""
        if stream is self.legacy:
            return [work for other, work in self._busy.items() if not other.flags & NON_BLOCKING]
        others = (stream,) if stream.flags & NON_BLOCKING else (stream, self.legacy)
        return [self._busy[other] for other in others if other in self._busy]

    def unfinished(self) -> list[Work]:
        return list(self._busy.values())

    def submit(self, stream: Stream, operation: Operation, after: Iterable[Signal] = ()) -> Work:
        work = stream.last = Work(operation, self, [*self.awaited_by(stream), *after])
        self._busy[stream] = work
        work.then(lambda: stream.last is work and self._busy.pop(stream))
        return work
