"""Mends what shows only when the tables of a run are side by side."""

import polars as pl

from traceformats.model.columns import distinct, matches, spread
from traceformats.model.tables import Trace
from traceformats.model.vocabulary import ASYNC_COPY

_ID = pl.col("correlation")


def separate_hsa_ids(trace: Trace) -> None:
    """roctracer numbers HIP's calls and HSA's apart. HSA's copies and their calls get negative ids here.

    Older versions give a copy no call's id, but count a process's copies from 0.
    """
    is_copy = matches(trace.gpu["name"], lambda name: name.startswith(ASYNC_COPY))
    if not is_copy.any() and "HSA" not in distinct(trace.api["domain"]):
        return
    starts_copy = matches(trace.api["name"], lambda name: "hsa_amd_memory_async_copy" in name)
    copies, calls = trace.gpu.filter(is_copy), trace.api.filter(starts_copy)
    copy_id, call_id = _ID, _ID
    if copies["correlation"].min() == 0:
        copy_id = _ID + 1
        # With a call or a copy missing, the nth copy might not be the nth call's.
        agree = calls.height == copies.height and calls["pid"].n_unique() == copies["pid"].n_unique()
        nth = calls.select(pl.col("start").rank("ordinal").over("pid").cast(pl.Int64)).to_series()
        call_id = pl.when(agree).then(spread(nth, starts_copy.arg_true(), trace.api.height))
    trace.gpu = trace.gpu.with_columns(correlation=pl.when(is_copy).then(-copy_id).otherwise(_ID))
    new_id = pl.when(starts_copy).then(-call_id).when(pl.col("domain") != "HSA").then(_ID)
    trace.api = trace.api.with_columns(correlation=new_id)


def drop_repeated_allocations(trace: Trace) -> None:
    """rocprofv3 records an allocation beside the call that made it, and their time must count once."""
    is_allocation = pl.col("domain") == "Memory"
    apis = {*distinct(trace.api["domain"]), *trace.totals["part"]}
    if "Memory" in apis and apis & {"HIP", "HSA"}:
        has_call = _ID.is_in(_ID.filter(~is_allocation).implode()).fill_null(False)
        trace.api = trace.api.filter(~(is_allocation & has_call))
        trace.totals = trace.totals.filter(pl.col("part") != "Memory")
