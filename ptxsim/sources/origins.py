"""Where in the original source each line of a program came from."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path, PureWindowsPath

from ptxsim.program.callgraph import calls_in
from ptxsim.program.model import Function, Instruction, Program
from ptxsim.report import Place, SourceLine
from ptxsim.sources.dwarf import Dwarf
from ptxsim.sources.inlining import Scopes

_MOST_CALLS = 3  # in a message
_DEBUG_TARGET = re.compile(r"\.target\b[\w\s,]*\bdebug\b")


class Origins:
    def __init__(self, text: str, program: Program, path: Path | None) -> None:
        self._text, self._program, self._folder = text, program, path.parent if path else Path()
        self._kernels: set[Function] = set()
        self._reached: set[Function] = set()
        self._scopes: dict[Function, Scopes] = {}
        # A search of history asks about each write that it passes.
        self.source_of, self.is_library = cache(self._source_of), cache(self._is_library)
        self.place_of = cache(self._place_of)

    def add_kernel(self, kernel: Function, reached: Iterable[Function]) -> None:
        """The launched kernels tell the user's code from a library's. Add them before asking."""
        self._kernels.add(kernel)
        self._reached.update(reached)

    @cached_property
    def _dwarf(self) -> Dwarf | None:
        """Optimised code has some too, but `.loc` describes that better."""
        try:
            return Dwarf(self._text) if _DEBUG_TARGET.search(self._text) else None
        except (ValueError, LookupError):  # ptxas does not read it either
            return None

    def scopes(self, function: Function) -> Scopes | None:
        """Those of a `-G` build. From then on, the function's instructions know their inlined calls."""
        if function not in self._scopes and self._dwarf and function.name in self._dwarf.functions:
            self._scopes[function] = Scopes(function, self._dwarf)
            self._scopes[function].name_calls()
        return self._scopes.get(function)

    def function_at(self, line: int) -> Function | None:
        return next((f for f in self._program.functions.values() if f.line <= line <= f.end_line), None)

    def _inlined_at(self, line: int) -> list[tuple[Path, int]]:
        """A line's source, and the calls round that. A library's inlined code counts as its call."""
        if (function := self.function_at(line)) is None:
            return []
        self.scopes(function)
        place, places = next((one.source for one in function.body.instructions if one.line == line), None), []
        while place:
            if place.line and place.file in self._program.files:
                places.append((self.source_file(place.file), place.line))
            place = place.inlined_at
        return [one for one in places if one[0].parent == places[-1][0].parent]

    def _source_of(self, line: int) -> tuple[Path, int] | None:
        return next(iter(self._inlined_at(line)), None)

    @cached_property
    def _calls(self) -> dict[Function | None, list[Instruction]]:
        calls: dict[Function | None, list[Instruction]] = {}
        for function in self._reached:
            for call in calls_in(function):
                for callee in (operand for operand in call.operands if isinstance(operand, Function)):
                    calls.setdefault(callee, []).append(call)
        return calls

    def _is_library(self, line: int) -> bool:
        """Whether a function's line comes from no folder that a launched kernel does."""
        function, source = self.function_at(line), self.source_of(line)
        kernels = (kernel.body.instructions for kernel in self._kernels)
        starts = (self.source_of(instructions[0].line) for instructions in kernels if instructions)
        folders = {start[0].parent for start in starts if start}
        is_own = source is not None and source[0].parent in folders
        return bool(folders and function and not function.is_kernel and not is_own)

    def calls_to(self, line: int) -> list[int]:
        """For a line of a library, the lines outside it whose calls may lead there."""
        lines, seen = [line], {line}
        for inner in filter(self.is_library, lines):
            callers = {call.line for call in self._calls.get(self.function_at(inner), ())} - seen
            lines += callers
            seen |= callers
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

    def _place_of(self, line: int) -> Place:
        """A library's function that is called from one place counts as that call."""
        calls = self.calls_to(line)
        own = calls[0] if len({*map(self.source_of, calls)}) == 1 else line
        lines = tuple(SourceLine(str(file), number) for file, number in self._inlined_at(own))
        return Place(line=line, source=lines[0] if lines else None, calls=lines[1:])

    def source_file(self, number: int) -> Path:
        """The file that a `.file` names. If it was built elsewhere, its namesake beside the program."""
        named = self._program.files[number]
        stated, beside = self._folder / named, self._folder / PureWindowsPath(named).name
        return beside if not os.path.isfile(stated) and os.path.isfile(beside) else stated  # noqa: PTH113
