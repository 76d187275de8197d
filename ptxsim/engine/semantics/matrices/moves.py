"""Loads, stores and transposes of 8 by 8 matrices. A row of 16 bytes is the four words of one quad."""

from ptxsim.engine.codegen import access
from ptxsim.engine.codegen.context import Context, Unsupported
from ptxsim.engine.codegen.emitters import Needs, emits
from ptxsim.engine.codegen.hooks import Access
from ptxsim.engine.native import flow
from ptxsim.engine.native.lanes import U32, Value
from ptxsim.engine.semantics.matrices.fragments import LINES, gather_warp, loaded, transposed
from ptxsim.engine.state.records import ROW


def _begin(c: Context) -> None:
    if not c.has("m8n8"):
        raise Unsupported("only matrices of 8 by 8 are simulated")
    gather_warp(c)


def _oriented(c: Context, registers: list[Value]) -> list[Value]:
    return [transposed(register) if c.has("trans") else register.spread() for register in registers]


def _givers(count: int) -> Value:
    """The lanes that give a row's address."""
    return U32((1 << LINES * count) - 1)


@emits("ldmatrix", needs=Needs.HANDLER)
def load_matrices(c: Context) -> None:
    _begin(c)
    at, count = access.pointer(c, c.operands[1]), len(c.items(0))
    access.move_staged(c, Access(at.space, 16, "read"), at, _givers(count))
    c.write_all(*_oriented(c, loaded(c.core.staging.address, U32, count)))


@emits("stmatrix", needs=Needs.HANDLER)
def store_matrices(c: Context) -> None:
    _begin(c)
    at, registers = access.pointer(c, c.operands[0]), _oriented(c, c.vector(1, U32))
    for index, register in enumerate(registers):
        flow.store(c.core.staging.address + index * ROW, register)
    access.move_staged(c, Access(at.space, 16, "write", is_staged=True), at, _givers(len(registers)))


@emits("movmatrix", needs=Needs.WARP)
def transpose(c: Context) -> None:
    _begin(c)
    c.result = transposed(c.operand(1, U32))
