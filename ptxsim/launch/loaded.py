"""A program on its device, with the kernels that have been made ready."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from numbers import Integral
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, SupportsIndex

from ptxsim.analysis.program import Function, Instruction, Program
from ptxsim.engine import heap
from ptxsim.engine.device import Device
from ptxsim.engine.kernel import Kernel
from ptxsim.engine.memory import LARGEST_BUFFER
from ptxsim.engine.observers import Mode
from ptxsim.launch.dwarf import Dwarf
from ptxsim.launch.limits import Extent, checked_shape
from ptxsim.launch.names import find_kernel
from ptxsim.launch.parameters import Argument, Lend, Signature
from ptxsim.launch.running import Action, KernelLaunch
from ptxsim.launch.scopes import Scopes
from ptxsim.launch.sources import is_cuda
from ptxsim.report import Fault, Finding, LaunchError

_CONSTANT_BYTES = 64 * 1024
_MOST_CALLS = 3  # in a message
_DEBUG_TARGET = re.compile(r"\.target\b[\w\s,]*\bdebug\b")
_MENTION = re.compile(r"\bon line (\d{1,9})\b")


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
        self._scopes: dict[Function, Scopes] = {}
        # A search of history asks about each write that it passes.
        self.source_of, self.is_library = cache(self._source_of), cache(self._is_library)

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
            self._entries[function, mode] = Entry(Kernel(self.device, function, mode), Signature(function))
        return self._entries[function, mode]

    @cached_property
    def _dwarf(self) -> Dwarf | None:
        """Optimised code has some too, but `.loc` describes that better."""
        try:
            return Dwarf(self.text) if _DEBUG_TARGET.search(self.text) else None
        except (ValueError, LookupError):  # ptxas does not read it either
            return None

    def scopes(self, function: Function) -> Scopes | None:
        """Those of a `-G` build. From then on, the function's instructions know their inlined calls."""
        if function not in self._scopes and self._dwarf and function.name in self._dwarf.functions:
            self._scopes[function] = Scopes(function, self._dwarf)
            self._scopes[function].name_calls()
        return self._scopes.get(function)

    def function_at(self, line: int) -> Function | None:
        return next((f for f in self.program.functions.values() if f.line <= line <= f.end_line), None)

    def _source_of(self, line: int) -> tuple[Path, int] | None:
        """Where `.loc` says that a line of the PTX came from. A library's inlined code counts as its call."""
        if (function := self.function_at(line)) is None:
            return None
        self.scopes(function)
        place, places = next((one.source for one in function.body.instructions if one.line == line), None), []
        while place:
            if place.line and place.file in self.program.files:
                places.append((self.source_file(place.file), place.line))
            place = place.inlined_at
        return next((one for one in places if one[0].parent == places[-1][0].parent), None)

    @cached_property
    def _calls(self) -> dict[Function | None, list[Instruction]]:
        calls: dict[Function | None, list[Instruction]] = {}
        for function in {f for entry in self._entries.values() for f in entry.kernel.layout.frames}:
            for call in (one for one in function.body.instructions if one.opcode.name == "call"):
                for callee in (operand for operand in call.operands if isinstance(operand, Function)):
                    calls.setdefault(callee, []).append(call)
        return calls

    def _is_library(self, line: int) -> bool:
        """Whether a function's line comes from no folder that a launched kernel does."""
        function, source = self.function_at(line), self.source_of(line)
        kernels = (kernel.body.instructions for kernel, _ in self._entries)
        starts = (self.source_of(instructions[0].line) for instructions in kernels if instructions)
        folders = {start[0].parent for start in starts if start}
        is_own = source is not None and source[0].parent in folders
        return bool(folders and function and not function.is_kernel and not is_own)

    def calls_to(self, line: int) -> list[int]:
        """For a line of a library, the lines outside it whose calls may lead there."""
        lines, seen = [line], {line}
        for inner in filter(self.is_library, lines):
            lines += {call.line for call in self._calls.get(self.function_at(inner), ())} - seen
            seen.update(lines)
        return sorted(outer for outer in lines[1:] if not self.is_library(outer))

    def origin_of(self, line: int, calls: Sequence[int] | None = None) -> str:
        """`k.cu:12`, or `atomic.h:7, called from k.cu:12 or k.cu:15`. Empty with no line information."""

        def named(lines: Iterable[int]) -> list[str]:
            return [
                *{f"{source[0].name}:{source[1]}": None for source in map(self.source_of, lines) if source}
            ]

        callers = named(self.calls_to(line) if calls is None else calls)
        callers[_MOST_CALLS:] = ["elsewhere"] * (len(callers) > _MOST_CALLS)
        return ", ".join(named([line]) + [f"called from {' or '.join(callers)}"] * bool(callers))

    def describe(self, found: Fault | Finding) -> str:
        """Its kind and message, with the place in the source after each `on line 40`."""

        def extended(mention: re.Match[str]) -> str:
            origin = self.origin_of(int(mention[1]))
            return f"{mention[0]} ({origin})" if origin else mention[0]

        quotes_user = found.kind == "assert"
        return f"{found.kind}: {found.message if quotes_user else _MENTION.sub(extended, found.message)}"

    def source_file(self, number: int) -> Path:
        """The file that a `.file` names. If it was built elsewhere, its namesake beside the program."""
        folder = self.path.parent if self.path else Path()
        named = self.program.files[number]
        beside = folder / PureWindowsPath(named).name
        return beside if not os.path.isfile(folder / named) and os.path.isfile(beside) else folder / named  # noqa: PTH113
