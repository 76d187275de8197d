"""One frame of one thread: the place where expressions are worked out."""

from dataclasses import dataclass, replace

from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.binding import ADDRESSES, Binder, address_in, number
from ptxsim.debug.expressions.evaluating import Evaluator
from ptxsim.debug.expressions.memory import Memory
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
from ptxsim.debug.inspection.formatting import format_bits, format_elements
from ptxsim.debug.inspection.names import Names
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
            return self.integer(bound.address)
        if bound.type not in ADDRESSES and not (bound.space and bound.type[0] in "bsu"):
            return None
        address = self.integer(address_in(bound)) if bound.space else self.bits(bound)
        return address if self.memory.describe(address) else None

    def elements(self, array: Array, start: int, count: int) -> list[str]:
        size, count = element_size(array.type), max(min(count, array.length - start), 0)
        content = self.memory.read(self.integer(array.address) + start * size, count * size)
        return format_elements(content, array.type, self.as_hex)

    def _show_parts(self, whole: Array, most: int, depth: int) -> str:
        """A struct or an array of them. A reference in one may lead in a circle, or to no memory."""
        if whole.members:
            members = whole.members(whole.address)
            count, parts = len(members), [(f"{name} = ", part) for name, part in members.items()]
        else:
            count, parts = whole.items, [("", whole.item(at)) for at in range(min(whole.items, most))]
        texts = []
        for label, part in parts[: most * (depth < _DEEPEST)]:
            try:
                texts.append(label + self.show(part, with_number=False, depth=depth + 1))
            except DebugError:
                if not whole.members:
                    raise
                texts.append(f"{label}?")
        return f"{{{', '.join(texts + ['…'] * (count > len(texts)))}}}"

    def show(self, bound: Bound, most: int = 8, *, with_number: bool = True, depth: int = 0) -> str:
        """An array shows `most` elements. `y+20` or `uninitialized` follows a number, or stands for it."""
        if isinstance(bound, Array) and (bound.members or bound.element):
            return self._show_parts(bound, most, depth)
        if isinstance(bound, Array):
            more = ["…"] * (bound.length > most)
            return f"{{{', '.join([*self.elements(bound, 0, most), *more])}}}"
        text, address = format_bits(self.bits(bound), bound.type, self.as_hex), self.address(bound)
        unset = self.memory.uninitialized_lanes(bound.register.home) if bound.register else 0
        if unset >> self.memory.lane & 1:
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
