"""Works out terms in Python, for many lanes at once. Conditions in generated code must agree with it."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.memory import Memory
from ptxsim.debug.expressions.terms import (
    OPERATORS,
    Binary,
    Choice,
    Constant,
    Converted,
    InMemory,
    InRegister,
    Special,
    Term,
    Watched,
    Widened,
)
from ptxsim.engine.codegen.special import special_register
from ptxsim.engine.native.flow import count_to, store
from ptxsim.engine.native.jit import from_python
from ptxsim.engine.native.lanes import F32, PRED, U32, U64, WARP, Type, Value
from ptxsim.engine.native.records import Elements
from ptxsim.engine.native.routines import Routine, routine
from ptxsim.engine.semantics.numerics.formats import FORMATS, widen
from ptxsim.engine.state.records import Warp

Values = NDArray[Any]
Flags = NDArray[np.bool_]


@cache
def special_values(name: str) -> Routine:
    @routine(Warp, U64, variant=name)
    def fill(warp: Warp, target: Value) -> None:
        store(target, U64(special_register(name, warp.core, warp)).spread())

    return fill


@cache
def widened_values(format: str) -> Routine:
    @routine(U64, U32, variant=format)
    def widen_in_place(address: Value, count: Value) -> None:
        with count_to(count) as index:
            Elements(address, F32)[index] = widen(Elements(address, U32)[index], FORMATS[format])

    return widen_in_place


def _dtype(type: Type) -> str:
    return "?" if type == PRED else f"{'i' if type.is_signed else type.kind}{type.bytes}"


def _from_bits(bits: Values, type: Type) -> Values:
    return bits.astype(_dtype(type.unsigned)).view(_dtype(type))


def _converted(values: Values, type: Type) -> Values:
    if values.dtype.kind != "f" or type.is_float:
        return values.astype(_dtype(type))
    whole = [int(min(max(value, type.min), type.max)) if value == value else 0 for value in values.tolist()]
    return np.array(whole, _dtype(type))


class Evaluator:
    """Each row is a lane of `memory`'s warp, by default the one in focus. A lane may have several rows."""

    def __init__(
        self, memory: Memory, lanes: Values | None = None, watched: Mapping[str, Values] | None = None
    ) -> None:
        self._memory, self._watched = memory, watched or {}
        self._lanes = np.array([memory.lane]) if lanes is None else lanes
        self._needed = np.ones(len(self._lanes), bool)
        self.errors: dict[int, DebugError] = {}  # the rows that have no value

    def rows(self, term: Term) -> Values:
        with np.errstate(all="ignore"):
            return self._value(term, self._needed)

    def one(self, term: Term) -> Any:
        (value,) = self.rows(term)
        if self.errors:
            raise self.errors[0]
        return value

    def holds(self, condition: Term) -> Flags:
        """False where the condition has no value."""
        flags = self.rows(condition).copy()
        flags[list(self.errors)] = False
        return flags

    def _value(self, term: Term, needed: Flags) -> Values:
        match term:
            case Constant(type, value):
                return np.full(len(needed), value, _dtype(type))
            case InRegister(type, home):
                warp = self._memory.need_warp()
                if type == PRED:
                    return _from_bits(int(warp.mask(home)[0]) >> self._lanes & 1, type)
                return warp.register_bytes(home).view(_dtype(type)).take(self._lanes)
            case Special(type, name):
                return _from_bits(self._special(name)[self._lanes], type)
            case Watched(type, age):
                return _from_bits(self._watched[age], type)
            case InMemory(type, address):
                return self._load(type, self._value(address, needed), needed)
            case Converted(type, operand, keeps_bits):
                values = self._value(operand, needed)
                return values.view(_dtype(type)) if keeps_bits else _converted(values, type)
            case Widened(_, operand, format):
                words = self._value(operand, needed).astype(np.uint32)
                from_python(widened_values(format))(words.ctypes.data, len(words))
                return words.view(np.float32)
            case Choice(_, condition, if_true, if_false):
                chosen = self._value(condition, needed)
                return np.where(
                    chosen, self._value(if_true, needed & chosen), self._value(if_false, needed & ~chosen)
                )
            case Binary(_, operator, left, right):
                return self._binary(operator, self._value(left, needed), self._value(right, needed), needed)
        raise AssertionError(term)

    def _special(self, name: str) -> Values:
        values = np.empty(WARP, np.uint64)
        from_python(special_values(name))(self._memory.need_warp().address, values.ctypes.data)
        return values

    def _load(self, type: Type, addresses: Values, needed: Flags) -> Values:
        bits = np.zeros(len(needed), np.uint64)
        for row in np.flatnonzero(needed).tolist():
            try:
                content = self._memory.read(int(addresses[row]), type.bytes, int(self._lanes[row]))
                bits[row] = int.from_bytes(content, "little")
            except DebugError as error:
                self.errors.setdefault(row, error)
        return _from_bits(bits, type)

    def _binary(self, operator: str, left: Values, right: Values, needed: Flags) -> Values:
        result: Values
        if operator in ("/", "%") and left.dtype.kind != "f":
            for row in np.flatnonzero(needed & (right == 0)).tolist():
                self.errors.setdefault(row, DebugError("division by zero"))
            remainder = np.fmod(left, right)
            result = remainder if operator == "%" else (left - remainder) // right
        else:
            result = OPERATORS[operator](
                left, right & 8 * left.itemsize - 1 if operator in ("<<", ">>") else right
            )
        return result
