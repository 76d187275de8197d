"""The code that a launch can reach: its text, its addresses, and the source that it came from."""

import os
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property
from itertools import accumulate, dropwhile
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from ptxsim.debug.errors import DebugError
from ptxsim.launch.loaded import LaunchableModule
from ptxsim.launch.names import spellings
from ptxsim.program.blocks import successors
from ptxsim.program.model import Function, Instruction, SourceLocation
from ptxsim.syntax.source import split_lines
from traceformats.symbols import demangle

FIRST_ADDRESS = 0x2000_0000
INSTRUCTION_BYTES = 8
Lines = tuple[tuple[int, int], ...]  # a file and a line for each inlined call, the outermost first


class Position(NamedTuple):
    function: Function
    number: int  # of an instruction; the function's length stands for its closing brace

    @property
    def instruction(self) -> Instruction | None:
        instructions = self.function.body.instructions
        return instructions[self.number] if self.number < len(instructions) else None

    @property
    def source(self) -> SourceLocation | None:
        return self.instruction.source if self.instruction else None

    @property
    def line(self) -> int:
        return self.instruction.line if self.instruction else self.function.end_line


def inline_chain(location: SourceLocation | None) -> list[SourceLocation]:
    """The outermost call first. Empty for code that belongs to no line."""
    chain = []
    while location is not None:
        chain.append(location)
        location = location.inlined_at
    return chain[::-1] if chain and all(location.line for location in chain) else []


def lines_of(source: SourceLocation | None) -> Lines:
    return tuple((location.file, location.line) for location in inline_chain(source))


def readable(name: str) -> str:
    symbol = demangle(name) if name.startswith("_Z") else None
    return symbol.short if symbol else name


class Listing:
    def __init__(self, module: LaunchableModule, functions: Iterable[Function]) -> None:
        self.module = module
        self.functions = sorted(set(functions), key=lambda function: function.line)
        self._starts = [0, *accumulate(len(function.body.instructions) for function in self.functions)]
        self._first = dict(zip(self.functions, self._starts, strict=False))
        assert module.path is not None
        # A compiled program's PTX is in no file, and so has only a name.
        self.path = module.path.with_suffix(".ptx") if module.is_compiled else module.path
        self.files = {number: module.origins.source_file(number) for number in module.program.files}
        self.scopes = {function: module.origins.scopes(function) for function in self.functions}
        self._hide_absent_headers()
        self._name_python_calls()

    def _hide_absent_headers(self) -> None:
        """Code that was inlined from a file that is not here counts as its call, where that can be shown."""
        present = {number for number, path in self.files.items() if os.path.isfile(path)}  # noqa: PTH113
        for function in self.functions if 0 < len(present) < len(self.files) else ():
            for instruction in function.body.instructions:
                location = instruction.source
                while location and location.file not in present:
                    location = location.inlined_at
                instruction.source = location or instruction.source

    def _name_python_calls(self) -> None:
        """Triton names every inlined call after the kernel, so the names come from the source."""
        owners = {number: _definitions(path) for number, path in self.files.items() if path.suffix == ".py"}

        @cache
        def named(location: SourceLocation | None) -> SourceLocation | None:
            if location is None or location.inlined_at is None:
                return location
            name = owners.get(location.file, {}).get(location.line, location.function)
            return replace(location, function=name, inlined_at=named(location.inlined_at))

        for function in self.functions if owners else ():
            for instruction in function.body.instructions:
                instruction.source = named(instruction.source)

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.module.text)

    def text_of(self, instruction: Instruction) -> str:
        lines = self.lines[instruction.line - 1 : instruction.end_line]
        lines[0] = lines[0][instruction.column - 1 :]
        code = " ".join(line.partition("//")[0] for line in lines).partition(";")[0]
        return " ".join(code.split())

    # Addresses

    def address_of(self, position: Position) -> int:
        return FIRST_ADDRESS + (self._first[position.function] + position.number) * INSTRUCTION_BYTES

    def at_address(self, address: int) -> Position | None:
        number, misalignment = divmod(address - FIRST_ADDRESS, INSTRUCTION_BYTES)
        if misalignment or not 0 <= number < self._starts[-1]:
            return None
        function = self.functions[bisect_right(self._starts, number) - 1]
        return Position(function, number - self._first[function])

    # Finding places by name

    def is_ptx(self, file: str) -> bool:
        return file == self.path.name or (not self.module.is_compiled and bool(_matching(file, [self.path])))

    def source_files(self, file: str) -> set[int]:
        paths = _matching(file, list(self.files.values()))
        return {number for number, path in self.files.items() if path in paths}

    @cached_property
    def _defined(self) -> list[Function]:
        """Those that the launch never reaches too, since a breakpoint must not move out of one."""
        functions = self.module.program.functions.values()
        return sorted((one for one in functions if one.is_defined), key=lambda function: function.line)

    def _require(self, function: Function) -> None:
        if function not in self._first:
            raise DebugError(f"this launch never reaches `{readable(function.name)}`")

    def _check_move(self, files: set[int], line: int, found: int) -> None:
        """A breakpoint on a source line with no code may move down only within its own function."""
        # For each function and each inlined one: its lines in these files.
        lines: defaultdict[tuple[Function, str | None], set[int]] = defaultdict(set)
        for function in self._defined:
            for source in {instruction.source for instruction in function.body.instructions}:
                for location in inline_chain(source):
                    if location.file in files:
                        lines[function, location.function].add(location.line)
        following = min((other for own in lines.values() for other in own if other >= line), default=None)
        owners = {owner: min(own) for owner, own in lines.items() if following in own}
        if owners and all(function not in self._first for function, _ in owners):
            self._require(next(iter(owners))[0])
        if not found:
            raise DebugError(f"no instruction of this launch comes from line {line} or a later one")
        # Host code and unused templates leave nothing in the PTX, but a brace shows where they end.
        passed = _read_lines(self.files[min(files)])[line - 1 : found - 1]
        if line < min(owners.values()) and any(re.search(r"\}\s*(//.*)?$", text) for text in passed):
            raise DebugError(f"line {line} is in no function that this launch reaches")

    def at_ptx_line(self, line: int) -> Position:
        """The first instruction that ends on this line or later."""
        for function in self._defined:
            instructions = function.body.instructions
            if instructions and line <= instructions[-1].end_line:
                self._require(function)
                return Position(function, bisect_left(instructions, line, key=lambda one: one.end_line))
        raise DebugError(f"no instruction of this launch is on or after line {line}")

    def _past_prologue(self, function: Function) -> list[tuple[int, Instruction]]:
        """With `-G`, a function first moves its parameters to where its variables are said to be."""
        numbered = list(enumerate(function.body.instructions))
        if self.scopes[function] is None:
            return numbered
        return (
            list(dropwhile(lambda pair: pair[1].source and not pair[1].source.column, numbered)) or numbered
        )

    @cached_property
    def _line_starts(self) -> dict[tuple[int, int], list[tuple[Position, int]]]:
        """Where straight-line code first comes to each source line, and how deeply it is inlined there."""
        starts: dict[tuple[int, int], list[tuple[Position, int]]] = {}
        for function in self.functions:
            joins, chains = _joins(function), [lines_of(one.source) for one in function.body.instructions]
            known = list(accumulate(chains, _or_last))
            seen: set[Lines] = set()
            under_way: set[Lines] = set()
            for number, _ in self._past_prologue(function):
                chain = chains[number]
                if number in joins:
                    seen, under_way = set(), _lines_under_way(chains, known, joins[number], number)
                # An unrolled loop comes back to a line that it has left.
                under_way = {lines for lines in under_way if not chain or chain[: len(lines)] == lines}
                for depth in range(1, len(chain) + 1):
                    if chain[:depth] not in seen and chain[:depth] not in under_way:
                        seen.add(chain[:depth])
                        starts.setdefault(chain[depth - 1], []).append((Position(function, number), depth))
        return starts

    def at_source_line(self, files: set[int], line: int) -> tuple[int, dict[Position, int]]:
        """The first line from this one on that has code, and that code's positions and inlining depths."""
        lines = (other for file, other in self._line_starts if file in files and other >= line)
        found = min(lines, default=0)
        if found != line or not found:
            self._check_move(files, line, found)
        return found, dict(start for file in files for start in self._line_starts.get((file, found), ()))

    def at_function(self, name: str) -> dict[Position, int]:
        """The start of each function of that name, and of each place where one is inlined."""
        starts: dict[str, dict[Position, int]] = {}
        for function in self.functions:
            for number, _ in self._past_prologue(function)[:1]:
                starts.setdefault(function.name, {})[Position(function, number)] = 1
            calls = set()
            for number, instruction in enumerate(function.body.instructions):
                for depth, location in enumerate(inline_chain(instruction.source), 1):
                    if location.function and location.inlined_at not in calls:
                        calls.add(location.inlined_at)
                        starts.setdefault(location.function, {})[Position(function, number)] = depth
        wanted = "".join(name.split())
        matches = [
            own for own, forms in spellings(starts).items() if wanted in ("".join(f.split()) for f in forms)
        ]
        if not matches:
            raise DebugError(f"this launch reaches no function `{name}`")
        return {position: depth for own in matches for position, depth in starts[own].items()}


