"""Calls of NVIDIA's other libraries that the simulator takes over: its compilers, and cuBLAS."""

import struct
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ptxsim.cuda.api.call import Call
from ptxsim.cuda.api.closed import CUBLAS_FUNCTIONS, CUBLAS_LT_FUNCTIONS, cublas_call
from ptxsim.cuda.api.patches import RETURNS_TO, ROOM, address_in_file, call_to, detour, run_code
from ptxsim.cuda.api.table import serves
from ptxsim.cuda.errors import CudaError
from ptxsim.cuda.standins.names import DRIVER, LIBRARY_CALL, Stub
from ptxsim.cuda.state.signals import Invoke, Steps, libc
from ptxsim.sources.binaries.cubins import remember_ptx
from ptxsim.sources.binaries.elf import Elf

# By how a file's name starts. A wheel may have put a hash into it.
_TAKEN_OVER = {
    ("libnvrtc.", "libnvrtc-"): rb"nvrtcCompileProgram",
    ("libnvJitLink",): rb"(__)?nvJitLinkCreate\w*",
    ("libcublas.", "libcublas-"): CUBLAS_FUNCTIONS,
    ("libcublasLt",): CUBLAS_LT_FUNCTIONS,
}
_KEEPS_PTX = {"-G", "-g", "--device-debug", "-lineinfo", "--generate-line-info"}
_LOW = 0xFFFFFFFF


class _Export(NamedTuple):
    name: str
    start: bytes  # its first instructions


@cache
def _taken_over(path: Path) -> dict[int, _Export]:
    """By address in the file. A compiler that cannot be called once it is patched is left alone."""
    pattern = next((one for starts, one in _TAKEN_OVER.items() if path.name.startswith(starts)), None)
    if not pattern or not (elf := Elf.open(path)):
        return {}
    exports = elf.exported_functions(pattern).items()
    found = {at: _Export(name, elf.loaded_bytes(at, 2 * ROOM)) for name, (at, _) in exports if not at % ROOM}
    return {at: one for at, one in found.items() if one.name.startswith("cublas") or detour(one.start, at)}


def library_patches(call: Call, path: Path) -> dict[int, bytes]:
    return dict.fromkeys(_taken_over(path), call_to(call.process.stub_address(Stub(LIBRARY_CALL, DRIVER))))


@serves(LIBRARY_CALL, needs_device=False)
def library_call(call: Call) -> Steps[int] | int:
    code, address = call.process.mappings.at(call.caller), call.caller - RETURNS_TO
    if not code or not (export := _taken_over(code.path).get(in_file := address_in_file(code, address))):
        raise CudaError
    if export.name.startswith("cublas"):
        return cublas_call(call, export.name)
    return _compile(call, detour(export.start, address) or b"", code.path, address - in_file)


def _compile(call: Call, original: bytes, library: Path, bias: int) -> Steps[int]:
    """Both compilers take a handle, a count and options. With line information, a cubin keeps its PTX."""
    handle, count, options = call.arguments[:3]
    try:
        pointers = [*call.memory.unpack(options, f"{count & _LOW}Q")]
        if _KEEPS_PTX.isdisjoint(map(call.memory.string, pointers)):
            pointers.append((yield from call.lasting_string("-lineinfo")))
    except CudaError:  # the library has its own answer to that
        return (yield from run_code(call, original, handle, count, options))
    options = yield from call.copy_in(struct.pack(f"{len(pointers)}Q", *pointers))
    status = (yield from run_code(call, original, handle, len(pointers), options)) & _LOW
    yield libc("free", options)
    if not status and library.name.startswith("libnvrtc"):
        cubin = yield from _product(call, library, bias, handle, "CUBIN")
        if cubin and (ptx := (yield from _product(call, library, bias, handle, "PTX"))):
            remember_ptx(cubin, ptx.rstrip(b"\0"))  # it says more than the copy in the cubin
    return status


def _product(call: Call, library: Path, bias: int, program: int, kind: str) -> Steps[bytes]:
    elf, name = Elf.open(library), f"nvrtcGet{kind}"
    if not elf or len(getters := elf.exported_functions(f"{name}(Size)?".encode())) < 2:
        return b""
    room = yield from call.copy_in(bytes(8))
    yield Invoke(bias + getters[f"{name}Size"].address, (program, room))
    (size,) = call.memory.unpack(room, "Q")
    yield libc("free", room)
    room = yield from call.copy_in(bytes(size + 1))
    yield Invoke(bias + getters[name].address, (program, room))
    content = call.memory.read(room, size)
    yield libc("free", room)
    return content
