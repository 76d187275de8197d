"""A function's inlined calls and blocks. With `-G`, only its DWARF has them: `.loc` names no call."""

from collections.abc import Iterator
from dataclasses import replace

from ptxsim.analysis.program import Function, SourceLocation
from ptxsim.launch.dwarf import Dwarf, Entry


class Scopes:
    def __init__(self, function: Function, dwarf: Dwarf) -> None:
        self.dwarf, self._instructions = dwarf, function.body.instructions
        self._labels = {label.name: label.index for label in function.body.labels}
        # For each instruction, the function and then each scope within it that holds the instruction.
        self._around: list[tuple[Entry, ...]] = [(dwarf.functions[function.name],)] * len(self._instructions)
        unvisited = self._around[:1]
        while unvisited:
            outer = unvisited.pop()
            for inner in outer[-1].children:
                if inner.tag in ("block", "inlined"):
                    span = self.span(inner.get("low_pc"), inner.get("high_pc"))
                    self._around[span.start : span.stop] = [(*outer, inner)] * len(span)
                    unvisited.append((*outer, inner))

    def span(self, start: str, end: str) -> range:
        """The instructions between two labels."""
        return range(self._labels.get(start, 0), self._labels.get(end, 0))

    def name_calls(self) -> None:
        """Gives each instruction the calls that `.loc` would name in optimised code."""
        if any(one.source and one.source.inlined_at for one in self._instructions):
            return
        last_own: dict[Entry, SourceLocation] = {}
        for instruction, scopes in zip(self._instructions, self._around, strict=True):
            source, callee, name, call = instruction.source, scopes[0], None, None
            if source is None or not source.line:
                continue
            for callee in filter(lambda scope: scope.tag == "inlined", scopes):
                file, line, column = (callee.get(f"call_{part}", 0) for part in ("file", "line", "column"))
                call = SourceLocation(file, line, column, name, call)
                name = callee.get("linkage_name") or callee.get("name")
            if source.file == callee.get("file", source.file) or callee not in last_own:
                instruction.source = last_own[callee] = replace(source, function=name, inlined_at=call)
            else:
                # DWARF leaves out a call that has no variables. Its code shows by being from another file.
                instruction.source = replace(source, inlined_at=last_own[callee])

    def variables(self, number: int, depth: int | None) -> Iterator[Entry]:
        """Those of one frame at an instruction, the outermost first. The function's own frame has depth 1."""
        frames: list[list[Entry]] = []
        for scope in self._around[number] if number < len(self._around) else ():
            frames += [[]] * (scope.tag != "block")
            frames[-1] += (one for one in scope.children if one.tag in ("parameter", "variable"))
        return (one for frame in frames[-1 if depth is None else depth - 1 :][:1] for one in frame)
