"""Parses TSDL, the language of a CTF trace's `metadata` file."""

import re
import struct
from dataclasses import replace
from typing import Any

from traceformats.readers.ctf import model
from traceformats.readers.ctf.model import Array, MetadataError, Number, String, Struct, Type, Variant
from traceformats.readers.recognize import CTF_METADATA_MAGICS

_PACKET_HEADER_BYTES = 37

_TOKEN = re.compile(
    r'\s*(?:/\*.*?(?:\*/|\Z)|//[^\n]*|("(?:[^"\\]|\\.)*+"?|-?\w+(?:\.\w+)*|:=|\.\.\.|\S))', re.S
)
_INTEGER = re.compile(r"(-?)(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([0-9]+))[uUlL]*")
_BLOCKS = ("trace", "env", "clock", "stream", "event", "callsite")
_BYTE_ORDERS = {"le": "le", "be": "be", "network": "be", "native": "native"}


def parse_metadata(content: bytes) -> model.Metadata:
    try:
        return _Parser(_unpack(content).decode(errors="replace")).metadata()
    except IndexError:
        raise MetadataError("it ends in the middle of a declaration") from None
    except RecursionError:
        raise MetadataError("its types are nested too deeply") from None


def _unpack(content: bytes) -> bytes:
    """LTTng cuts the text into packets."""
    order = CTF_METADATA_MAGICS.get(content[:4])
    if order is None:
        return content
    pieces, at = [], 0
    while at + _PACKET_HEADER_BYTES <= len(content):
        used, size = struct.unpack_from(f"{order}II", content, at + 24)
        pieces.append(content[at + _PACKET_HEADER_BYTES : at + used // 8])
        at += max(size // 8, _PACKET_HEADER_BYTES)
    return b"".join(pieces)


def _literal(token: str) -> int | str:
    if number := _INTEGER.fullmatch(token[:40]):
        sign, hexadecimal, octal, decimal = number.groups()
        return int(sign + (hexadecimal or octal or decimal), 16 if hexadecimal else 8 if octal else 10)
    return re.sub(r"\\(.)", r"\1", token[1:-1]) if token.startswith('"') else token


def _get(attributes: dict[str, Any], key: str, default: Any) -> Any:
    value = attributes.get(key, default)
    if type(value) is not type(default):
        raise MetadataError(f"`{key}` has a value of the wrong kind")
    return value


def _alignment(bits: int | str) -> int:
    if not isinstance(bits, int) or not 0 < bits <= 1 << 16 or bits & (bits - 1):
        raise MetadataError(f"{bits} is not an alignment")
    return bits


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens: list[str] = [token for token in reversed(_TOKEN.findall(text.rstrip())) if token]
        self._named: dict[str, Type] = {}

    def metadata(self) -> model.Metadata:
        result = model.Metadata()
        while self._tokens:
            if self._tokens[-1] in _BLOCKS:
                _apply(result, self._tokens.pop(), self._attributes())
            elif not self._type_definition():
                self._type()
            self._expect(";")
        return result

    def _accept(self, token: str) -> bool:
        found = self._tokens[-1] == token
        if found:
            self._tokens.pop()
        return found

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            context = " ".join(reversed(self._tokens[-6:]))
            raise MetadataError(f"expected `{token}` before `{context[:80]}`")

    def _words(self) -> list[str]:
        words = []
        while self._tokens[-1].isidentifier():
            words.append(self._tokens.pop())
        return words

    def _attributes(self) -> dict[str, Any]:
        attributes: dict[str, Any] = {}
        self._expect("{")
        while not self._accept("}"):
            if not self._type_definition():
                key = self._tokens.pop()
                if self._accept(":="):
                    attributes[key] = self._type()
                else:
                    self._expect("=")
                    attributes[key] = _literal(self._tokens.pop())
            self._expect(";")
        return attributes

    def _type_definition(self) -> bool:
        if self._accept("typealias"):
            aliased = self._type()
            self._expect(":=")
            self._named[" ".join(self._words())] = aliased
        elif self._accept("typedef"):
            self._named.update(self._declarations())
        else:
            return False
        return True

    def _type(self, *, before_name: bool = False) -> Type:
        keyword = self._tokens.pop()
        if keyword in ("integer", "floating_point"):
            return _number(self._attributes(), real=keyword == "floating_point")
        if keyword == "string":
            if self._tokens[-1] == "{":
                self._attributes()
            return String()
        if keyword in ("struct", "variant", "enum"):
            return self._compound(keyword)
        words = [keyword, *self._words()]
        if before_name:
            self._tokens.append(words.pop())
        return self._lookup(" ".join(words))

    def _lookup(self, name: str) -> Type:
        if name not in self._named:
            raise MetadataError(f"the type `{name[:80]}` is not declared")
        return self._named[name]

    def _compound(self, keyword: str) -> Type:
        name = f"{keyword} {self._tokens.pop()}" if self._tokens[-1].isidentifier() else ""
        tag = None
        if self._accept("<"):
            tag = self._tokens.pop()
            self._expect(">")
        container = self._type() if self._accept(":") else None
        result: Type
        if self._tokens[-1] != "{":
            result = self._lookup(name)
            return replace(result, tag=tag) if tag and isinstance(result, Variant) else result
        if keyword == "enum":
            result = self._enumeration(container or self._lookup("int"))
        elif keyword == "variant":
            result = Variant(self._members(), tag)
        else:
            result = self._struct()
        self._named[name] = result
        return result

    def _struct(self) -> Struct:
        members, declared = self._members(), 1
        if self._accept("align"):
            self._expect("(")
            declared = _alignment(_literal(self._tokens.pop()))
            self._expect(")")
        return Struct(members, max([declared, *(member.align for _, member in members)]))

    def _members(self) -> tuple[tuple[str, Type], ...]:
        members: list[tuple[str, Type]] = []
        self._expect("{")
        while not self._accept("}"):
            if not self._type_definition():
                members += self._declarations()
            self._expect(";")
        return tuple(members)

    def _declarations(self) -> list[tuple[str, Type]]:
        base = self._type(before_name=True)
        declared = []
        while self._tokens[-1] != ";":
            name, lengths = self._tokens.pop(), []
            while self._accept("["):
                lengths.append(_literal(self._tokens.pop()))
                self._expect("]")
            member = base
            for length in reversed(lengths):
                member = Array(member, length)
            declared.append((name, member))
            self._accept(",")
        return declared

    def _enumeration(self, container: Type) -> Number:
        if not isinstance(container, Number):
            raise MetadataError("an enumeration is not based on an integer")
        labels: list[tuple[str, int, int]] = []
        self._expect("{")
        while not self._accept("}"):
            label = str(_literal(self._tokens.pop()))
            low = _literal(self._tokens.pop()) if self._accept("=") else labels[-1][2] + 1 if labels else 0
            high = _literal(self._tokens.pop()) if self._accept("...") else low
            if isinstance(low, str) or isinstance(high, str):
                raise MetadataError(f"the value of `{label}` is not a number")
            labels.append((label, low, high))
            self._accept(",")
        return replace(container, labels=tuple(labels))


def _number(attributes: dict[str, Any], *, real: bool) -> Number:
    size = sum(_get(attributes, key, 0) for key in (("exp_dig", "mant_dig") if real else ("size",)))
    if not 0 < size <= 64 or (real and size not in (32, 64)):
        raise MetadataError(f"a number of {size} bits is not supported")
    return Number(
        size=size,
        align=_alignment(attributes.get("align", 1 if size % 8 else 8)),
        signed=attributes.get("signed") in ("true", "TRUE", 1),
        real=real,
        byte_order=_BYTE_ORDERS.get(_get(attributes, "byte_order", "native"), "native"),
        is_character=size == 8 and _get(attributes, "encoding", "none").lower() != "none",
        clock=_get(attributes, "map", "") or None,
    )


def _apply(metadata: model.Metadata, block: str, attributes: dict[str, Any]) -> None:
    def scope(key: str) -> Struct:
        found: Struct = _get(attributes, key, Struct())
        return found

    match block:
        case "trace":
            metadata.byte_order = _BYTE_ORDERS.get(_get(attributes, "byte_order", "le"), "le")
            metadata.packet_header = scope("packet.header")
        case "env":
            metadata.environment |= attributes
        case "clock":
            frequency = _get(attributes, "freq", 10**9)
            seconds, cycles = _get(attributes, "offset_s", 0), _get(attributes, "offset", 0)
            if frequency <= 0 or max(frequency, abs(seconds) * 10**9, abs(cycles)) >= 2**63:
                raise MetadataError("the clock's frequency or offset is out of range")
            metadata.clock = model.Clock(frequency, seconds, cycles)
        case "stream":
            stream = model.StreamClass(scope("packet.context"), scope("event.header"), scope("event.context"))
            metadata.streams[_get(attributes, "id", 0)] = stream
        case "event":
            stream = metadata.streams.setdefault(_get(attributes, "stream_id", 0), model.StreamClass())
            event = model.EventClass(str(attributes.get("name", "")), scope("context"), scope("fields"))
            stream.events[_get(attributes, "id", 0)] = event
