"""What happens as the loader brings each file into a process, and what is said of one that cannot run."""

from functools import lru_cache
from pathlib import Path

from ptxsim.cuda.api.call import Call
from ptxsim.cuda.api.closed import CLOSED_LIBRARIES, cannot_run
from ptxsim.cuda.api.intercepted import library_patches
from ptxsim.cuda.api.patches import jump_to, patch
from ptxsim.cuda.api.table import serves
from ptxsim.cuda.errors import CudaError, Status
from ptxsim.cuda.standins.names import NUMBERS, OBJECT_LOADED, Stub
from ptxsim.cuda.state.signals import Steps
from ptxsim.report import LaunchError
from ptxsim.sources.binaries.elf import Elf, Symbol

_COMPILERS = ("libnvrtc", "libnvJitLink", "libnvvm")  # they ask too, and do well without an answer


def _of_stripped(elf: Elf, name: str) -> dict[str, Symbol]:
    """The quick questions come first, since every library of the program gets here."""
    if not elf.has_device_code or name.startswith(tuple(CLOSED_LIBRARIES)):
        return {}
    if any(one.startswith("libcudart") for one in elf.needed) or not elf.has_static_runtime:
        return {}
    from ptxsim.sources.binaries.stripped import recognized_functions

    return recognized_functions(elf)


@lru_cache(maxsize=4096)
def _static_runtime(path: Path, version_of_file: object) -> dict[int, Stub]:
    """The address, as the file has it, of each function of the runtime that is linked into it."""
    elf = Elf.open(path)
    if not elf:
        return {}
    functions = _of_stripped(elf, path.name) if elf.is_stripped else elf.runtime_functions()
    version = 12 if "cudaGetDeviceProperties_v2" in functions else 13
    stubs = {symbol.address: Stub(name, version) for name, symbol in functions.items()}
    return {address: stub for address, stub in stubs.items() if stub in NUMBERS}


@serves(OBJECT_LOADED, needs_device=False)
def object_loaded(call: Call) -> Steps[None]:
    """The C library's start-up code calls this hook from each file, before the file's own constructors."""
    mappings = call.process.mappings
    mappings.refresh()
    if code := mappings.at(call.caller):
        try:
            found = code.path.stat()
            stubs = _static_runtime(code.path, (found.st_ino, found.st_mtime_ns))
            patches = {address: jump_to(call.process.stub_address(stub)) for address, stub in stubs.items()}
            patches |= library_patches(call, code.path)
        except (OSError, LaunchError):
            return
        if patches:
            yield from patch(call, code, patches)


@serves("cuGetExportTable", "cudaGetExportTable", needs_device=False)
def export_table(call: Call) -> None:
    """Its callers want the driver's private interface, which is not imitated."""
    code = call.process.mappings.at(call.caller)
    name = code.path.name if code else "the program"
    if name.startswith(_COMPILERS):
        raise CudaError(Status.NOT_SUPPORTED)
    if library := next((title for start, title in CLOSED_LIBRARIES.items() if name.startswith(start)), None):
        notice = cannot_run(library)
    elif name.startswith("libcupti"):
        notice = (
            "CUPTI needs a real GPU, so a profiler such as `torch.profiler` records no kernels here. "
            "Profile on a GPU, or record only the CPU's activities"
        )
    elif name.startswith("libcudart"):
        notice = f"the program opens its own {name}, which needs a real driver. Open it without a path"
    else:
        notice = (
            f"{name} needs the driver's private interface, as a stripped copy of the CUDA runtime does, "
            "so its calls fail. Build it with `-cudart shared`, do not strip it, or put the nvcc that built "
            "it on PATH"
        )
    raise CudaError(Status.NOT_SUPPORTED, notice)
