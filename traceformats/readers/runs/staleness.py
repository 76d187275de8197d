"""Tells the files of one run from those that another run left under the same prefix."""

from typing import cast

import polars as pl

from traceformats.model.tables import Trace

_SECOND = 10**9
_MAX_CLOCK_SKEW = _SECOND // 10
_MAX_GAP_OF_STRANGERS = _SECOND
_MAX_GAP = 600 * _SECOND
_TIME_TO_EXIT = 5 * _SECOND


def is_same_run(one: Trace, other: Trace) -> bool | None:
    """None if there are no times to go by."""
    if not (_values(one, "start").count() and _values(other, "start").count()):
        return None
    earlier, later = sorted((one, other), key=_span)
    (_, end), (next_start, next_end) = _span(earlier), _span(later)
    gap = next_start - end
    if gap <= _MAX_CLOCK_SKEW:
        return True
    # A process numbers its calls as it makes them, so ids that start again are another's.
    before, after = (_values(each, "correlation").replace(0, None) for each in (earlier, later))
    if before.count() and (after <= before.max()).any():
        return False
    # rocprofv3 writes its files together as it ends, so two runs' files differ in age as they do in times.
    # Files that were copied have about the same age, and one that was saved again has an unrelated one.
    if later.format.startswith("rocprofv3") and earlier.files[0].exists() and later.files[0].exists():
        apart = later.files[0].stat().st_mtime_ns - earlier.files[0].stat().st_mtime_ns
        if max(next_end - next_start, gap // 2, _SECOND // 2) < apart < next_end - end + _TIME_TO_EXIT:
            return False
    # Process ids come last, since every fresh container has the same. A main thread has its process's id.
    owners = [_ids(each, "pid", "tid") for each in (one, other)]
    if gap > _MAX_GAP_OF_STRANGERS and all(owners) and not owners[0] & owners[1]:
        return False
    return gap <= _MAX_GAP or bool(_ids(one, "pid") & _ids(other, "pid"))


def _values(trace: Trace, *columns: str) -> pl.Series:
    return pl.concat([table[name] for table in trace.tables().values() for name in columns if name in table])


def _span(trace: Trace) -> tuple[int, int]:
    times = _values(trace, "start", "end")
    return cast(int, times.min()), cast(int, times.max())


def _ids(trace: Trace, *columns: str) -> set[int]:
    return set(_values(trace, *columns).unique()) - {0, None}
