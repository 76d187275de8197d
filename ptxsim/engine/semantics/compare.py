"""Comparison and selection."""

import operator
from collections.abc import Callable

from ptxsim.engine.codegen.context import Context, lane_type
from ptxsim.engine.codegen.emitters import emits, floats
from ptxsim.engine.native.lanes import F32, PRED, Type, Value, split, where
from ptxsim.engine.native.numeric import is_nan
from ptxsim.engine.semantics.numerics.operands import element_of, elements, encode, loose, pack, type_name

Test = Callable[[Value, Value], Value]

ORDERS: dict[str, Test] = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_INTEGER_TESTS = ORDERS | {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}
_FLOAT_TESTS: dict[str, Test] = ORDERS | {
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": operator.ne,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(is_nan(a) | is_nan(b)),
    "nan": lambda a, b: is_nan(a) | is_nan(b),
}


def _answers(c: Context) -> list[Value]:
    """One for each element of `a` and `b`."""
    name = type_name(c, 1)
    if floats((name,)):
        tests, a, b = _FLOAT_TESTS, elements(c, 1), elements(c, 2)
    else:
        element = lane_type(name.partition("x")[0])
        tests, a, b = _INTEGER_TESTS, split(c.a, element), split(c.b, element)
    return list(map(tests[c.choice(*tests)], a, b))


def _combined(c: Context, answer: Value) -> Value:
    combinations: dict[str, Test] = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
    name = c.choice(*combinations)
    return combinations[name](answer, c.operand(3, PRED)) if name else answer


@emits("setp")
def set_predicate(c: Context) -> None:
    first, *second = _answers(c)
    answers = [first, *(second or [~first])][: len(c.items(0))]
    c.write_all(*(_combined(c, answer) for answer in answers))


@emits("set")
def set_value(c: Context) -> None:
    name, answers = c.opcode.types[0], _answers(c)
    if floats((name,)):
        true = encode(F32(1.0), element_of(name))
    else:
        true = Type("u", c.type.bits // len(answers))(-1)
    c.result = pack(name, [where(_combined(c, answer), true, 0) for answer in answers])


def _choose(c: Context, takes_a: Value) -> None:
    a, b = c.a, c.b
    result = where(takes_a, a, b)
    if a.loose is not None or b.loose is not None:
        result.loose = where(takes_a, loose(a).view(F32), loose(b).view(F32))
    c.result = result


@emits("selp")
def select(c: Context) -> None:
    _choose(c, c.c)


@emits("slct")
def select_by_sign(c: Context) -> None:
    _choose(c, (elements(c, 3)[0] if c.type_of(3).is_float else c.c) >= 0)
