"""Tells the files of one run from those that another run left under the same prefix."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import polars as pl

from traceformats.model.tables import Trace

_SECOND = 10**9
_MAX_CLOCK_SKEW = _SECOND // 10
_MAX_GAP_OF_STRANGERS = _SECOND
_MAX_GAP = 600 * _SECOND
_TIME_TO_EXIT = 5 * _SECOND


@dataclass
class _Evidence:
    trace: Trace

    def values(self, column: str) -> pl.Series:
        return pl.concat([table[column] for table in self.trace.tables().values() if column in table])

    @cached_property
    def first(self) -> int:
        return cast(int, self.values("start").min())

    @cached_property
    def last(self) -> int:
        return cast(int, pl.concat([self.values("start"), self.values("end")]).max())

    def ids(self, column: str) -> set[int]:
        return set(self.values(column).unique().drop_nulls()) - {0}


def is_same_run(one: Trace, other: Trace) -> bool | None:
    """None if there are no times to go by."""
    both = _Evidence(one), _Evidence(other)
    if not all(each.values("start").count() for each in both):
        return None
    earlier, later = sorted(both, key=lambda each: each.first)
    gap = later.first - earlier.last
    if gap <= _MAX_CLOCK_SKEW:
        return True
    # Every run in a fresh container has the same process id, so a shared one does not outweigh these two.
    if _ids_start_again(earlier, later) or _was_saved_in_between(earlier, later):
        return False
    # A main thread has its process's id, and some files give only the one or the other.
    owners = [each.ids("pid") | each.ids("tid") for each in both]
    if gap > _MAX_GAP_OF_STRANGERS and all(owners) and not owners[0] & owners[1]:
        return False
    return gap <= _MAX_GAP or bool(earlier.ids("pid") & later.ids("pid"))


def _ids_start_again(earlier: _Evidence, later: _Evidence) -> bool:
    """A process numbers its calls as it makes them."""
    before, after = (each.values("correlation").replace(0, None) for each in (earlier, later))
    return bool(before.count() and after.count() and (after <= before.max()).any())


def _was_saved_in_between(earlier: _Evidence, later: _Evidence) -> bool:
    """rocprofv3 writes its files together as it ends, so two runs' files are as far apart in age as in times.

    Files that were copied have about the same age, and one that was saved again has an unrelated one.
    """
    files = earlier.trace.files[0], later.trace.files[0]
    if not (later.trace.format.startswith("rocprofv3") and all(file.exists() for file in files)):
        return False
    apart = files[1].stat().st_mtime_ns - files[0].stat().st_mtime_ns
    least = max(later.last - later.first, (later.first - earlier.last) // 2, _SECOND // 2)
    return least < apart < later.last - earlier.last + _TIME_TO_EXIT
