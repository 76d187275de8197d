"""Joins the host's checks to the queue of work."""

from dataclasses import dataclass, field

import numpy as np

from ptxsim.cuda.checks.history import Contents, History, Race, Visit
from ptxsim.cuda.checks.touches import ANY_WRITE, STRONG, Touch, Touches, touches_of
from ptxsim.cuda.checks.watches import Watch
from ptxsim.cuda.state.buffers import Buffer, Kind
from ptxsim.cuda.state.context import Place, Simulator
from ptxsim.cuda.state.operations import Copy, Free, HostFunction, Launch, Transfer, WaitValue
from ptxsim.cuda.state.signals import Steps
from ptxsim.cuda.state.streams import Monitor, Stream, Timeline, Work
from ptxsim.cuda.wording import short_name
from ptxsim.engine.running.observer import Observer
from ptxsim.engine.state.memory import Allocation, Bytes

_SHARED_KINDS = (Kind.PINNED, Kind.MANAGED)
_MOST_WATCHES = 16  # for each buffer


@dataclass
class _Running:
    before: dict[Allocation, Contents | None] = field(default_factory=dict)
    touches: list[tuple[Allocation, Touch]] = field(default_factory=list)
    observer: Touches | None = None
    beside: dict[Timeline, int] = field(default_factory=dict)  # the work that ended while this kernel ran


def _name(work: Work) -> str:
    operation = work.operation
    if isinstance(operation, Launch):
        return f"kernel `{short_name(operation.function.name)}`"
    return f"`{work.site.call}`" if work.site else "a copy"


def _host_sees(work: Work, allocation: Allocation | None) -> bool:
    if isinstance(allocation, Buffer):
        return allocation.kind is not Kind.DEVICE
    launch = work.operation
    return not allocation or (
        isinstance(launch, Launch) and allocation.name in launch.function.module.image.managed
    )


