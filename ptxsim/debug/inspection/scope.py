"""One frame of one thread: the place where expressions are worked out."""

from dataclasses import dataclass, replace

from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.binding import ADDRESSES, Binder, address_in, number
from ptxsim.debug.expressions.evaluating import Evaluator
from ptxsim.debug.expressions.memory import Memory
from ptxsim.debug.expressions.records import MBARRIER, RECORDS, TENSOR_MAP, mbarrier_at, tensor_map_at
from ptxsim.debug.expressions.syntax import parse
from ptxsim.debug.expressions.terms import (
    Array,
    Bound,
    Constant,
    InMemory,
    InRegister,
    Scalar,
    Term,
    element_size,
)
from ptxsim.debug.inspection.decoding import Fields, is_plausible, mbarrier_fields, tensor_map_fields
from ptxsim.debug.inspection.formatting import format_bits, format_elements
from ptxsim.debug.inspection.names import Names
from ptxsim.engine.state import tensormap
from ptxsim.engine.state.records import Space
from ptxsim.launch.arguments.elements import encode, is_float
from ptxsim.launch.files.contents import UNINITIALIZED
from ptxsim.report import LaunchError

_DEEPEST = 4  # structs and arrays within one another, in one line


@dataclass(frozen=True)
class Scope:
    names: Names
    memory: Memory
    as_hex: bool = False

    def for_lane(self, lane: int) -> "Scope":
        return replace(self, memory=replace(self.memory, lane=lane))

    def bind(self, expression: str) -> Bound:
        return Binder(self.names.look_up, self.memory).bind(parse(expression))

    def integer(self, term: Term) -> int:
        return int(term.value if isinstance(term, Constant) else Evaluator(self.memory).one(term))

    def integer_of(self, expression: str) -> int:
        term = number(self.bind(expression))
        if term.type.is_float:
            raise DebugError(f"`{expression}` is not an integer")
        return self.integer(term)

    def bits(self, scalar: Scalar) -> int:
        term = scalar.term
        if isinstance(term, InRegister):
            return self.memory.need_warp().get(term.home, self.memory.lane)
        if isinstance(term, InMemory):
            content = self.memory.read(self.integer(term.address), term.type.bytes)
        else:
            content = Evaluator(self.memory).one(term).tobytes()
        return int.from_bytes(content, "little")

    def address(self, bound: Bound) -> int | None:
        """Where an array is, or what a pointer points at."""
        if isinstance(bound, Array):
            return None if bound.is_computed else self.integer(bound.address)
        if bound.type not in ADDRESSES and not (bound.space and bound.type[0] in "bsu"):
            return None
        address = self.integer(address_in(bound)) if bound.space else self.bits(bound)
        return address if self.memory.describe(address) else None

    def pointed_at(self, pointer: Scalar) -> Array | None:
        """What lies from there to the end of its buffer. None if it points at nothing."""
        register = pointer.register
        if register and (kind := self.names.symbols.records.registers.get(register.home)):
            pointer = pointer._replace(pointee="b8", element=RECORDS[kind])
            pointer = pointer._replace(space="shared") if kind == MBARRIER else pointer
        else:
            kind = None
        try:
            if self._is_unset(pointer) or self.address(pointer) is None:
                return None
            array = Binder(self.names.look_up, self.memory).pointed_at(pointer)
        except DebugError:
            return None
        return array.part(0, min(array.items, 1)) if kind else array

    def _is_unset(self, scalar: Scalar) -> bool:
        unset = self.memory.uninitialized_lanes(scalar.register.home) if scalar.register else 0
        return bool(unset >> self.memory.lane & 1)

    def _may_hold(self, address: Term, space: Space, kind: str) -> bool:
        symbols, (allocation, _) = self.names.symbols, self.memory.locate(self.integer(address), 0)
        variable = symbols.variable_in.get(allocation) if allocation.space == space else None
        return bool(variable and symbols.records.may_hold(variable, kind))

    def record_in(self, bound: Bound) -> Array | None:
        """The mbarrier or tensor map that a value is, by its type or by what the kernel does with it."""
        if isinstance(bound, Scalar):
            if not isinstance(bound.term, InMemory) or bound.type not in ADDRESSES or bound.pointee:
                return None
            word = mbarrier_at(bound.term.address)
            is_one = self._may_hold(word.address, Space.SHARED, MBARRIER) and is_plausible(word, self.memory)
            return word if is_one else None
        if bound.struct in RECORDS:
            return bound
        # A `cuda::barrier` is an mbarrier only in shared memory.
        if bound.struct.startswith("barrier<") and bound.size == 8:
            return (
                mbarrier_at(bound.address) if self._may_hold(bound.address, Space.SHARED, MBARRIER) else None
            )
        if (bound.type, bound.size) == ("b8", tensormap.SIZE) and not (bound.members or bound.element):
            map = tensor_map_at(bound.address)
            is_parameter = self._may_hold(map.address, Space.PARAM, TENSOR_MAP)
            return map if is_parameter and tensor_map_fields(map, self.memory) else None
        return None

    def fields(self, bound: Bound) -> Fields:
        """A struct's members, or what an mbarrier or a tensor map holds."""
        if record := self.record_in(bound):
            return (mbarrier_fields if record.struct == MBARRIER else tensor_map_fields)(record, self.memory)
        return {**bound.members(bound.address)} if isinstance(bound, Array) and bound.members else {}

    def elements(self, array: Array, start: int, count: int) -> list[str]:
        size, count = element_size(array.type), max(min(count, array.length - start), 0)
        content = self.memory.read(self.integer(array.address) + start * size, count * size)
        return format_elements(content, array.type, self.as_hex)

    def _show_parts(self, whole: Array, most: int, depth: int) -> str:
        """A struct or an array of them. A reference in one may lead in a circle, or to no memory."""
        parts: list[tuple[str, Bound | str]]
        if whole.members:
            members = self.fields(whole)
            count, parts = len(members), [(f"{name} = ", part) for name, part in members.items()]
        else:
            count, parts = whole.items, [("", whole.item(at)) for at in range(min(whole.items, most))]
        texts = []
        for label, part in parts[: most * (depth < _DEEPEST)]:
            try:
                text = part if isinstance(part, str) else self.show(part, with_number=False, depth=depth + 1)
                texts.append(label + text)
            except DebugError:
                if not whole.members:
                    raise
                texts.append(f"{label}?")
        return f"{{{', '.join(texts + ['…'] * (count > len(texts)))}}}"

    def show(self, bound: Bound, most: int = 8, *, with_number: bool = True, depth: int = 0) -> str:
        """An array shows `most` elements. `y+20` or `uninitialized` follows a number, or stands for it."""
        if record := self.record_in(bound):
            state = (
                self._show_parts(record, len(fields), 0)
                if (fields := self.fields(record))
                else "(not set up)"
            )
            if isinstance(bound, Scalar) and (with_number or self.as_hex):
                return f"{format_bits(self.bits(bound), bound.type, self.as_hex)} ({record.struct} {state})"
            return f"{record.struct} {state}"
        if isinstance(bound, Array) and (
            bound.members
            or bound.element
            or (bound.type in ADDRESSES and self._may_hold(bound.address, Space.SHARED, MBARRIER))
        ):
            return self._show_parts(bound, most, depth)
        if isinstance(bound, Array):
            more = ["…"] * (bound.length > most)
            return f"{{{', '.join([*self.elements(bound, 0, most), *more])}}}"
        text, address = format_bits(self.bits(bound), bound.type, self.as_hex), self.address(bound)
        if self._is_unset(bound):
            return f"{text} ({UNINITIALIZED})" if with_number else UNINITIALIZED
        if address is None:
            return text
        target = self.memory.describe(address)
        return f"{text} ({target})" if with_number or self.as_hex else f"{target}"

    def encoded(self, expression: str, type: str, size: int) -> bytes:
        """A value to store as `type`. One that does not fit is refused."""
        bound = self.bind(expression)
        if isinstance(bound, Scalar) and bound.type == type:
            return self.bits(bound).to_bytes(size, "little")
        value = Evaluator(self.memory).one(number(bound)).item()
        if type == "pred":
            return bytes([value != 0])
        if isinstance(value, float) and type in ("b32", "b64") and not value.is_integer():
            type = f"f{type[1:]}"
        if not is_float(type) and not type[1:].isdigit():
            type = f"b{8 * size}"
        try:
            return encode(value, type, either_sign=True)
        except LaunchError as error:
            raise DebugError(str(error)) from None
