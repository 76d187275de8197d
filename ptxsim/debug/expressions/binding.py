"""Gives a parsed expression its meaning and its type, by C's rules. Addresses add in bytes."""

from collections.abc import Callable
from dataclasses import replace

from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.evaluating import Evaluator
from ptxsim.debug.expressions.memory import Memory
from ptxsim.debug.expressions.records import RECORDS
from ptxsim.debug.expressions.syntax import Node
from ptxsim.debug.expressions.terms import (
    Array,
    Binary,
    Bound,
    Choice,
    Constant,
    Converted,
    Element,
    InMemory,
    InRegister,
    Scalar,
    Term,
    Widened,
    displaced,
    element_size,
    stored_at,
)
from ptxsim.engine.codegen.context import lane_type
from ptxsim.engine.native.lanes import F32, F64, PRED, S32, U64, Type
from ptxsim.engine.semantics.numerics.formats import FORMATS
from ptxsim.engine.state.records import WINDOW_SHIFT, Space, generic_base

ADDRESSES = ("b64", "u64", "s64")  # the types that hold a generic address
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_INTEGERS_ONLY = ("%", "&", "|", "^", "<<", ">>")


def _plain(term: Term) -> Scalar:
    return Scalar(term, "pred" if term.type == PRED else f"{term.type.kind}{term.type.bits}")


def _to(term: Term, type: Type) -> Term:
    return term if term.type == type else Converted(type, term)


def _decayed(bound: Bound) -> Scalar:
    if isinstance(bound, Scalar):
        return bound
    if bound.members:
        raise DebugError("a struct is no number and no array: name one of its members")
    return Scalar(address_in(bound), "u64", bound.type, "", bound.element)


def number(bound: Bound) -> Term:
    """A term of at least 32 bits to calculate with."""
    term, type, *_ = _decayed(bound)
    if type in FORMATS:
        return Widened(F32, term, type)
    if term.type.bits > 64:
        raise DebugError("a 128-bit value can be shown, but not calculated with")
    return _to(term, S32) if term.type.bits < 32 else term


def truth(bound: Bound) -> Term:
    if isinstance(bound, Scalar) and bound.term.type == PRED:
        return bound.term
    term = number(bound)
    return Binary(PRED, "!=", term, Constant(term.type, 0))


def _integer(bound: Bound, role: str) -> Term:
    term = number(bound)
    if term.type.is_float:
        raise DebugError(f"{role} must be an integer; `VALUE as u32` gives a float's bits")
    return term


def _common(left: Term, right: Term) -> tuple[Term, Term]:
    types = [left.type, right.type]
    if F32 in types and any(isinstance(term, Constant) and term.type == F64 for term in (left, right)):
        type = F32  # so that `%f1 == 0.1` can hold
    else:
        type = max(types, key=lambda type: (type.is_float, type.bits, not type.is_signed))
    return _to(left, type), _to(right, type)


def address_in(bound: Bound) -> Term:
    """The generic address that a value stands for."""
    if isinstance(bound, Array):
        if bound.is_computed:
            raise DebugError("this tensor is in no memory: name one of its elements")
        return bound.address
    address, space = _to(_integer(bound, "an address"), U64), _decayed(bound).space
    if not space:
        return address
    is_generic = Binary(PRED, ">=", address, Constant(U64, 1 << WINDOW_SHIFT))
    return Choice(U64, is_generic, address, displaced(address, generic_base(Space[space.upper()])))


def _within(index: Term, count: int) -> Term:
    """An index that has no value beyond a count, as a read outside a buffer has none."""
    if (
        isinstance(index, Converted)
        and isinstance(index.operand, Constant)
        and not 0 <= index.operand.value < count
    ):
        raise DebugError(f"there is no element {index.operand.value} among {count}")
    return Choice(U64, Binary(PRED, "<", index, Constant(U64, count)), index, InMemory(U64, Constant(U64, 0)))


