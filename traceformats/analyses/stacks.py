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
    markers = markers.select("row", *_FRAME, table=pl.lit("markers", table))
    calls = trace.api.with_row_index("row").select("row", *_FRAME, table=pl.lit("api", table))
    frames = pl.concat([markers, calls])
    ids = pl.col("pid", "tid")
    if max(frames.select(ids.n_unique()).row(0)) > 1 or not (frames["start"].diff() > 0).all():
        # Of two that start together, the longer encloses the other.
        frames = frames.sort(ids, "start", -pl.col("end"), maintain_order=True)
    new_thread = frames.select(pl.any_horizontal(ids.ne_missing(ids.shift()))).to_series()
    starts, ends = frames["start"], frames["end"]
    if ((starts < ends.shift()) & ~new_thread).any():
        return frames.hstack(_nest(starts, ends, new_thread))
    parent, depth = pl.lit(None, pl.Int64), pl.lit(0, pl.Int64)
    return frames.with_columns(parent=parent, depth=depth, self_time=ends - starts)


def _nest(starts: pl.Series, ends: pl.Series, new_thread: pl.Series) -> pl.DataFrame:
    import numpy as np

    start, end = starts.to_numpy(), ends.to_numpy()
    # A frame's parent is the nearest earlier one that outlasts it. If the candidate does not, neither does
    # anything between the candidate and the candidate's own candidate, so all frames jump there at once.
    parent = np.arange(-1, len(start) - 1)
    parent[new_thread.to_numpy()] = -1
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
