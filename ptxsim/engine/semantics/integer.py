"""Integer arithmetic."""

from ptxsim.engine.context import Context
from ptxsim.engine.emitters import emits, integers
from ptxsim.engine.native.lanes import Value, minimum, where


@emits("add", of=integers)
def add(c: Context) -> None:
    c.result = c.a + c.b


@emits("sub", of=integers)
def subtract(c: Context) -> None:
    c.result = c.a - c.b


def _product(c: Context) -> Value:
    type = c.type
    if c.has("lo"):
        return c.a * c.b
    wide = c.a.to(type.wide) * c.b.to(type.wide)
    return wide if c.has("wide") else (wide >> type.bits).to(type)


@emits("mul", of=integers)
def multiply(c: Context) -> None:
    c.result = _product(c)


@emits("mad", of=integers)
def multiply_add(c: Context) -> None:
    c.result = _product(c) + c.c


@emits("and")
def bit_and(c: Context) -> None:
    c.result = c.a & c.b


@emits("or")
def bit_or(c: Context) -> None:
    c.result = c.a | c.b


@emits("shl")
def shift_left(c: Context) -> None:
    c.result = (
        where(c.b >= c.type.bits, 0, c.a << c.b)
        if c.b.known is None or c.b.known >= c.type.bits
        else c.a << c.b
    )


@emits("shr")
def shift_right(c: Context) -> None:
    if c.type.is_signed:
        c.result = c.a >> minimum(c.b, c.type.bits - 1)
    else:
        c.result = where(c.b >= c.type.bits, 0, c.a >> c.b)


@emits("setp")
def compare(c: Context) -> None:
    a, b = c.a, c.b
    tests = {"eq": a.__eq__, "ne": a.__ne__, "lt": a.__lt__, "le": a.__le__, "gt": a.__gt__, "ge": a.__ge__}
    tests["gtu"] = lambda b: ~(a <= b)
    tests["leu"] = lambda b: ~(a > b)
    c.result = tests[c.choice(*tests)](b)


@emits("selp")
def select(c: Context) -> None:
    c.result = where(c.c, c.a, c.b)
