"""`mma`, dense and sparse."""

from ptxsim.engine.context import Context, Unsupported
from ptxsim.engine.emitters import Needs, emits
from ptxsim.engine.native.lanes import (
    U32,
)
from ptxsim.engine.semantics.matrices.fragments import gather_warp, shape_of, word_of
from ptxsim.engine.semantics.matrices.products import OPTIONS, Product, multiplied


@emits("mma", needs=Needs.HANDLER, constant=(5,))
def multiply_accumulate(c: Context) -> None:
    if any(modifier.startswith("kind::") for modifier in c.opcode.modifiers):
        raise Unsupported("this kind came after Hopper")
    gather_warp(c)
    (m, _, k), types = shape_of(c), c.opcode.types
    a, b, sums = (c.vector(index, word_of(types[0])) for index in (1, 2, 3))
    product = Product(k, *types, option=c.choice(*OPTIONS))
    if c.has("sp", "sp::ordered_metadata"):
        product = product._replace(selector=c.constant(5))
        a.append(c.operand(4, U32))
    c.write_all(*multiplied(product, a, b, sums))
