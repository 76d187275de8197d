"""Finds, by their names, the files that one profiler run wrote."""

import re
from pathlib import Path

_KINDS_V3 = (
    r"results|counter_collection(?:_trace)?|regions_trace"
    r"|(?:kernel|memory_copy|memory_allocation|(?:hip|hsa|marker|rccl|rocdecode|rocjpeg)(?:_core)?(?:_api)?)"
    r"_(?:trace|stats)"
)
_KINDS_NSYS = r"(?:cuda_(?:gpu|api)|nvtx_pushpop|nvtx_startend)_trace|gputrace|cudaapitrace|nvtxpptrace"
_SUMS_NSYS = r"(?:cuda_gpu_kern|cuda_gpu_mem_time|cuda_api|nvtx)_sum"

# What the groups match is the same in all the files of a run.
_NAMES = {
    "roctracer": r"(.*?)(?:hip_api|hsa_api|hcc_ops|async_copy|roctx)_trace\.txt",
    "rocprof": r"(.+?)(?:\.(?:hip_|hsa_|copy_)?stats)?\.(?:csv|json|db)",
    "rocprofv2": r"(.*?)(?:results|(?:hip_api|hsa_api|hcc_ops|async_copy|roctx)_trace)(.*)\.csv",
    "rocprofv3": rf"(?:(.*?)_)??(?:{_KINDS_V3})\.(?:csv|json|db)",
    "nsys": rf"(?!(?:{_KINDS_NSYS}|{_SUMS_NSYS})\.)(.+?)(?:\.sqlite|_(?:{_KINDS_NSYS}|{_SUMS_NSYS})\.csv)",
}


def run_of(path: Path, profiler: str) -> tuple[str, ...] | None:
    """None for a name that the profiler does not give, and for a profiler that writes a single file."""
    found = profiler in _NAMES and re.fullmatch(_NAMES[profiler], path.name.removesuffix(".gz"))
    return found.groups("") if found else None


def siblings_of(path: Path, *profilers: str) -> list[Path]:
    """By the names that these profilers give, or any if none is named."""
    runs = {profiler: run for profiler in profilers or _NAMES if (run := run_of(path, profiler))}
    # Unlike `iterdir`, this finds nothing in a folder that is missing or may not be listed.
    others = (other for other in path.parent.glob("*") if other.name != path.name) if runs else ()
    named = (other for other in others if any(run_of(other, its) == run for its, run in runs.items()))
    return sorted(filter(Path.is_file, named))
