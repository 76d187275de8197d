"""The frame of Chrome's trace JSON, which Kineto and rocprof v1 fill with events of their own."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from traceformats.readers.collector import Collector
from traceformats.readers.containers.json_stream import Batch, CutShort, JsonStream
from traceformats.readers.containers.source import Source

T = TypeVar("T")

_OPENING = re.compile(rb"\[")
_LANDMARK = re.compile(
    rb'"(?:traceEvents"\s*:\s*\[|baseTimeNanoseconds"\s*:\s*"?(?P<base>\d{1,19}))|(?P<stray>\}\s*,\s*(?=\{\s*"ph"))'
)


OTHER_WRITER = (
    "its events are Chrome trace JSON, but not as PyTorch or rocprof writes GPU work; open it at "
    "ui.perfetto.dev, or name the profiler's own file, such as the .rpd that rpd2tracing was given"
)


class LooseEvent(msgspec.Struct, gc=False):
    cat: str = ""
    name: str | None = None
    pid: int | str | None = None
    args: dict[str, Any] | None = None


def read_again(source: Source) -> Iterator[Batch[LooseEvent]]:
    """For counters, whose keys cannot be declared. Damage is not reported a second time."""
    return ChromeJson(source, Collector(source.path)).events(LooseEvent)


class ChromeJson:
    """Finds the events by searching, because what surrounds them is often no more valid than they are."""

    def __init__(self, source: Source, out: Collector) -> None:
        self._stream = JsonStream(source, out)
        opening = source.head_text.lstrip()[:1]
        self._is_bare_array = opening == "["
        self.is_headless = opening == ","
        self.base_time = 0
        """Known only once the events have been read: it may follow them."""

    def events(self, event: type[T]) -> Iterator[Batch[T]]:
        stream = self._stream
        try:
            if self.is_headless or (self._is_bare_array and stream.seek(_OPENING)):
                yield from stream.records(event)
            while landmark := stream.seek(_LANDMARK):
                if landmark["base"]:
                    self.base_time = min(int(landmark["base"]), 2**62)
                    continue
                if landmark["stray"]:
                    stream.report("broken-record", "events go on here, after damage that seemed to end them")
                yield from stream.records(event)
            if not stream.ends_properly():
                raise CutShort
        except CutShort:
            stream.report_cut()
