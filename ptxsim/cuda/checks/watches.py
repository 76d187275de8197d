"""Sees the host's own loads and stores in pinned and managed memory, without disturbing them.

A store shows in the contents. For a load, the program drops its mapping of some pages, which loses no data,
and the system tells later which it has mapped again.
"""

import mmap
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from ptxsim.cuda.checks.touches import ANY_WRITE, READ, WRITE, Touch
from ptxsim.cuda.state.buffers import Buffer
from ptxsim.cuda.state.signals import Steps, libc
from ptxsim.cuda.state.streams import Work
from ptxsim.engine.state.memory import aligned

_SPAN = 64 << 10  # one load maps all the pages of an aligned range of this size
_MOST_WATCHED = 4 * _SPAN
_IS_MAPPED = 63  # a bit of a page's entry


@cache
def _has_small_pages() -> bool:
    folder = Path("/sys/kernel/mm/transparent_hugepage")
    with suppress(OSError):
        settings = "".join(file.read_text() for file in folder.glob("**/shmem_enabled"))
        return not any(f"[{word}]" in settings for word in ("always", "within_size", "force"))
    return False


class Watch:
    """Of the start of what one piece of work is given, from its call until the host has waited for it."""

    def __init__(self, work: Work, buffer: Buffer, offset: int) -> None:
        assert buffer.data is not None
        self.work, self.buffer, self._start = work, buffer, offset - offset % _SPAN
        self._end = min(self._start + _MOST_WATCHED, buffer.size)
        self._offset = offset
        self._contents = buffer.data[self._start : self._end].copy()
        self.touch: Touch | None = None  # the work's, once it has finished
        self._pid = 0  # of the process, once it has dropped its pages

    def overlaps(self, other: "Watch") -> bool:
        return self._start < other._end and other._start < self._end

    def repeats(self, other: "Watch") -> bool:
        return self._offset == other._offset and self.work.timeline is other.work.timeline

    def excuse(self, touch: Touch) -> None:
        """What other work has just written is no store of the host's."""
        start, end = max(self._start, touch.start), min(self._end, touch.end)
        if start < end and touch.kinds & ANY_WRITE and self.buffer.data is not None:
            known = self._contents[start - self._start : end - self._start]
            is_written = touch.is_uniform or touch.between(start, end) & ANY_WRITE != 0
            np.copyto(known, self.buffer.data[start:end], where=is_written)

    def drop_pages(self, pid: int) -> Steps[None]:
        if _has_small_pages():
            start, size = self.buffer.address + self._start, self._end - self._start
            if not (yield libc("madvise", start, size, mmap.MADV_DONTNEED)) & 0xFFFFFFFF:
                self._pid = pid

    def first_store(self) -> int | None:
        """Among the bytes that the work only reads."""
        if not self.touch or self.buffer.data is None:
            return None
        start, end = max(self._start, self.touch.start), min(self._end, self.touch.end)
        if start >= end or not self.touch.kinds & READ:
            return None
        changed = self._contents[start - self._start : end - self._start] != self.buffer.data[start:end]
        hits = changed & (self.touch.between(start, end) == READ) if changed.any() else changed
        return start + int(hits.argmax()) if hits.any() else None

    def saw_early_use(self) -> bool:
        """Whether the host touched a span of which the work writes every byte."""
        if not (self.touch and self.touch.kinds & WRITE and self._pid):
            return False
        if len(self.touch.marks) < (self._end - self._start - 1) % _SPAN + 1:  # less than the last span
            return False
        for start in {self._start + page * mmap.PAGESIZE // _SPAN * _SPAN for page in self._mapped_pages()}:
            end = min(start + _SPAN, self._end)
            is_inside = self.touch.start <= start and end <= self.touch.end
            if is_inside and (self.touch.between(start, end) & WRITE).all():
                return True
        return False

    def _mapped_pages(self) -> list[int]:
        first = (self.buffer.address + self._start) // mmap.PAGESIZE
        count = aligned(self._end - self._start, mmap.PAGESIZE) // mmap.PAGESIZE
        with suppress(OSError), open(f"/proc/{self._pid}/pagemap", "rb", 0) as file:  # noqa: PTH123
            entries = memoryview(os.pread(file.fileno(), 8 * count, 8 * first)).cast("Q")
            return [page for page, entry in enumerate(entries) if entry >> _IS_MAPPED]
        return []
