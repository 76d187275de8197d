"""Reads the DWARF that `nvcc -G` spells out in a module's debug sections."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ptxsim.syntax.dwarf import ADDRESS, REFERENCES, STRING, STRING_OFFSET, Reader, encoded

_SECTION = re.compile(r"\.section\s+(\.debug_(?:abbrev|info|loc|str))\s*\{([^{}]*)\}")
_COMMENT = re.compile(r"//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_DATA = re.compile(r"\.b(8|16|32|64)\s+([^\s,]+(?:\s*[,+]\s*[^\s,]+)*)|(?<![\w$])([\w$]+):")
_MOST_ORIGINS = 3  # an inlined copy, its definition, and the declaration of that
_FIRST_SYMBOL = 1 << 62  # an address is a symbol, and stands in the bytes as its number from here

# The standard's numbers for what is used, without `DW_TAG_` and `DW_AT_`.
_TAGS = {
    0x01: "array", 0x02: "struct", 0x04: "enum", 0x05: "parameter", 0x0B: "block", 0x0D: "member",
    0x0F: "pointer", 0x10: "reference", 0x13: "struct", 0x17: "struct", 0x1C: "inheritance", 0x1D: "inlined",
    0x21: "subrange", 0x24: "base", 0x2E: "function", 0x34: "variable", 0x42: "reference",
    0x16: "alias", 0x26: "alias", 0x35: "alias", 0x37: "alias",  # a typedef and the qualifiers
}  # fmt: skip
_ATTRIBUTES = {
    0x02: "location", 0x03: "name", 0x0B: "byte_size", 0x0D: "bit_size", 0x11: "low_pc", 0x12: "high_pc",
    0x2F: "upper_bound", 0x31: "origin", 0x33: "address_class", 0x37: "count", 0x38: "member_location",
    0x3A: "file", 0x3E: "encoding", 0x3F: "external", 0x47: "origin", 0x49: "type", 0x57: "call_column",
    0x58: "call_file", 0x59: "call_line", 0x6E: "linkage_name", 0x2007: "linkage_name",
    0x1C: "value", 0x25: "producer", 0x3B: "line",
}  # fmt: skip
_REFERENCES = REFERENCES | {0x15: 0}  # in LEB128, which can be read but not rewritten in place
AT_ADDRESS, PLUS, IN_REGISTER = 0x03, 0x23, 0x90  # the operations of a location


@dataclass(eq=False, slots=True)
class Die:
    """DWARF's debugging information entry. An attribute that refers to another one holds it."""

    tag: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)
    children: list["Die"] = field(default_factory=list, repr=False)

    def get(self, name: str, default: Any = None) -> Any:
        """An inlined or separately defined thing leaves most of its attributes to its origin."""
        die = self
        for _ in range(_MOST_ORIGINS):
            die = die if name in die.attributes else die.attributes.get("origin", die)
        return die.attributes.get(name, default)


# Of each attribute that is no number.
_TYPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("name", "producer", "linkage_name", "low_pc", "high_pc"), str),
    **dict.fromkeys(("location", "member_location"), (bytes, int)),
    **dict.fromkeys(("type", "origin"), Die),
}


class Cursor(Reader):
    def __init__(self, data: bytes, symbols: list[str], at: int = 0) -> None:
        super().__init__(data, at)
        self._symbols = symbols

    def symbol(self) -> str:
        """Empty for an address that is a mere number."""
        number = self.number(8) - _FIRST_SYMBOL
        return self._symbols[number] if 0 <= number < len(self._symbols) else ""


class Dwarf:
    """Raises ValueError or LookupError if the sections are damaged."""

    def __init__(self, text: str) -> None:
        self._symbols: list[str] = []
        self._sections: dict[str, bytes] = {}
        self._assemble(text)
        self.functions: dict[str, Die] = {}  # by their names in the PTX
        self.statics: dict[str, Die] = {}  # variables that are the PTX's too, by their names there
        dies: dict[int, Die] = {}
        info = self._cursor(".debug_info")
        while info:
            self._read_unit(info, dies)

    def _assemble(self, text: str) -> None:
        sections: dict[str, bytearray] = {}
        labels: dict[str, int] = {}
        offsets: list[tuple[bytearray, int, str]] = []
        for name, body in _SECTION.findall(_COMMENT.sub(" ", text[text.find(".section") :])):
            data = sections.setdefault(name, bytearray())
            for bits, items, label in _DATA.findall(body):
                if label:
                    labels[label] = len(data)
                for item in map(str.strip, items.split(",")) if bits else ():
                    if number := encoded(item, int(bits) // 8):
                        data += number
                    elif bits == "64":
                        data += (_FIRST_SYMBOL + len(self._symbols)).to_bytes(8, "little")
                        self._symbols.append(item)
                    else:
                        offsets.append((data, len(data), item))
                        data += bytes(int(bits) // 8)
        for data, at, item in offsets:
            label, _, distance = item.partition("+")
            data[at : at + 4] = ((labels.get(label.strip(), 0) + int(distance or 0)) % 2**32).to_bytes(
                4, "little"
            )
        self._sections = {name: bytes(data) for name, data in sections.items()}

    def cursor(self, data: bytes, at: int = 0) -> Cursor:
        return Cursor(data, self._symbols, at)

    def _cursor(self, section: str, at: int = 0) -> Cursor:
        return self.cursor(self._sections.get(section, b""), at)

    def _read_unit(self, info: Cursor, dies: dict[int, Die]) -> None:
        start, header, parents = info.at, info.header(), [Die()]
        abbreviations = self._cursor(".debug_abbrev", header.abbreviations).abbreviations()

        def value_of(form: int) -> object:
            if form in _REFERENCES:
                return dies.setdefault(start + info.number(_REFERENCES[form]), Die())
            if form in (STRING, STRING_OFFSET):
                cursor = info if form == STRING else self._cursor(".debug_str", info.number(4))
                return cursor.string().decode(errors="replace")
            return info.symbol() if form == ADDRESS else info.plain(form)

        defined = []
        while info and info.at < header.end:
            die = dies.setdefault(info.at, Die())
            if not (code := info.number()):
                del parents[max(len(parents) - 1, 1) :]
                continue
            tag, has_children, forms = abbreviations[code]
            values = ((_ATTRIBUTES.get(name, ""), value_of(form)) for name, form in forms)
            die.tag = _TAGS.get(tag, "")
            die.attributes = {name: one for name, one in values if isinstance(one, _TYPES.get(name, int))}
            # Triton gives a variable's name to every step of the expression that is assigned to it.
            is_wrong = (
                die.tag in ("parameter", "variable")
                and parents[1:2]
                and parents[1].get("producer") == "triton"
            )
            parents[-1].children += [] if is_wrong else [die]
            parents += [die] * has_children
            defined += [die] * (die.tag == "function" and "low_pc" in die.attributes)
            place = die.attributes.get("location") if die.tag == "variable" else None
            if isinstance(place, bytes) and len(place) == 9 and place[0] == AT_ADDRESS:
                self.statics[self.cursor(place, 1).symbol()] = die
        self.functions |= {die.get("linkage_name") or die.get("name"): die for die in defined}

    def locations(self, offset: int) -> Iterator[tuple[str, str, Cursor]]:
        """A variable that moves: each location, after the labels that it starts and ends at."""
        cursor = self._cursor(".debug_loc", offset)
        while cursor and (start := cursor.symbol()):
            yield start, cursor.symbol(), self.cursor(bytes(cursor.take(cursor.number(2))))
