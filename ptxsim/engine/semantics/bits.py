"""Logic, shifts and bit fields."""

from ptxsim.engine.codegen.context import Context
from ptxsim.engine.codegen.emitters import emits
from ptxsim.engine.native import lanes
from ptxsim.engine.native.lanes import PRED, S8, S32, U8, U32, Type, Value, where

_NOT_FOUND = 0xFFFFFFFF


@emits("and")
def bit_and(c: Context) -> None:
    c.result = c.a & c.b


@emits("or")
def bit_or(c: Context) -> None:
    c.result = c.a | c.b


@emits("xor")
def bit_xor(c: Context) -> None:
    c.result = c.a ^ c.b


@emits("not")
def bit_not(c: Context) -> None:
    c.result = ~c.a


@emits("cnot")
def logical_not(c: Context) -> None:
    c.result = c.type(c.a == 0)


@emits("lop3")
def truth_table(c: Context) -> None:
    table = c.operand(4, S32)
    rows = [U32(table << 31 - row >> 31) for row in range(8)]
    for chooser in (c.c, c.b, c.a):
        rows = [clear ^ chooser & (clear ^ set) for clear, set in zip(rows[::2], rows[1::2], strict=True)]
    (result,) = rows
    if combine := c.choice("and", "or"):
        q = c.operand(5, PRED)
        c.write_all(result, (result != 0) & q if combine == "and" else (result != 0) | q)
    else:
        c.result = result


def shifted_left(value: Value, count: Value) -> Value:
    """PTX's shifts do not wrap their count: past the width, every bit has gone."""
    if count.known is not None and count.known < value.type.bits:
        return value << count  # keeps what is known of an address
    return where(count >= value.type.bits, 0, value << count)


def shifted_right(value: Value, count: Value) -> Value:
    if value.type.is_signed:
        return value >> lanes.minimum(count, value.type.bits - 1)
    return where(count >= value.type.bits, 0, value >> count)


def _low_ones(type: Type, count: Value) -> Value:
    return ~shifted_left(type.unsigned(-1), count).view(type)


@emits("shl")
def shift_left(c: Context) -> None:
    c.result = shifted_left(c.a, c.b)


@emits("shr")
def shift_right(c: Context) -> None:
    c.result = shifted_right(c.a, c.b)


@emits("shf")
def funnel_shift(c: Context) -> None:
    low, high, count = c.a, c.b, c.c
    result = lanes.intrinsic("fshl" if c.has("l") else "fshr", high, low, count)
    c.result = where(count >= 32, low if c.has("l") else high, result) if c.has("clamp") else result


@emits("popc")
def count_ones(c: Context) -> None:
    c.result = U32(c.a.count_ones())


@emits("clz")
def count_leading_zeros(c: Context) -> None:
    c.result = U32(c.a.leading_zeros())


@emits("brev")
def reverse_bits(c: Context) -> None:
    c.result = lanes.intrinsic("bitreverse", c.a)


@emits("bfind")
def find_highest_bit(c: Context) -> None:
    a = where(c.a < 0, ~c.a, c.a)
    zeros = U32(a.leading_zeros())
    c.result = where(a == 0, _NOT_FOUND, zeros if c.has("shiftamt") else a.type.bits - 1 - zeros)


@emits("fns")
def find_nth_bit(c: Context) -> None:
    mask, base, offset = c.a, c.b, c.operand(3, S32)
    is_downward = offset < 0
    # Counting down is counting up in a mirror.
    mask = where(is_downward, lanes.intrinsic("bitreverse", mask), mask)
    start = where(is_downward, 31 - base, base)
    mask &= shifted_left(where(offset == 0, U32(1), U32.max), start)
    wanted, position = where(offset == 0, 1, U32(abs(offset))), U32(0)
    for step in (16, 8, 4, 2, 1):
        too_few = (mask & _low_ones(U32, position + step)).count_ones() < wanted
        position = where(too_few, position + step, position)
    c.result = where(mask.count_ones() < wanted, _NOT_FOUND, where(is_downward, 31 - position, position))


def _extended(value: Value, length: Value) -> Value:
    """The low `length` bits, extended by the type's sign."""
    spare = value.type.bits - lanes.minimum(length, value.type.bits)
    return where(length == 0, 0, value << spare >> spare)


def _field_bound(c: Context, index: int) -> Value:
    """A start or a length. Past 255 it is unspecified, and only the 32-bit instructions wrap it."""
    return c.operand(index) & 0xFF if c.type.bits == 32 else c.operand(index)


@emits("bfe")
def extract_field(c: Context) -> None:
    c.result = _extended(shifted_right(c.a, _field_bound(c, 2)), _field_bound(c, 3))


@emits("bfi")
def insert_field(c: Context) -> None:
    start, length = _field_bound(c, 3), _field_bound(c, 4)
    field = shifted_left(_low_ones(c.type, length), start)
    c.result = c.b & ~field | c.a << start & field


def _bit_count(c: Context, count: Value) -> Value:
    return count & 31 if c.has("wrap") else count


@emits("szext")
def extend(c: Context) -> None:
    c.result = _extended(c.a, _bit_count(c, c.b))


@emits("bmsk")
def bit_mask(c: Context) -> None:
    c.result = shifted_left(_low_ones(U32, _bit_count(c, c.b)), _bit_count(c, c.a))


# For each mode of `prmt`, the selectors that the low two bits of `c` stand for.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@emits("prmt")
def permute_bytes(c: Context) -> None:
    a, b, selectors = c.a, c.b, c.c
    if mode := c.choice(*_PERMUTATIONS):
        row, selectors = selectors & 3, U32(0)
        for number, choice in enumerate(_PERMUTATIONS[mode]):
            selectors = where(row == number, choice, selectors)
    picked = []
    for selector in (selectors >> shift for shift in (0, 4, 8, 12)):
        byte = S8(where(selector & 4 == 0, a, b) >> selector * 8)
        picked.append(U8(where(selector & 8 == 0, byte, byte >> 7)))
    c.result = lanes.join(picked, U32)
