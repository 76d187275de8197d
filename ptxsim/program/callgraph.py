"""What a kernel can reach: functions, in the order of their code, and variables."""

from collections.abc import Iterator
from functools import cache, cached_property

from ptxsim.graphs import components, postorder
from ptxsim.program.model import Function, Instruction, Program, Special, Variable, base_of

# What a GPU sets aside in each block for the system's software. Cooperative groups keep their scratch there.
RESERVED_SHARED = Variable("the reserved shared memory", "shared", "b8", 1024, 16, 0)
RESERVED_OFFSETS = {
    f"%reserved_smem_offset_{name}": offset
    for name, offset in {"begin": 0, "0": 0, "1": 64, "end": 1024, "cap": 1024}.items()
}


def _symbols(function: Function) -> Iterator[tuple[Instruction, Variable | Function]]:
    for instruction in function.body.instructions:
        for operand in instruction.operands:
            symbol = base_of(operand)
            if isinstance(symbol, Variable | Function):
                yield instruction, symbol
            elif isinstance(symbol, Special) and symbol.name in RESERVED_OFFSETS:
                yield instruction, RESERVED_SHARED


def calls_in(function: Function) -> list[Instruction]:
    return [instruction for instruction in function.body.instructions if instruction.opcode.effects.calls]


def _named_callees(function: Function) -> list[Function]:
    return [call.operands[1] for call in calls_in(function) if isinstance(call.operands[1], Function)]


def called_from(kernel: Function) -> list[Function]:
    """The kernel, and then the functions that it reaches without calling through a pointer."""
    return postorder(kernel, _named_callees, set())[::-1]


class CallGraph:
    def __init__(self, program: Program, kernel: Function) -> None:
        self._program = program
        self.callees = cache(self._callees)
        # Lanes at the lowest pc run first. Callees come first, so a call returns before other lanes go on.
        self.functions = postorder(kernel, self.callees, set())
        symbols = dict.fromkeys(symbol for function in self.functions for _, symbol in _symbols(function))
        variables = [symbol for symbol in symbols if isinstance(symbol, Variable)]
        self.shared_variables = [variable for variable in variables if variable.space == "shared"]
        in_module = (variable for variable in variables if program.variables.get(variable.name) is variable)
        self.module_locals = [variable for variable in in_module if variable.space == "local"]

    def _callees(self, function: Function) -> list[Function]:
        callees = _named_callees(function)
        if len(callees) < len(calls_in(function)):
            callees += self.pointed_to
        return [callee for callee in dict.fromkeys(callees) if callee.is_defined and not callee.is_kernel]

    @cached_property
    def pointed_to(self) -> list[Function]:
        """Functions whose address is taken anywhere, since another kernel may have stored it."""
        functions = self._program.functions.values()
        variables = [*self._program.variables.values(), *(v for f in functions for v in f.body.variables)]
        symbols = [relocation.target for variable in variables for relocation in variable.relocations]
        symbols += [symbol for f in functions for use, symbol in _symbols(f) if not use.opcode.effects.calls]
        return [symbol for symbol in symbols if isinstance(symbol, Function)]

    def cycles(self) -> list[list[Function]]:
        """The functions in groups that call each other, callees first. Most groups hold one."""
        return components(self.functions, self.callees)[::-1]