def _read_lines(path: Path) -> list[str]:
    try:
        return split_lines(path.read_text("utf-8-sig", "replace"))
    except OSError:
        return []


def _definitions(path: Path) -> dict[int, str]:
    """The function that each line of a Python file follows the start of."""
    owners: dict[int, str] = {}
    for number, text in enumerate(_read_lines(path), 1):
        if (start := re.match(r"\s*def\s+(\w+)", text)) or number - 1 in owners:
            owners[number] = start[1] if start else owners[number - 1]
    return owners


def _or_last(last: Lines, chain: Lines) -> Lines:
    """Code with no line goes with the last that has one."""
    return chain or last


def _lines_under_way(chains: list[Lines], known: list[Lines], sources: list[int], target: int) -> set[Lines]:
    """A jump starts no line again that it only goes forward in, or whose inlined call it stays in."""

    def goes_on(lines: Lines, source: int) -> bool:
        before = known[source] if source < target else chains[source]
        return before[: len(lines)] == lines and (source < target or len(before) > len(lines))

    candidates = known[sources[0]]
    prefixes = (candidates[:depth] for depth in range(1, len(candidates) + 1))
    return {lines for lines in prefixes if all(goes_on(lines, source) for source in sources)}


def _joins(function: Function) -> dict[int, list[int]]:
    """The targets of branches, each with the instructions that lead to it.

    Debug information has labels too, and `-G` branches to the very next instruction.
    """
    instructions = function.body.instructions
    joins: dict[int, list[int]] = {}
    for number in range(len(instructions)):
        for target in successors(instructions, number):
            joins.setdefault(target, []).append(number)
    return {target: sources for target, sources in joins.items() if {*sources} != {target - 1}}


def _matching(file: str, paths: list[Path]) -> list[Path]:
    """The paths that are this file, or else end as it does: code is often built in another folder."""
    given = Path(file)
    if same := [path for path in paths if given.is_absolute() and path.resolve() == given.resolve()]:
        return same
    named = [path for path in paths if PureWindowsPath(path).name == given.name]
    if given.is_absolute():
        return [path for path in named if not path.exists()]
    return [path for path in named if path.parts[-len(given.parts) :] == given.parts or len(given.parts) == 1]
