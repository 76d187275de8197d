"""Floating-point arithmetic."""

from ptxsim.engine.context import Context
from ptxsim.engine.emitters import emits, floats
from ptxsim.engine.native.lanes import intrinsic


@emits("add", "sub", "mul", "div", of=floats)
def arithmetic(c: Context) -> None:
    a, b = c.a, c.b
    c.result = {"add": a.__add__, "sub": a.__sub__, "mul": a.__mul__, "div": a.__truediv__}[c.opcode.name](b)


@emits("fma")
def fused_multiply_add(c: Context) -> None:
    c.result = intrinsic("fma", c.a, c.b, c.c)


@emits("cvt")
def convert(c: Context) -> None:
    c.result = c.a.to(c.type)
