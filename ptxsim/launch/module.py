"""The Python interface: a loaded program, and launching its kernels."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import SupportsIndex

from numpy.typing import DTypeLike

from ptxsim.engine.checks import observers as checking_observers
from ptxsim.engine.memory import Allocation, Bytes
from ptxsim.engine.observers import Mode
from ptxsim.launch.arguments.arrays import Array
from ptxsim.launch.arguments.elements import type_of, typed_view
from ptxsim.launch.arguments.python import Arguments
from ptxsim.launch.limits import Extent, dim3
from ptxsim.launch.loaded import Entry, Loaded
from ptxsim.launch.names import find_variable, kernels_of
from ptxsim.launch.running import Action, KernelLaunch, execute
from ptxsim.program.resolve import resolve
from ptxsim.report import LaunchError, Report
from ptxsim.sources.reading import read_ptx
from ptxsim.syntax.source import decode


class Module:
    """Its `.global` and `.const` variables last from one launch to the next. Launches take turns."""

    def __init__(self, text: str, path: Path | None = None, nvcc_flags: Sequence[str] = ()) -> None:
        self._loaded = Loaded(text, resolve(text), path)
        self._nvcc_flags = list(nvcc_flags)
        self._lock = threading.Lock()
        execute(self._loaded.device.initializers(), ())

    @property
    def ptx(self) -> str:
        """The text that the lines of faults and findings refer to."""
        return self._loaded.text

    @property
    def kernels(self) -> list[str]:
        return [kernel.name for kernel in kernels_of(self._loaded.program)]

    def variable(self, name: str, dtype: DTypeLike | None = None) -> Array:
        """A `.global` or `.const` variable's own memory, to read or to write."""
        allocation = self._loaded.device.variables[find_variable(self._loaded.program, name)]
        assert allocation.data is not None
        return typed_view(allocation.data, allocation.type) if dtype is None else allocation.data.view(dtype)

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
        heap_bytes: int | None = None,
    ) -> Report:
        """Runs a kernel to its end, updating arrays in place. Raises `LaunchError` or `Fault`."""
        if max_instructions is not None and not (
            isinstance(max_instructions, Real) and max_instructions >= 0
        ):
            raise LaunchError(f"`max_instructions` must be a count, and not {max_instructions!r}")
        observers = checking_observers() if checks else []
        with self._lock:
            self._loaded.limit_heap(heap_bytes)
            entry = self._loaded.entry(kernel, Mode.of(observers))
            with self._actions(entry, grid, block, cluster, shared_bytes, Arguments(args)) as actions:
                return execute(actions, observers, max_instructions)

    def save_launch(
        self,
        path: str | os.PathLike[str],
        kernel: str | None = None,
        grid: Extent = 1,
        block: Extent = 1,
        args: Sequence[object] = (),
        shared_bytes: SupportsIndex = 0,
        checks: bool = True,
        *,
        cluster: Extent | None = None,
        max_instructions: int | None = None,
        heap_bytes: int | None = None,
    ) -> Path:
        """Writes what `launch` would run as a launch file, with its inputs beside it. Runs nothing."""
        from ptxsim.launch.files.saving import Saver

        with self._lock:
            entry, arguments = self._loaded.entry(kernel, Mode()), Arguments(args)
            with self._actions(entry, grid, block, cluster, shared_bytes, arguments) as actions:
                launch = actions[-1]
            assert isinstance(launch, KernelLaunch)
            keys = {
                "kernel": kernel,
                "grid": dim3("grid", grid),
                "block": launch.shape.block,
                "cluster": launch.shape.cluster,
                "sharedBytes": launch.shape.shared_bytes or None,
                "checks": None if checks else False,
                "maxInstructions": max_instructions,
                "heapBytes": heap_bytes,
            }
            Saver(Path(path), self._loaded, arguments).save(entry.signature, keys, self._nvcc_flags)
        return Path(path)

    @contextmanager
    def _actions(
        self,
        entry: Entry,
        grid: Extent,
        block: Extent,
        cluster: Extent | None,
        shared_bytes: SupportsIndex,
        arguments: Arguments,
    ) -> Iterator[list[Action]]:
        """The arrays are on the device for as long as this lasts."""
        memory = self._loaded.device.globals
        lent: list[Allocation] = []

        def lend(name: str, data: Bytes, type: str = "b8") -> Allocation:
            lent.append(memory.add(name, data, type))
            return lent[-1]

        try:
            addresses = {}
            for data, offsets in arguments.stretches:
                largest = next(iter(offsets))
                name, type = f"args[{arguments.positions[largest]}]", type_of(arguments.arrays[largest].dtype)
                start = lend(name, data, type).address
                for number, offset in offsets.items():
                    addresses[number] = start + offset
            yield entry.actions(
                grid, block, cluster, shared_bytes, [*arguments.packed(addresses, lend)], lend
            )
        finally:
            for allocation in lent:
                memory.remove(allocation)


def loads(text: str | bytes) -> Module:
    """Raises `InvalidProgram` if the text would not assemble."""
    # NVRTC gives bytes, with C's terminator.
    return Module(text if isinstance(text, str) else decode(text.removesuffix(b"\0")))


def load(path: str | os.PathLike[str], nvcc_flags: Sequence[str] = ()) -> Module:
    """Loads a PTX file, or compiles a `.cu` file. Raises `InvalidProgram` if the PTX would not assemble."""
    if isinstance(nvcc_flags, str):
        raise LaunchError(f"`nvcc_flags` must be a list, such as {nvcc_flags.split()}")
    return Module(read_ptx(Path(path), nvcc_flags), Path(path).absolute(), nvcc_flags)