class HostChecks(Monitor):
    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self._history = simulator, History()
        self._running: dict[Work, _Running] = {}
        self._kernels: list[Work] = []  # those of them that are launches
        self._spare_marks: list[Bytes] = []
        self._watches: dict[Allocation, list[Watch]] = {}  # the oldest first

    def observers(self, work: Work) -> list[Observer]:
        if not work.streams.may_race(work.timeline):
            return []
        running = self._running[work]

        def is_wanted(allocation: Allocation) -> bool:
            if allocation not in running.before:
                running.before[allocation] = self._history.contested(work, allocation, 0, allocation.size)
            return work.streams.may_overlap(work.timeline) or _host_sees(work, allocation)

        running.observer = Touches(is_wanted, self._spare_marks)
        return [running.observer]

    def starts(self, work: Work) -> None:
        operation, running = work.operation, self._running.setdefault(work, _Running())
        if isinstance(operation, Launch):
            self._kernels.append(work)
        elif isinstance(operation, HostFunction):
            self._tells_host(work)
        elif work.streams.may_overlap(work.timeline) or self._watches:
            running.touches = touches_of(operation)
            for allocation, touch in running.touches:
                if touch.kinds & ANY_WRITE and not isinstance(operation, Free):
                    running.before[allocation] = self._history.contested(
                        work, allocation, touch.start, touch.end
                    )
        if isinstance(operation, Copy) and not self._kernels:
            self._check_written(work, operation)

    def ends(self, work: Work) -> None:
        operation, running = work.operation, self._running.pop(work)
        if isinstance(operation, Launch):
            self._kernels.remove(work)
        for kernel in self._kernels:
            beside = self._running[kernel].beside
            beside |= {
                timeline: tick for timeline, tick in work.clock.items() if tick > beside.get(timeline, 0)
            }
        touches = running.observer.take() if running.observer else running.touches
        if work.streams.fault or (isinstance(operation, Launch) and not running.observer):
            return self._tells_host(work)
        for allocation, touch in touches:
            self._history.follow_signals(work, allocation, touch)
        flags = [allocation for allocation, touch in touches if touch.kinds & STRONG]
        if flags and running.beside:  # it may have waited for any of that, and any of that for it
            work.follow(running.beside)
        if (flags and running.beside) or any(_host_sees(work, allocation) for allocation in flags):
            return self._tells_host(work)
        if isinstance(operation, HostFunction | WaitValue):  # the host may have held it up
            self._watches.clear()
        for allocation, touch in touches:
            self._visit(Visit(work, touch), allocation, running.before.get(allocation))

    def _tells_host(self, work: Work) -> None:
        """It may have met the host in a way that no call shows."""
        work.settle()
        self._watches.clear()

    def _visit(self, visit: Visit, allocation: Allocation, before: Contents | None) -> None:
        for watch in self._watches.get(allocation, ()):
            if watch.work is visit.work and not watch.touch:
                watch.touch = visit.touch
            else:
                watch.excuse(visit.touch)
        if visit.work.streams.may_overlap(visit.work.timeline):
            if race := self._history.race(visit, allocation, before):
                self._report(visit.work, allocation, race)
            self._history.add(allocation, visit)

    def _report(self, work: Work, allocation: Allocation, race: Race) -> None:
        def words() -> str:
            verb = "writes" if race.writes else "reads"
            what = f"{verb} `{allocation.name}+{race.offset}`"
            what = f"frees `{allocation.name}`" if isinstance(work.operation, Free) else what
            other = _name(race.earlier) + (race.earlier.site.where if race.earlier.site else "")
            did = "writes" if race.earlier_wrote else "reads"
            is_stream = isinstance(work.timeline, Stream)
            where = "in another stream" if is_stream else "beside it"
            return f"{_name(work)} {what}, which {other} {did} {where}, with nothing to order the two"

        self._simulator.report("race", work.site, words, race.earlier.site)

    def _check_written(self, work: Work, copy: Copy) -> None:
        """Only if nothing that it copies was written: padding and spare room are often copied."""
        (source, start), extent = copy.source.place, copy.extent
        if not source or source.undefined is False or not _host_sees(work, copy.target.place.allocation):
            return
        if isinstance(source.undefined, np.ndarray):
            strides = copy.source.slice_pitch, copy.source.pitch, 1
            if not source.undefined[start] or not (
                np.ndarray(extent[::-1], np.bool_, source.undefined, start, strides).all()
            ):
                return
        self._simulator.report(
            "uninitialized",
            work.site,
            lambda: (
                f"{_name(work)} copies {extent.size:,} bytes of `{source.name}` to the host, "
                "and nothing has written any of them"
            ),
        )

    # The host's own accesses

    def _given(self, work: Work) -> list[Place]:
        operation = work.operation
        if isinstance(operation, Launch):
            words = (
                word for one in operation.arguments if len(one) % 8 == 0 for word in memoryview(one).cast("Q")
            )
            found = ((operation.process.context.allocation_at(word), word) for word in words)
            return [Place(buffer, word - buffer.address) for buffer, word in found if buffer]
        if isinstance(operation, Copy):
            return [operation.source.place, operation.target.place]
        return [operation.target.place] if isinstance(operation, Transfer) else []

    def host_goes_on(self, work: Work, pid: int) -> Steps[None]:
        shared = {b: at for b, at in self._given(work) if isinstance(b, Buffer) and b.kind in _SHARED_KINDS}
        watches = [
            Watch(work, buffer, offset) for buffer, offset in shared.items() if buffer.data is not None
        ]
        for watch in watches:
            self._add(watch)
        for watch in watches:
            if not (
                isinstance(work.operation, Copy) and watch.buffer is work.operation.source.place.allocation
            ):
                yield from watch.drop_pages(pid)

    def _add(self, watch: Watch) -> None:
        """A buffer that is used in slices has a watch for each."""
        earlier = self._watches.get(watch.buffer, [])
        kept = [old for old in earlier if not watch.repeats(old)][1 - _MOST_WATCHES :]
        for old in earlier:
            if old not in kept or watch.overlaps(old):  # to drop the pages again wipes out the host's loads
                self._judge(old)
        self._watches[watch.buffer] = [*kept, watch]

    def host_waited(self) -> None:
        self._history.host_waited()
        watched, self._watches = self._watches, {}
        for buffer, watches in watched.items():
            for watch in watches:
                if watch.work.is_settled:
                    self._judge(watch)
                else:
                    self._watches.setdefault(buffer, []).append(watch)

    def _judge(self, watch: Watch) -> None:
        if self._kernels:  # one of them may have written the buffer, or told the host to go on
            return
        if (offset := watch.first_store()) is not None:
            verb, place, other_verb = "writes", f"+{offset}", "reads"
        elif watch.saw_early_use():
            verb, place, other_verb = "reads or writes", "", "writes"
        else:
            return
        self._simulator.report(
            "race",
            watch.work.site,
            lambda: (
                f"{_name(watch.work)} {other_verb} `{watch.buffer.name}{place}`, "
                f"and the host {verb} it without waiting for that"
            ),
        )
