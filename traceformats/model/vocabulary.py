"""What the names of calls and operations say, whichever format carries them."""

import re

import polars as pl

from traceformats.model.columns import relabel
from traceformats.model.tables import OperationKind

ASYNC_COPY = "async-copy"
"""The name of a copy that an HSA call started."""

# Each API that a profiler gives a file of its own needs a domain, since a run takes a domain from one file.
_DOMAIN = re.compile(
    r"_*(?:(?P<HIP>hip)|(?P<HSA>hsa)|(?P<CUDA>cu)|(?P<OpenCL>cl)|(?P<RCCL>[nr]ccl)"
    r"|(?P<rocDecode>rocDec)|(?P<rocJPEG>rocJpeg)|(?P<Memory>MEMORY_ALLOCATION_))"
)
_SIDE = "(?:Host|Device|Image|Buffer)"
_OPERATION = re.compile(
    r"(?P<fill>Fill(?:Buffer|Image)|\[CUDA memset\]|CL_COMMAND_\w*FILL\w*)"
    rf"|(?P<copy>Copy(?:{_SIDE}To{_SIDE}\w*|Buffer|Image)?|{ASYNC_COPY}\d*"
    r"|MEMORY_COPY_\w+|\[CUDA .*(?i:memcpy).*\]|CL_COMMAND_\w*(?:READ|WRITE|COPY|MAP|MEMCPY|MIGRATE)\w*)"
    r"|(?P<barrier>Marker|InternalMarker|Barrier|<barrier packet>|Unknown command type"
    r"|CL_COMMAND_(?!\w+_KERNEL|TASK)\w+)"
)
_CUPTI_VERSION = re.compile(r"_v\d{4,}$")


def domain_of(name: str) -> str:
    found = _DOMAIN.match(name)
    return found.lastgroup if found and found.lastgroup else "API"


def kind_of(name: str) -> str:
    """For formats that write kernels and the runtime's own commands in one column."""
    found = _OPERATION.fullmatch(name)
    return found.lastgroup if found and found.lastgroup else "kernel"


def kinds(names: pl.Series) -> pl.Series:
    return relabel(names, kind_of, OperationKind)


def without_cupti_version(name: str) -> str:
    return _CUPTI_VERSION.sub("", name)
