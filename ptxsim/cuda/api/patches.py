"""Changing the first instructions of functions in the program's memory."""

import mmap
import re
import struct
from collections.abc import Mapping as Table

from ptxsim.cuda.api.call import Call
from ptxsim.cuda.errors import Status, require
from ptxsim.cuda.host.mappings import Mapping
from ptxsim.cuda.state.signals import Invoke, Steps, libc
from ptxsim.sources.binaries.elf import Elf

ROOM = 16  # compilers align functions to this, so a shorter patch fits even the shortest
RETURNS_TO = 13  # from the start of `call_to`'s code
_CALL_BYTES = 15
_NEAR_JUMP = struct.Struct("<ci")
# What a function starts with, and does the same anywhere: endbr64, push, mov, test, xor, and sub from %rsp.
_MOVABLE = re.compile(
    rb"\xf3\x0f\x1e\xfa|\x41?[\x50-\x57]|[\x40-\x4f]?[\x89\x85\x31][\xc0-\xff]|\x48\x83\xec.|\x48\x81\xec....",
    re.DOTALL,
)
_READ_AND_RUN = mmap.PROT_READ | mmap.PROT_EXEC


def jump_to(address: int) -> bytes:
    """mov $address, %rax; jmp *%rax"""
    return b"\x48\xb8%s\xff\xe0" % address.to_bytes(8, "little")


def call_to(address: int) -> bytes:
    """A call, whose return address tells which function was patched. A push and a pop align the stack."""
    return b"\x50\x48\xb8%s\xff\xd0\x59\xc3" % address.to_bytes(8, "little")


def address_in_file(code: Mapping, address: int) -> int:
    elf = Elf.open(code.path)
    return (elf and elf.address_of(address - code.start + code.offset)) or 0


def patch(call: Call, code: Mapping, patches: Table[int, bytes]) -> Steps[None]:
    """In the file that the call comes from, at addresses as the file has them."""
    bias, first = call.caller - address_in_file(code, call.caller), min(patches) & -mmap.PAGESIZE
    size = max(patches) + ROOM - first
    yield libc("mprotect", bias + first, size, _READ_AND_RUN | mmap.PROT_WRITE)
    for address, instructions in patches.items():
        call.memory.write(bias + address, instructions)
    yield libc("mprotect", bias + first, size, _READ_AND_RUN)


def detour(original: bytes, address: int) -> bytes | None:
    """Code that does what a function did before `call_to` replaced its start, if that can be made."""
    if original.startswith(b"\xe9"):
        return jump_to(address + _NEAR_JUMP.size + _NEAR_JUMP.unpack_from(original)[1] & (1 << 64) - 1)
    end = 0
    while end < _CALL_BYTES:
        if not (instruction := _MOVABLE.match(original, end)):
            return None
        end = instruction.end()
    return original[:end] + b"\xff\x25\0\0\0\0" + (address + end).to_bytes(8, "little")  # jmp *0(%rip)


def run_code(call: Call, instructions: bytes, *arguments: int) -> Steps[int]:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    page = yield libc("mmap", 0, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE, flags, 0, 0)
    call.memory.write(page, instructions)
    require(
        not (yield libc("mprotect", page, mmap.PAGESIZE, _READ_AND_RUN)) & 0xFFFFFFFF, Status.NOT_PERMITTED
    )
    result = yield Invoke(page, arguments)
    yield libc("munmap", page, mmap.PAGESIZE)
    return result
