"""Integer arithmetic, carry chains and dot products."""

from collections.abc import Callable

from ptxsim.engine.codegen.context import Context, lane_type
from ptxsim.engine.codegen.emitters import emits, integers
from ptxsim.engine.native import lanes
from ptxsim.engine.native.flow import Variable, count_to, section, when
from ptxsim.engine.native.lanes import F64, PRED, S32, S64, U32, U64, WARP, Type, Value, where
from ptxsim.engine.native.numeric import truncate


def each_element(c: Context, operation: Callable[..., Value]) -> None:
    """Applies the operation to whole operands, or to each element of packed ones such as `.s16x2`."""
    inputs = [c.operand(index) for index in range(1, len(c.operands))]
    element, is_packed, _ = c.opcode.types[0].partition("x")
    if is_packed:
        columns = zip(*(lanes.split(value, lane_type(element)) for value in inputs), strict=True)
        c.result = lanes.join([operation(*values) for values in columns], U32)
    else:
        c.result = operation(*inputs)


def _saturating(operation: str, a: Value, b: Value) -> Value:
    return lanes.intrinsic(f"{a.type.kind}{operation}.sat", a, b)


def _carry_chain(c: Context, a: Value, b: Value, *, subtracts: bool = False) -> None:
    """A subtraction adds the complement, so its flag is set for no borrow."""
    type = c.type.unsigned
    a, b = a.view(type), (~b if subtracts else b).view(type)
    carry = c.operand(-1, PRED) if c.opcode.name.endswith("c") else PRED(subtracts)
    total = a + b + type(carry)
    c.write_all(total, (total < a) | carry & (total == a))


def _carries(c: Context) -> bool:
    return c.has("cc") or c.opcode.name.endswith("c")


@emits("add", "addc", of=integers)
def add(c: Context) -> None:
    if _carries(c):
        _carry_chain(c, c.a, c.b)
    else:
        each_element(c, lambda a, b: _saturating("add", a, b) if c.has("sat") else a + b)


@emits("sub", "subc", of=integers)
def subtract(c: Context) -> None:
    if _carries(c):
        _carry_chain(c, c.a, c.b, subtracts=True)
    else:
        each_element(c, lambda a, b: _saturating("sub", a, b) if c.has("sat") else a - b)


def _high_product(a: Value, b: Value) -> Value:
    type = a.type
    if type.bits < 64 or not (a.width or b.width):
        return type(type.wide(a) * type.wide(b) >> type.bits)
    # No vector instruction multiplies into 128 bits.
    (a0, a1), (b0, b1) = ((U64(value) & U32.max, U64(value) >> 32) for value in (a, b))
    middle = a1 * b0 + (a0 * b0 >> 32)
    high = type(a1 * b1 + (middle >> 32) + (a0 * b1 + (middle & U32.max) >> 32))
    return high - (a >> 63 & b) - (b >> 63 & a) if type.is_signed else high


def _product(c: Context) -> Value:
    a, b, type = c.a, c.b, c.type
    if c.opcode.name.endswith("24"):
        a, b = a << 8 >> 8, b << 8 >> 8
        return type(type.wide(a) * type.wide(b) >> 16) if c.has("hi") else a * b
    if c.has("wide"):
        return type.wide(a) * type.wide(b)
    return _high_product(a, b) if c.has("hi") else a * b


@emits("mul", "mul24", of=integers)
def multiply(c: Context) -> None:
    c.result = _product(c)


@emits("mad", "madc", "mad24", of=integers)
def multiply_add(c: Context) -> None:
    if _carries(c):
        _carry_chain(c, _product(c), c.c)
    else:
        c.result = _saturating("add", _product(c), c.c) if c.has("sat") else _product(c) + c.c


@emits("clmad")
def carryless_multiply_add(c: Context) -> None:
    a, b, total = c.operand(1, U64), c.operand(2, U64), Variable(c.operand(3, U64).spread())
    with count_to(64) as bit:
        total.value ^= where(a >> bit & 1 == 0, 0, b >> 1 >> 63 - bit if c.has("hi") else b << bit)
    c.result = total.value


def _quotient(c: Context, a: Value, b: Value) -> Value:
    """Goes by way of doubles where that is exact, since no processor divides a vector of integers."""
    type = a.type
    if b.known is not None or not (a.width or b.width):
        return where(b == -1, -a, a // b) if type.is_signed else a // b
    if type.bits < 64:
        whole = Type(type.kind, 32)
        quotient = type(truncate(F64(whole(a)) / F64(whole(b)), whole))
        return where(b == -1, -a, quotient) if type.is_signed else quotient
    result = Variable(type(0).spread(WARP))
    with section() as done:
        with when((U64(a | b) > S32.max).bits() & c.active == 0, likely=True):
            result.value = S64(truncate(F64(S32(a)) / F64(S32(b)), S32))
            done.jump()
        result.value = where(b == -1, -a, a // b) if type.is_signed else a // b
    return result.value


@emits("div", "rem", of=integers)
def divide(c: Context) -> None:
    a, b = c.a, c.b
    quotient = _quotient(c, a, b)
    result = quotient if c.opcode.name == "div" else a - quotient * b
    c.result = where(b == 0, -1, result)  # unspecified, and what a GPU gives


@emits("abs", of=integers)
def absolute(c: Context) -> None:
    c.result = abs(c.a)


@emits("neg", of=integers)
def negate(c: Context) -> None:
    each_element(c, lambda a: -a)


@emits("min", "max", of=integers)
def minimum_or_maximum(c: Context) -> None:
    choose = lanes.minimum if c.opcode.name == "min" else lanes.maximum
    each_element(c, lambda a, b: lanes.maximum(choose(a, b), 0) if c.has("relu") else choose(a, b))


@emits("sad")
def add_distance(c: Context) -> None:
    a, b = c.a, c.b
    c.result = c.c + where(a < b, b - a, a - b)


@emits("dp4a", "dp2a")
def dot_product(c: Context) -> None:
    a, b, total = c.a, c.b, c.c
    left = lanes.split(a, Type(a.type.kind, 8 if c.opcode.name == "dp4a" else 16))
    right = lanes.split(b, Type(b.type.kind, 8))[2 if c.has("hi") else 0 :]
    for x, y in zip(left, right, strict=False):
        total += U32(x) * U32(y)
    c.result = total
