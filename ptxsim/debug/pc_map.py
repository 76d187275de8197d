"""A kernel's steps, as the debugger needs them: which instruction each pc belongs to."""

from bisect import bisect_right
from functools import cache, cached_property

import numpy as np

from ptxsim.debug.listing import Position
from ptxsim.engine.linking.kernel import Kernel
from ptxsim.engine.state.memory import Bytes
from ptxsim.program.model import Function
from ptxsim.program.registers import RegisterUses
from ptxsim.sources.source_map import Lines, lines_of


class PcMap:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        # By each instruction's number. The engine may lay out a function's blocks in another order.
        pcs = {id(step.instruction): step.pc for step in kernel.steps if step.weight}
        self.pcs = {f: [pcs[id(one)] for one in f.body.instructions] for f in kernel.layout.frames}
        self._numbers = {f: sorted(range(len(own)), key=own.__getitem__) for f, own in self.pcs.items()}
        self.uses = cache(RegisterUses)
        self._starts: dict[int, Bytes] = {}

    def pc_of(self, position: Position) -> int | None:
        """None for a function that this kernel never calls."""
        pcs = self.pcs.get(position.function)
        return pcs[position.number] if pcs else None

    def owner_of(self, pc: int) -> Position:
        """The instruction that a step is part of, or follows."""
        function = self.kernel.steps[pc].function
        numbers = self._numbers[function]
        count = bisect_right(numbers, pc, key=self.pcs[function].__getitem__)
        return Position(function, numbers[count - 1] if count else 0)

    def next_at(self, pc: int) -> tuple[Position, bool]:
        """The instruction that lanes parked at `pc` are at, and whether they have begun it."""
        steps, function = self.kernel.steps, self.kernel.steps[pc].function
        while pc + 1 < len(steps) and steps[pc + 1].function is function:
            if steps[pc].effects.branches and not steps[pc].weight:
                pc = steps[pc].targets[0].pc
            if steps[pc].name != "head" and steps[pc].instruction is not None:
                return self.owner_of(pc), not steps[pc].weight
            pc += 1
        if steps[pc].weight:
            return self.owner_of(pc), False
        return Position(function, len(self.pcs[function])), True

    @cached_property
    def exits(self) -> list[int]:
        """The instructions at which a thread may end."""
        return [
            pc
            for function, pcs in self.pcs.items()
            for pc, instruction in zip(pcs, function.body.instructions, strict=True)
            if instruction.opcode.effects.exits
            or (function.is_kernel and (instruction.opcode.effects.returns or pc == pcs[-1]))
        ]

    @cached_property
    def _lines(self) -> dict[int, Lines]:
        """Each instruction's place in the source, by its pc."""
        found: dict[int, Lines] = {}
        for function, pcs in self.pcs.items():
            source, lines = None, lines_of(None)
            for pc, instruction in zip(pcs, function.body.instructions, strict=True):
                if instruction.source is not source:
                    source, lines = instruction.source, lines_of(instruction.source)
                found[pc] = lines
        return found

    @cached_property
    def by_outermost_line(self) -> dict[Lines, dict[tuple[Function, Lines], list[int]]]:
        """The pcs of each place in the source. Code with no line is under the empty tuple."""
        found: dict[Lines, dict[tuple[Function, Lines], list[int]]] = {}
        for pc, lines in self._lines.items():
            found.setdefault(lines[:1], {}).setdefault((self.kernel.steps[pc].function, lines), []).append(pc)
        return found

    def line_starts(self, depth: int) -> Bytes:
        """Flags the pcs where a source line starts, seen down to an inlining depth. With 0, flags all."""
        if depth not in self._starts:
            starts, previous = np.full(len(self.kernel.steps), not depth, np.uint8), None
            for pc, lines in self._lines.items() if depth else ():
                if lines:
                    starts[pc], previous = lines[:depth] != previous, lines[:depth]
            self._starts[depth] = starts
        return self._starts[depth]
