"""Compiles the types of the metadata into Python functions that decode them.

Walking the types for every event is ten times slower. The generated text holds only numbers and names made
here, never a word of the metadata. In it `b` is the packet, `p` the byte position, and `t` the clock.
"""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from traceformats.readers.ctf import model
from traceformats.readers.ctf.model import Array, MetadataError, Number, String, Struct, Type, Variant

_CODES = {8: "B", 16: "H", 32: "I", 64: "Q"}
_MAX_FIELDS = 20_000
_MAX_UNROLLED = 1024


@dataclass(frozen=True)
class Field:
    name: str
    """Without CTF's leading underscore, and joined by dots to the names of the structs around it."""
    type: Type
    variable: str


class Decoder:
    """Writes one function. Neighbouring numbers are gathered into one `struct` format."""

    def __init__(self, byte_order: str, parameters: str) -> None:
        self._default_order = byte_order
        self._lines = [f"def decode({parameters}):"]
        self._indent = 1
        self._globals: dict[str, Any] = {"unpack": struct.unpack_from, "from_bytes": int.from_bytes}
        self._fields: list[Field] = []
        self._count = 0
        self._in_header = False
        # `p` is known to be a multiple of `_known` bits, and the next field lies `_bits` further on.
        self._known, self._bits = 8, 0
        # Numbers not yet unpacked: their format, which spans `_spanned` bytes from `p`, and their variables.
        self._format, self._spanned = "", 0
        self._pending: list[str] = []
        self._after: list[str] = []

    def line(self, text: str) -> None:
        self.settle()
        self._emit(text)

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        """A loop or a branch, on entering and leaving which nothing is known of the position."""
        self.line(opening)
        self._indent += 1
        self._emit("pass")
        self._known = 8
        yield
        self.settle()
        self._indent -= 1
        self._known = 8

    def scope(self, scope: Struct, *, is_header: bool = False) -> list[Field]:
        """Decodes a struct, and returns its leaves. A header also sets `event` and moves the clock."""
        self._in_header = is_header
        try:
            return self._decode("", scope)
        except RecursionError:
            raise MetadataError("its types are nested too deeply") from None

    def finish(self) -> Callable[..., Any]:
        try:
            exec("\n".join(self._lines), self._globals)
        except (SyntaxError, RecursionError, MemoryError):
            raise MetadataError("its types are nested too deeply") from None
        function: Callable[..., Any] = self._globals["decode"]
        return function

    def end_on_byte(self, next_alignment: int) -> None:
        if self._bits % 8 and next_alignment < 8:
            raise MetadataError("events that do not start on a byte are not supported")
        self._align(8)

    def settle(self) -> None:
        """Unpacks the numbers gathered so far, and moves `p` to the next field's byte."""
        if self._pending:
            unpack = self.constant(struct.Struct(self._format).unpack_from)
            self._emit(f"{', '.join(self._pending)}, = {unpack}(b, p)")
        for statement in self._after:
            self._emit(statement)
        if whole := self._bits // 8:
            self._emit(f"p += {whole}")
            self._known = min(self._known, 8 * (whole & -whole))
        self._bits %= 8
        self._format, self._spanned, self._pending, self._after = "", 0, [], []

    def _emit(self, text: str) -> None:
        self._lines.append(" " * self._indent + text)

    def _variable(self) -> str:
        self._count += 1
        if self._count > _MAX_FIELDS:
            raise MetadataError(f"an event has more than {_MAX_FIELDS} fields")
        return f"v{self._count}"

    def constant(self, value: object) -> str:
        name = self._variable()
        self._globals[name] = value
        return name

    def _align(self, bits: int) -> None:
        self._bits += -self._bits % min(bits, self._known)
        if bits > self._known:
            self.line(f"p += -p & {bits // 8 - 1}")
            self._known = bits

    def _decode(self, name: str, type_: Type) -> list[Field]:
        self._align(type_.align)
        variable = self._variable()
        match type_:
            case Struct():
                prefix = f"{name}." if name else ""
                members = ((prefix + member.removeprefix("_"), inner) for member, inner in type_.members)
                return [leaf for member, inner in members for leaf in self._decode(member, inner)]
            case Number():
                self._number(name, type_, variable)
            case String():
                self.line(f"q = b.index(0, p); {variable} = b[p:q]; p = q + 1")
                self._known = 8
            case Array():
                self._array(name, type_, variable)
            case Variant():
                self._variant(name, type_, variable)
        self._fields.append(Field(name, type_, variable))
        return self._fields[-1:]

    def _order(self, number: Number) -> str:
        order = self._default_order if number.byte_order == "native" else number.byte_order
        return "<" if order == "le" else ">"

    def _code(self, number: Number) -> str | None:
        if self._bits % 8 or number.size not in _CODES:
            return None
        if number.real:
            return "f" if number.size == 32 else "d"
        return _CODES[number.size].lower() if number.signed else _CODES[number.size]

    def _number(self, name: str, number: Number, variable: str) -> None:
        order, code = self._order(number), self._code(number)
        if code is None:
            self._bit_field(number, variable)
        else:
            if not self._format.startswith(order) and self._format:
                self.settle()
            self._format = f"{self._format or order}{self._bits // 8 - self._spanned}x{code}"
            self._pending.append(variable)
            self._spanned = (self._bits + number.size) // 8
        self._bits += number.size
        leaf = name.rpartition(".")[2]
        if self._in_header and leaf == "id":
            self._after.append(f"event = {variable}")
        elif self._in_header and (number.clock or leaf == "timestamp"):
            # A narrow timestamp gives the clock's low bits, which may have wrapped round.
            mask = (1 << number.size) - 1
            self._after.append(f"t = {variable}" if number.size == 64 else f"t += ({variable} - t) & {mask}")

    def _bit_field(self, number: Number, variable: str) -> None:
        if number.real:
            raise MetadataError("floating-point fields that do not start on a byte are not supported")
        self.settle()
        length = (self._bits + number.size + 7) // 8
        little = self._order(number) == "<"
        shift = self._bits if little else 8 * length - self._bits - number.size
        raw = f"from_bytes(unpack('{length}s', b, p)[0], {'little' if little else 'big'!r})"
        self._emit(f"{variable} = {raw} >> {shift} & {(1 << number.size) - 1}")
        if number.signed:
            self._emit(f"{variable} -= ({variable} >> {number.size - 1}) << {number.size}")

    def _earlier(self, path: str) -> Field:
        """The nearest earlier field that the path ends in."""
        leaf = path.rpartition(".")[2].removeprefix("_")
        for field in reversed(self._fields):
            if field.name.rpartition(".")[2] == leaf and model.shape_of(field.type) == "integer":
                return field
        raise MetadataError(f"`{path}` names no integer earlier in the same event")

    def _value(self, name: str, type_: Type) -> str:
        """An expression for an element or an option, whose fields are out of scope afterwards."""
        known = len(self._fields)
        leaves = [leaf.variable for leaf in self._decode(name, type_)]
        del self._fields[known:]
        return f"({''.join(f'{leaf}, ' for leaf in leaves)})" if isinstance(type_, Struct) else leaves[0]

    def _array(self, name: str, array: Array, variable: str) -> None:
        element, length = array.element, array.length
        count = str(length) if isinstance(length, int) else self._earlier(length).variable
        self.line(f"if not 0 <= {count} <= 8 * len(b): raise ValueError")
        if isinstance(element, Number) and element.align <= element.size and (code := self._code(element)):
            if element.is_character:
                self._emit(f"{variable} = unpack('%ds' % {count}, b, p)[0].partition(b'\\0')[0]")
            else:
                self._emit(f"{variable} = unpack('{self._order(element)}%d{code}' % {count}, b, p)")
            self._emit(f"p += {count} * {element.size // 8}")
            self._known = min(self._known, element.size)
        elif isinstance(length, int) and length <= _MAX_UNROLLED:
            self.line(f"{variable} = [{', '.join(self._value(name, element) for _ in range(length))}]")
        else:
            self._emit(f"{variable} = []")
            phase = self._bits
            with self.block(f"for _ in range({count}):"):
                self._emit("r = p")
                self.line(f"{variable}.append({self._value(name, element)})")
                self._emit("if p == r: break")
            if self._bits != phase:
                raise MetadataError(f"elements that do not fill whole bytes are not supported: `{name}`")

    def _variant(self, name: str, variant: Variant, variable: str) -> None:
        tag = self._earlier(variant.tag or name)
        assert isinstance(tag.type, Number)
        self.line("if False: pass")
        start, ends = self._bits, set()
        for option, type_ in variant.options:
            ranges = [span for label, *span in tag.type.labels if label.lstrip("_") == option.lstrip("_")]
            condition = " or ".join(f"{low} <= {tag.variable} <= {high}" for low, high in ranges)
            self._bits = start
            with self.block(f"elif {condition or False}:"):
                self.line(f"{variable} = {self._value(f'{name}.{option}', type_)}")
            ends.add(self._bits)
        self._emit("else: raise ValueError")
        if len(ends) > 1:
            raise MetadataError(f"options that end at different bits of a byte are not supported: `{name}`")
