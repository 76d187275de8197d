"""What happens as the loader brings each file into a process: a static runtime in it is redirected."""

import mmap
import struct
from functools import lru_cache
from pathlib import Path

from ptxsim.cuda.api.call import Call
from ptxsim.cuda.api.table import serves
from ptxsim.cuda.errors import CudaError, Status
from ptxsim.cuda.host.mappings import Mapping
from ptxsim.cuda.standins.names import NUMBERS, OBJECT_LOADED, Stub
from ptxsim.cuda.state.signals import Steps, libc
from ptxsim.report import LaunchError
from ptxsim.sources.binaries.elf import Elf

_JUMP = struct.Struct("<2sQ2s")  # shorter than the 16 bytes that the runtime's functions are aligned to
_LIBRARIES = {
    "libcublas": "cuBLAS",
    "libcudnn": "cuDNN",
    "libcufft": "cuFFT",
    "libcurand": "cuRAND",
    "libcusolver": "cuSOLVER",
    "libcusparse": "cuSPARSE",
    "libcutensor": "cuTENSOR",
    "libnccl": "NCCL",
    "libnpp": "NPP",
    "libnvjpeg": "nvJPEG",
}
_COMPILERS = ("libnvrtc", "libnvJitLink", "libnvvm")  # they ask too, and do well without an answer


@lru_cache(maxsize=4096)
def _static_runtime(path: Path, version_of_file: object) -> dict[int, Stub]:
    """The address, as the file has it, of each function of the runtime that is linked into it."""
    elf = Elf.open(path)
    if not elf or elf.is_stripped:
        return {}
    functions = elf.runtime_functions()
    version = 12 if "cudaGetDeviceProperties_v2" in functions else 13
    stubs = {symbol.address: Stub(name, version) for name, symbol in functions.items()}
    return {address: stub for address, stub in stubs.items() if stub in NUMBERS}


def _redirect(call: Call, code: Mapping, stubs: dict[int, Stub]) -> Steps[None]:
    first = min(stubs) - min(stubs) % mmap.PAGESIZE
    elf = Elf.open(code.path)
    in_file = elf.address_of(call.caller - code.start + code.offset) if elf else None
    assert in_file is not None
    start, size = call.caller - in_file + first, max(stubs) + _JUMP.size - first
    text = bytearray(call.memory.read(start, size))
    for address, stub in stubs.items():
        _JUMP.pack_into(text, address - first, b"\x48\xb8", call.process.stub_address(stub), b"\xff\xe0")
    yield libc("mprotect", start, size, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    call.memory.write(start, bytes(text))
    yield libc("mprotect", start, size, mmap.PROT_READ | mmap.PROT_EXEC)


@serves(OBJECT_LOADED, needs_device=False)
def object_loaded(call: Call) -> Steps[None]:
    """The C library's start-up code calls this hook from each file, before the file's own constructors."""
    mappings = call.process.mappings
    mappings.refresh()
    if code := mappings.at(call.caller):
        try:
            found = code.path.stat()
            stubs = _static_runtime(code.path, (found.st_ino, found.st_mtime_ns))
        except (OSError, LaunchError):
            return
        if stubs:
            yield from _redirect(call, code, stubs)


@serves("cuGetExportTable", "cudaGetExportTable", needs_device=False)
def export_table(call: Call) -> None:
    """Its callers want the driver's private interface, which is not imitated."""
    code = call.process.mappings.at(call.caller)
    name = code.path.name if code else "the program"
    if name.startswith(_COMPILERS):
        raise CudaError(Status.NOT_SUPPORTED)
    if library := next((title for start, title in _LIBRARIES.items() if name.startswith(start)), None):
        notice = (
            f"{library} cannot run on the simulator, since its kernels are closed machine code, so its calls "
            "fail. Leave them out, or do their work on the CPU or in a kernel of your own"
        )
    elif name.startswith("libcudart"):
        notice = f"the program opens its own {name}, which needs a real driver. Open it without a path"
    else:
        notice = (
            f"{name} needs the driver's private interface, as a stripped copy of the CUDA runtime does, "
            "so its calls fail. Build it with `-cudart shared`, or do not strip it"
        )
    raise CudaError(Status.NOT_SUPPORTED, notice)
