"""What an expression comes to once its names are bound: terms, with every conversion spelt out."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from ptxsim.engine.codegen.context import lane_type
from ptxsim.engine.native.lanes import PRED, U64, Type
from ptxsim.engine.state.steps import Reg
from ptxsim.isa import TYPE_BITS
from ptxsim.sources.dwarf import Die

# NumPy's arrays and the engine's lane values both overload these, to the same effect.
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True, slots=True)
class Term:
    type: Type


@dataclass(frozen=True, slots=True)
class Constant(Term):
    value: int | float


@dataclass(frozen=True, slots=True)
class InRegister(Term):
    home: Reg


@dataclass(frozen=True, slots=True)
class Special(Term):
    name: str


@dataclass(frozen=True, slots=True)
class InMemory(Term):
    address: Term  # generic


@dataclass(frozen=True, slots=True)
class Watched(Term):
    """The element that tripped a watchpoint."""

    age: str  # "old" or "new"


@dataclass(frozen=True, slots=True)
class Converted(Term):
    """As in C, except that a float saturates. With `keeps_bits`, the same bits as another type."""

    operand: Term
    keeps_bits: bool = False


@dataclass(frozen=True, slots=True)
class Widened(Term):
    """A narrow float's bits, as an f32."""

    operand: Term
    format: str


@dataclass(frozen=True, slots=True)
class Binary(Term):
    """Both operands have one type. Dividing an integer by zero has no value; a shift count wraps."""

    operator: str
    left: Term
    right: Term


@dataclass(frozen=True, slots=True)
class Choice(Term):
    """Only the side that is chosen needs to have a value."""

    condition: Term
    if_true: Term
    if_false: Term


ALWAYS = Constant(PRED, 1)


class Element(NamedTuple):
    """The C++ type that a pointer points at, or that an array holds."""

    size: int
    at: Callable[[Term], "Bound"]  # the one at an address
    is_computed: bool = False  # it is in no memory, and its address is only an offset in its tensor


class Scalar(NamedTuple):
    term: Term
    type: str  # as PTX spells it
    pointee: str | None = None  # the type of what it is known to point at
    space: str = ""  # the space that it points into, if it may not be a generic address
    element: Element | None = None
    variable: Die | None = None  # the C++ variable that it is, if that is kept in registers

    @property
    def register(self) -> InRegister | None:
        """The one that holds it. A `char` or a `bool` has one of another size."""
        term = self.term
        term = term.operand if isinstance(term, Converted) and term.type.bits < 32 else term
        return term if isinstance(term, InRegister) else None


class Array(NamedTuple):
    """To a watchpoint, an array of arrays is flat, and a struct is so many bytes."""

    address: Term
    type: str
    length: int
    first: int = 0  # the number that a slice's first element has in the whole
    element: Element | None = None
    members: Callable[[Term], dict[str, "Bound"]] | None = None  # of a struct, given its address
    struct: str = ""  # the name of that

    @property
    def is_computed(self) -> bool:
        return bool(self.element and self.element.is_computed)

    @property
    def size(self) -> int:
        return self.length * element_size(self.type)

    @property
    def stride(self) -> int:
        """From one item to the next, which may be a row or a struct."""
        return max(self.element.size, 1) if self.element else element_size(self.type)

    @property
    def items(self) -> int:
        return self.size // self.stride

    def item(self, number: int) -> "Bound":
        address = displaced(self.address, number * self.stride)
        return self.element.at(address) if self.element else stored_at(address, self.type)

    def part(self, start: int, stop: int) -> "Array":
        return self._replace(
            address=displaced(self.address, start * self.stride),
            length=(stop - start) * self.stride // element_size(self.type),
            first=self.first + start,
        )

    def resized(self, size: int) -> "Array":
        return self._replace(length=size // element_size(self.type))


Bound = Scalar | Array


def element_size(type: str) -> int:
    return max(TYPE_BITS[type] // 8, 1)


def displaced(address: Term, distance: int) -> Term:
    if isinstance(address, Constant):
        return Constant(U64, (int(address.value) + distance) % (1 << 64))
    return Binary(U64, "+", address, Constant(U64, distance % (1 << 64)))


def stored_at(address: Term, type: str) -> Scalar:
    return Scalar(InMemory(lane_type("u8" if type == "pred" else type), address), type)


def parts_of(term: Term) -> Iterator[Term]:
    yield term
    for field in fields(term):
        if isinstance(part := getattr(term, field.name), Term):
            yield from parts_of(part)


def weakened(condition: Term, is_known: Callable[[Term], bool]) -> Term:
    """The condition without those of its `&&` terms that have an unknown part."""
    if all(map(is_known, parts_of(condition))):
        return condition
    if isinstance(condition, Choice) and condition.if_false == Constant(PRED, 0):
        first, second = weakened(condition.condition, is_known), weakened(condition.if_true, is_known)
        return second if first is ALWAYS else first if second is ALWAYS else Binary(PRED, "&", first, second)
    return ALWAYS
