"""Call stacks: the API calls and the marker ranges of each thread, nested."""

import polars as pl

from traceformats.model.tables import Trace

_FRAME = ("name", "pid", "tid", "start", "end")


def call_stacks(trace: Trace) -> pl.DataFrame:
    """One row for each call and nesting marker, by thread and time.

    `table` is `api` or `markers`, and `row` the place there. `parent` is the row of this result that encloses
    it, `depth` counts from 0, and `self_time` is the time not spent in a child.
    """
    table = pl.Enum(["markers", "api"])
    markers = trace.markers.with_row_index("row").filter(pl.col("kind").is_in(["range", "operator"]))
    frames = pl.concat(
        [
            markers.select("row", *_FRAME, table=pl.lit("markers", table)),
            trace.api.with_row_index("row").select("row", *_FRAME, table=pl.lit("api", table)),
        ]
    )
    frames = _by_thread_and_time(frames)
    new_thread = pl.col("pid").ne_missing(pl.col("pid").shift()) | pl.col("tid").ne_missing(
        pl.col("tid").shift()
    )
    thread = frames.select(new_thread.cum_sum()).to_series()
    duration = pl.col("end") - pl.col("start")
    overlaps = (pl.col("start") < pl.col("end").shift()) & ~new_thread
    if not frames.select(overlaps.any()).item():
        return frames.with_columns(
            parent=pl.lit(None, pl.Int64), depth=pl.lit(0, pl.Int64), self_time=duration
        )
    return frames.hstack(_nest(frames["start"], frames["end"], thread))


def _by_thread_and_time(frames: pl.DataFrame) -> pl.DataFrame:
    """Of two that start together, the longer encloses the other."""
    one_thread = frames["tid"].n_unique() <= 1 and frames["pid"].n_unique() <= 1
    if one_thread and (frames["start"].diff() > 0).all():
        return frames
    return frames.sort(
        "pid", "tid", "start", "end", descending=[False, False, False, True], maintain_order=True
    )


def _nest(starts: pl.Series, ends: pl.Series, threads: pl.Series) -> pl.DataFrame:
    import numpy as np

    start, end, thread = starts.to_numpy(), ends.to_numpy(), threads.to_numpy()
    # A frame's parent is the nearest earlier one that outlasts it. If the candidate does not, neither does
    # anything between the candidate and the candidate's own candidate, so all frames jump there at once.
    parent = np.arange(-1, len(start) - 1)
    parent[np.flatnonzero(thread[1:] != thread[:-1]) + 1] = -1
    searching = np.flatnonzero(parent >= 0)
    while len(searching):
        until = end[parent[searching]]
        searching = searching[(until < end[searching]) | (until <= start[searching])]
        parent[searching] = parent[parent[searching]]
        searching = searching[parent[searching] >= 0]

    depth, ancestor = (parent >= 0).astype(np.int64), parent.copy()
    while len(climbing := np.flatnonzero(ancestor >= 0)):
        depth[climbing] += depth[ancestor[climbing]]
        ancestor[climbing] = ancestor[ancestor[climbing]]

    children = np.flatnonzero(parent >= 0)
    own = end - start
    np.subtract.at(own, parent[children], own[children])
    nested = pl.DataFrame({"parent": parent, "depth": depth, "self_time": np.maximum(own, 0)})
    return nested.with_columns(pl.col("parent").replace(-1, None))