def members_in(bound: Bound) -> dict[str, Bound] | None:
    """Of a struct, or of the one that a pointer points at."""
    if isinstance(bound, Scalar) and bound.element:
        bound = bound.element.at(bound.term)
    return bound.members(bound.address) if isinstance(bound, Array) and bound.members else None


def member(bound: Bound, path: str) -> Bound:
    """`.` and `->` both work on a struct and on a pointer to one."""
    for name in path.split("."):
        members = members_in(bound)
        if members is None:
            raise DebugError(f"there is no member `{name}`: only the structs of an `nvcc -G` build have any")
        if name not in members:
            raise DebugError(f"there is no member `{name}` among {', '.join(members) or 'none'}")
        bound = members[name]
    return bound


class Binder:
    """With `memory`, what a pointer points at and a slice's bounds may depend on present values."""

    def __init__(self, look_up: Callable[[str], Bound], memory: Memory | None = None) -> None:
        self._look_up, self._memory = look_up, memory

    def bind(self, node: Node) -> Bound:
        match node.kind, [self.bind(child) for child in node.children]:
            case "number", _:
                return _plain(Constant(lane_type(node.text), node.number))
            case "name", _:
                return self._look_up(node.text)
            case "member", [struct]:
                return member(struct, node.text)
            case "index", [Scalar(type=type, element=None), _] if (
                node.children[0].kind == "index" and type not in ADDRESSES
            ):
                raise DebugError("arrays are flat here: write `a[row * width + column]`")
            case "index", [array, index]:
                return self._element(array, _integer(index, "an index"))
            case "slice", [array, *limits]:
                return self._slice(array, limits)
            case "cast", [operand]:
                return self._cast(operand, node.text)
            case "pointer", [operand]:
                pointer = _decayed(operand)
                address = address_in(pointer._replace(space=node.space or pointer.space))
                record = RECORDS.get(node.text)
                return Scalar(address, "u64", "b8" if record else node.text, "", record)
            case "as", [operand] if node.text in RECORDS:
                return self._record(operand, node.text)
            case "as", [operand]:
                return self._reinterpreted(operand, node.text)
            case "?", [condition, first, second]:
                if_true, if_false = _common(number(first), number(second))
                return _plain(Choice(if_true.type, truth(condition), if_true, if_false))
            case operator, [operand]:
                return self._unary(operator, operand)
            case operator, operands:
                return self._binary(operator, *operands)
        raise AssertionError(node)

    def _now(self, term: Term, needed_for: str) -> int:
        if self._memory is None:
            raise DebugError(needed_for)
        return int(Evaluator(self._memory).one(term))

    def _pointee(self, pointer: Bound) -> str:
        if known := pointer.type if isinstance(pointer, Array) else pointer.pointee:
            return known
        address = self._now(address_in(pointer), "say what the pointer points at, as in `*(f32*)%rd1`")
        assert self._memory is not None
        return self._memory.element_type(address)

    def _element(self, array: Bound, index: Term) -> Bound:
        if isinstance(array, Array) and array.is_computed:
            start, index = array.address, _within(_to(index, U64), array.items)
        else:
            start = address_in(_decayed(array))
        type, element = self._pointee(array), array.element
        size = Constant(U64, element.size if element else element_size(type))
        address = Binary(U64, "+", start, Binary(U64, "*", _to(index, U64), size))
        return element.at(address) if element else stored_at(address, type)

    def _slice(self, array: Bound, limits: list[Bound]) -> Array:
        start, *given = (self._now(_integer(one, "an index"), "a slice is no condition") for one in limits)
        if isinstance(array, Scalar) and not given:
            array = self.pointed_at(array)
        length = array.items if isinstance(array, Array) else given[0]
        stop = given[0] if given else length
        if not 0 <= start <= stop <= length:
            raise DebugError(f"[{start}:{stop}] is not a range of the {length} elements")
        if isinstance(array, Array) and array.is_computed:
            return array._replace(first=0).part(start, stop)
        return Array(address_in(_decayed(array)), self._pointee(array), 0, element=array.element).part(
            start, stop
        )

    def pointed_at(self, pointer: Scalar) -> Array:
        """The whole elements from there to the end of the buffer or variable."""
        address = self._now(address_in(pointer), "a slice is no condition")
        assert self._memory is not None
        allocation, offset = self._memory.locate(address, 0)
        array = Array(Constant(U64, address), self._pointee(pointer), 0, element=pointer.element)
        return array.part(0, (allocation.size - offset) // array.stride)

    @staticmethod
    def _record(operand: Bound, kind: str) -> Bound:
        record = RECORDS[kind]
        if isinstance(operand, Scalar) and isinstance(operand.term, InMemory):
            return record.at(operand.term.address)
        if isinstance(operand, Scalar):
            raise DebugError(f"only memory holds one: for an address, write `*({kind}*)ADDRESS`")
        if operand.size <= record.size:
            return record.at(address_in(operand))
        return Array(address_in(operand), "b8", operand.size, element=record)

    @staticmethod
    def _cast(operand: Bound, type: str) -> Scalar:
        if type == "pred":
            return _plain(truth(operand))
        if type not in ("f32", "f64") and not (type[0] in "bsu" and type[1:].isdigit()):
            raise DebugError(f"nothing converts to `{type}` here; `VALUE as {type}` reads bits as one")
        return Scalar(Converted(lane_type(type), number(operand)), type)

    @staticmethod
    def _reinterpreted(operand: Bound, type: str) -> Bound:
        if isinstance(operand, Array):
            return Array(address_in(operand), type, operand.size // element_size(type))
        term, wanted = operand.term, lane_type(type)
        if term.type.bits != wanted.bits:
            raise DebugError(f"`{type}` has {wanted.bits} bits, and the value has {term.type.bits}")
        if isinstance(term, InRegister | InMemory):
            return Scalar(replace(term, type=wanted), type, variable=operand.variable)
        return Scalar(Converted(wanted, term, keeps_bits=True), type)

    def _unary(self, operator: str, operand: Bound) -> Bound:
        if operator == "*":
            return self._element(operand, Constant(U64, 0))
        if operator == "!":
            return _plain(Binary(PRED, "^", truth(operand), Constant(PRED, 1)))
        if operator == "&":
            if isinstance(operand, Array):
                if not operand.members:
                    return _decayed(operand)
                struct = Element(operand.size, lambda address: operand._replace(address=address))
                return Scalar(operand.address, "u64", operand.type, "", struct)
            if not isinstance(operand.term, InMemory):
                raise DebugError("only what is in memory has an address")
            return Scalar(operand.term.address, "u64", operand.type)
        term = _integer(operand, "the operand of `~`") if operator == "~" else number(operand)
        if operator == "+":
            return _plain(term)
        if operator == "-" and isinstance(term, Constant) and term.type.is_float:
            return _plain(Constant(term.type, -term.value))
        minus_one = Constant(term.type, -1 if term.type.kind != "u" else term.type.max)
        return _plain(Binary(term.type, "^" if operator == "~" else "*", term, minus_one))

    @staticmethod
    def _binary(operator: str, first: Bound, second: Bound) -> Bound:
        if operator == "&&":
            return _plain(Choice(PRED, truth(first), truth(second), Constant(PRED, 0)))
        if operator == "||":
            return _plain(Choice(PRED, truth(first), Constant(PRED, 1), truth(second)))
        role = f"an operand of `{operator}`"
        left, right = (
            _integer(x, role) if operator in _INTEGERS_ONLY else number(x) for x in (first, second)
        )
        left, right = (left, _to(right, left.type)) if operator in ("<<", ">>") else _common(left, right)
        result = _plain(Binary(PRED if operator in _COMPARISONS else left.type, operator, left, right))
        pointer, other = _decayed(first), _decayed(second)
        if operator in ("+", "-") and any(one.element and one.element.size != 1 for one in (pointer, other)):
            raise DebugError(
                "C++ adds elements to a pointer, and PTX adds bytes: write `&p[n]` or `(u64)p + n`"
            )
        if operator in ("+", "-") and other.pointee is None:
            return pointer._replace(term=result.term, type=result.type, variable=None)
        return result
