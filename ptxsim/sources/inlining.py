"""A function's inlined calls and blocks. With `-G`, only its DWARF has them: `.loc` names no call."""

from dataclasses import replace

from ptxsim.program.model import Function, SourceLocation
from ptxsim.sources.dwarf import Die, Dwarf


class Scopes:
    def __init__(self, function: Function, dwarf: Dwarf) -> None:
        self.dwarf, self.instructions = dwarf, function.body.instructions
        self.labels = {label.name: label.index for label in function.body.labels}
        # For each instruction, the function and then each scope within it that holds the instruction.
        self._around: list[tuple[Die, ...]] = [(dwarf.functions[function.name],)] * len(self.instructions)
        unvisited = self._around[:1]
        while unvisited:
            outer = unvisited.pop()
            for inner in outer[-1].children:
                if inner.tag in ("block", "inlined"):
                    span = self.span(inner)
                    self._around[span.start : span.stop] = [(*outer, inner)] * len(span)
                    unvisited.append((*outer, inner))

    def span(self, scope: Die) -> range:
        """Its instructions."""
        stop = self.labels.get(scope.get("high_pc"), 0)
        return range(self.labels.get(scope.get("low_pc"), stop), stop)

    def name_calls(self) -> None:
        """Gives each instruction the calls that `.loc` would name in optimised code."""
        if any(one.source and one.source.inlined_at for one in self.instructions):
            return
        last_own: dict[Die, SourceLocation] = {}
        for instruction, scopes in zip(self.instructions, self._around, strict=True):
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

    def of_frame(self, number: int, depth: int | None) -> list[Die]:
        """One frame's scopes at an instruction, the outermost first. The function's own frame has depth 1."""
        frames: list[list[Die]] = [[]]
        for scope in self._around[number] if number < len(self._around) else ():
            frames += [[]] * (scope.tag != "block")
            frames[-1].append(scope)
        return frames[-1] if depth is None else frames[depth] if depth < len(frames) else []
