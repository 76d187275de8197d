"""A program on its device, with the kernels that have been made ready."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import NamedTuple, SupportsIndex

from ptxsim.engine import heap
from ptxsim.engine.device import Device
from ptxsim.engine.kernel import Kernel
from ptxsim.engine.memory import LARGEST_BUFFER
from ptxsim.engine.observers import Mode
from ptxsim.launch.arguments.parameters import Argument, Lend, Signature
from ptxsim.launch.limits import Extent, checked_shape
from ptxsim.launch.names import find_kernel
from ptxsim.launch.running import Action, KernelLaunch
from ptxsim.program.model import Function, Program
from ptxsim.report import LaunchError
from ptxsim.sources.origins import Origins
from ptxsim.sources.reading import is_cuda

_CONSTANT_BYTES = 64 * 1024


class Entry(NamedTuple):
    kernel: Kernel
    signature: Signature

    def actions(
        self,
        grid: Extent,
        block: Extent,
        cluster: Extent | None,
        shared_bytes: SupportsIndex,
        arguments: Sequence[Argument],
        lend: Lend,
    ) -> list[Action]:
        shape = checked_shape(self.kernel, grid, block, cluster, shared_bytes)
        return [*self.signature.writes(self.kernel, arguments, lend), KernelLaunch(self.kernel, shape)]


class Loaded:
    def __init__(self, text: str, program: Program, path: Path | None) -> None:
        self.text, self.program, self.path = text, program, path
        self.is_compiled = path is not None and is_cuda(path)
        if program.address_size != 64:
            raise LaunchError("the program has `.address_size 32`, and today's GPUs need 64-bit addresses")
        for variable in program.variables.values():
            if variable.size > (_CONSTANT_BYTES if variable.space == "const" else LARGEST_BUFFER):
                raise LaunchError(
                    f"`{variable.name}` has {variable.size:,} bytes, too many for its state space"
                )
        try:
            self.device = Device(program)
        except MemoryError:
            raise LaunchError("there is not enough memory for the program's variables") from None
        self._functions: dict[str | None, Function] = {}
        self._entries: dict[tuple[Function, Mode], Entry] = {}
        self.origins = Origins(text, program, path)

    def limit_heap(self, size: int | None) -> None:
        if size is not None and not (isinstance(size, Integral) and 0 <= int(size) <= LARGEST_BUFFER):
            raise LaunchError(f"the heap's size must be from 0 to {LARGEST_BUFFER >> 30} GiB")
        self.device.heap.capacity = heap.DEFAULT_BYTES if size is None else size

    def function(self, name: str | None) -> Function:
        if not isinstance(name, str | None):
            raise LaunchError(f"the kernel is chosen by its name, and {name!r} is none")
        if name not in self._functions:
            self._functions[name] = find_kernel(self.program, name)
        return self._functions[name]

    def entry(self, name: str | None, mode: Mode) -> Entry:
        function = self.function(name)
        if (function, mode) not in self._entries:
            kernel = Kernel(self.device, function, mode)
            self._entries[function, mode] = Entry(kernel, Signature(function))
            self.origins.add_kernel(function, kernel.layout.frames)
        return self._entries[function, mode]
