"""A loaded program, and launching its kernels from Python."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import SupportsIndex

import numpy as np

from ptxsim.analysis.program import Function
from ptxsim.analysis.resolve import resolve
from ptxsim.engine import checks as findings
from ptxsim.engine.device import Device
from ptxsim.engine.kernel import Kernel
from ptxsim.engine.observers import Mode
from ptxsim.launch.arrays import as_bytes, stretches
from ptxsim.launch.elements import type_of
from ptxsim.launch.limits import Extent, checked_shape
from ptxsim.launch.names import find_kernel
from ptxsim.launch.parameters import Argument, Packed, Signature, pointer
from ptxsim.launch.running import KernelLaunch, execute
from ptxsim.report import Report


class Module:
    def __init__(self, text: str) -> None:
        self.text, self.program = text, resolve(text)
        self.device = Device(self.program)
        for write in self.device.initializers():
            write.apply()
        self._kernels: dict[tuple[str | None, Mode], tuple[Kernel, Signature]] = {}
        self._lock = threading.Lock()

    def launch(
        self,
        kernel: str | None = None,
        grid: Extent = 1,
        block: Extent = 1,
        args: Sequence[object] = (),
        shared_bytes: SupportsIndex = 0,
        checks: bool = True,
        *,
        cluster: Extent | None = None,
        max_instructions: int | None = None,
    ) -> Report:
        observers = findings.observers() if checks else []
        mode = Mode(tuple(map(type, observers)))
        with self._lock:
            if (kernel, mode) not in self._kernels:
                function: Function = find_kernel(self.program, kernel)
                self._kernels[kernel, mode] = Kernel(self.device, function, mode), Signature(function)
            ready, signature = self._kernels[kernel, mode]
            shape = checked_shape(ready, grid, block, cluster, shared_bytes)
            arrays = [(position, one) for position, one in enumerate(args) if isinstance(one, np.ndarray)]
            arguments: list[Argument] = [_scalar(one) for one in args]
            lent = []
            try:
                for data, offsets in stretches([as_bytes(array) for _, array in arrays]):
                    position, array = arrays[next(iter(offsets))]
                    lent.append(self.device.globals.add(f"args[{position}]", data, type_of(array.dtype)))
                    for one, offset in offsets.items():
                        arguments[arrays[one][0]] = pointer(lent[-1].address + offset)
                actions = [*signature.writes(ready, arguments), KernelLaunch(ready, shape)]
                return execute(actions, observers, max_instructions)  # type: ignore[arg-type]
            finally:
                for allocation in lent:
                    self.device.globals.remove(allocation)


def _scalar(value: object) -> Argument:
    if isinstance(value, bytes):
        return Packed(value, 1, "the struct")
    if isinstance(value, np.generic):
        value = value.item()
    return value if isinstance(value, int | float) else 0


def loads(text: str) -> Module:
    """Raises `InvalidProgram` if the text would not assemble."""
    return Module(text)


def load(path: str | os.PathLike[str]) -> Module:
    return Module(Path(path).read_text("utf-8", "replace"))
