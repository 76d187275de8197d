"""Writes a trace as one page that needs no network. Its markup, style and script are in `page/`."""

import base64
import hashlib
import html
import json
import os
import zlib
from collections.abc import Iterator
from importlib import resources
from string import Template
from typing import Any

import polars as pl

from traceformats.analyses.lanes import lanes
from traceformats.analyses.output import arrows, write_whole
from traceformats.model.columns import relabel
from traceformats.model.tables import Trace
from traceformats.symbols import abbreviations, short_name

_SCRIPTS = ("data.js", "drawing.js", "controls.js")
_LONGEST_LABEL = 120


def write_timeline(trace: Trace, path: str | os.PathLike[str]) -> None:
    write_whole(trace, path, _page(trace))


def _page(trace: Trace) -> Iterator[str]:
    def part(name: str) -> str:
        return (resources.files(__package__) / "page" / name).read_text(encoding="utf-8")

    script = "\n".join(map(part, _SCRIPTS))
    named = trace.files[0].resolve().parent if trace.format == "ctf" else trace.files[0]
    yield Template(part("timeline.html")).substitute(
        title=html.escape(named.name),
        style=part("timeline.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # In base 64 no name can end the element that holds it.
        data=base64.b64encode(zlib.compress(_pack(trace), 1)).decode(),
    )


def _pack(trace: Trace) -> bytes:
    """The length of a JSON header, the header, and the little-endian arrays that it lists."""
    events = lanes(trace)
    layouts = {"stream": events}
    if trace.gpu["queue"].count():
        by_queue = lanes(trace, by="queue")
        if not by_queue["lane"].equals(events["lane"]):
            layouts["queue"] = by_queue
    order = events["start"].arg_sort()
    position = order.arg_sort()
    names, name_ids = _numbered(events["name"])
    kinds, kind_ids = _numbered(events["kind"])
    links = arrows(trace)
    arrays = {
        "gap": events["start"].gather(order).diff().fill_null(0).cast(pl.Float64),
        "duration": (events["end"] - events["start"]).gather(order).cast(pl.Float64),
        "name": name_ids.gather(order),
        "kind": kind_ids.gather(order),
        "source": position.gather(links["source"]),
        "target": position.gather(links["target"]),
    }
    rows: dict[str, list[tuple[Any, ...]]] = {}
    for by, layout in layouts.items():
        arrays[by] = layout.select(pl.struct("rank", "level").rank("dense") - 1).to_series().gather(order)
        distinct = layout.select("rank", "level", "group", "lane", "on_gpu").unique().sort("rank", "level")
        rows[by] = distinct.drop("rank").rows()

    symbols = dict(trace.gpu.group_by("name").agg(pl.col("symbol").unique()).iter_rows())
    short = [short_name(name) if name in symbols else name for name in names]
    labels = abbreviations(short, _LONGEST_LABEL)
    header = {
        "names": names,
        "labels": [labels[name] for name in short],
        "symbols": [sorted(set(symbols.get(name, ())) - {name}) for name in names],
        "kinds": kinds,
        "layouts": rows,
        "skipped": len(trace.skipped),
        "problems": trace.complaints(),
        "arrays": [(name, len(values), values.dtype.is_float()) for name, values in arrays.items()],
    }
    text = json.dumps(header).encode()
    # A browser maps an array of doubles only at a multiple of 8 bytes.
    text += b" " * (-(len(text) + 4) % 8)
    packed = (each.to_numpy().astype("<f8" if each.dtype.is_float() else "<u4") for each in arrays.values())
    return b"".join([len(text).to_bytes(4, "little"), text, *(array.tobytes() for array in packed)])


def _numbered(column: pl.Series) -> tuple[list[str], pl.Series]:
    numbers = {text: number for number, text in enumerate(sorted(column.unique()))}
    return list(numbers), relabel(column, numbers.get, pl.UInt32())
