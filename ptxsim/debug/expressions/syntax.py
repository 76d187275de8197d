"""Parses an expression. Names mean nothing yet."""

import re
import struct
from functools import lru_cache
from typing import NamedTuple, NoReturn

from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.records import RECORDS
from ptxsim.isa import TYPE_BITS

LONGEST = 4096  # characters
MOST_TOKENS = 200
DEEPEST = 32
SPACES = ("global", "shared", "local", "const", "param")

_C_TYPES = {
    "bool": "pred",
    "char": "s8",
    "uchar": "u8",
    "short": "s16",
    "ushort": "u16",
    "int": "s32",
    "unsigned": "u32",
    "long": "s64",
    "size_t": "u64",
    "half": "f16",
    "float": "f32",
    "double": "f64",
}
_TYPES = {name: name for name, bits in TYPE_BITS.items() if 8 <= bits <= 64} | _C_TYPES
_TYPES |= {name: name for name in RECORDS}
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, names in enumerate(_LEVELS) for operator in names.split()}
_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>0[xX]\w+|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]\d+)?\w*)
      | (?P<name>(?:(?:::)?[A-Za-z_$]|%(?=[A-Za-z_$]))[\w$]*(?:\.[A-Za-z]\b)?)
      | (?P<mark>\|\||&&|[=!<>]=|<<|>>|->|\S))""",
    re.VERBOSE | re.ASCII,
)


class Node(NamedTuple):
    """`kind` is an operator, or one of: number, name, member, index, slice, cast, pointer, as."""

    kind: str
    children: tuple["Node", ...] = ()
    text: str = ""  # a name or a type
    number: int | float = 0
    space: str = ""  # of a pointer cast

    def names(self) -> set[str]:
        return {self.text} if self.kind == "name" else {n for child in self.children for n in child.names()}


def _number(text: str) -> Node:
    lower = text.lower()
    if re.fullmatch(r"0f[0-9a-f]{8}|0d[0-9a-f]{16}", lower):
        code, type = (">f", "f32") if lower[1] == "f" else (">d", "f64")
        return Node("number", text=type, number=struct.unpack(code, bytes.fromhex(lower[2:]))[0])
    if whole := re.fullmatch(r"(0x[0-9a-f]{1,32}|0b[01]{1,64}|\d{1,40})(u?l{0,2}|l{1,2}u)", lower):
        digits, suffix = whole.groups()
        is_octal = digits.isdigit() and digits[0] == "0"
        if is_octal and max(digits) > "7":
            raise DebugError(f"`{text}` is not a number: a leading 0 makes it octal")
        value = int(digits, 8 if is_octal else 0)
        if value >= 1 << 64:
            raise DebugError(f"{text} does not fit in 64 bits")
        may_be_unsigned = "u" in suffix or digits[0] == "0"  # as in C, a plain decimal is never a u32
        bits = 64 if "l" in suffix or value >= (1 << 32 if may_be_unsigned else 1 << 31) else 32
        kind = "u" if "u" in suffix or value >= 1 << bits - 1 else "s"
        return Node("number", text=f"{kind}{bits}", number=value)
    if real := re.fullmatch(r"((?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)(f?)", lower):
        return Node("number", text="f32" if real[2] else "f64", number=float(real[1]))
    raise DebugError(f"`{text}` is not a number")


class _Parser:
    def __init__(self, text: str) -> None:
        if len(text) > LONGEST:
            raise DebugError(f"the expression is longer than {LONGEST:,} characters")
        self._tokens: list[tuple[str, str]] = []
        for token in _TOKEN.finditer(text.strip()):
            self._tokens.append((token.lastgroup or "", token[token.lastgroup or 0]))
            if len(self._tokens) > MOST_TOKENS:
                raise DebugError(f"the expression has more than {MOST_TOKENS} tokens")
        self._at = self._depth = 0

    def _peek(self, ahead: int = 0) -> str:
        position = self._at + ahead
        return self._tokens[position][1] if position < len(self._tokens) else ""

    def _accept(self, *texts: str) -> str:
        found = self._peek() if self._peek() in texts else ""
        self._at += bool(found)
        return found

    def _fail(self, expected: str) -> NoReturn:
        found = f"found `{self._peek()}`" if self._peek() else "the expression ends"
        hint = " (`==` compares)" if self._peek() == "=" else ""
        raise DebugError(f"expected {expected}, but {found}{hint}")

    def _expect(self, text: str) -> None:
        if not self._accept(text):
            self._fail(f"`{text}`")

    def whole(self) -> Node:
        node = self._choice()
        if self._peek():
            self._fail("an operator")
        return node

    def _choice(self) -> Node:
        condition = self._binary(0)
        if not self._accept("?"):
            return condition
        first = self._choice()
        self._expect(":")
        return Node("?", (condition, first, self._choice()))

    def _binary(self, lowest: int) -> Node:
        left = self._unary()
        while self._accept("as"):
            left = Node("as", (left,), _TYPES[self._accept(*_TYPES) or self._fail("a type")])
        while True:
            if re.fullmatch(r"%.+", self._peek()):
                # `i%n` after an operand is a remainder, and not the register `%n`.
                self._tokens[self._at : self._at + 1] = ("mark", "%"), ("name", self._peek()[1:])
            operator = self._peek()
            if _PRECEDENCE.get(operator, -1) < lowest:
                return left
            self._at += 1
            left = Node(operator, (left, self._binary(_PRECEDENCE[operator] + 1)))

    def _unary(self) -> Node:
        self._depth += 1
        if self._depth > DEEPEST:
            raise DebugError(f"the expression is nested more than {DEEPEST} deep")
        node = self._operand()
        self._depth -= 1
        return node

    def _operand(self) -> Node:
        if operator := self._accept("-", "+", "!", "~", "*", "&"):
            return Node(operator, (self._unary(),))
        if self._peek() == "(" and (cast := self._cast()):
            return cast
        node = self._primary()
        while mark := self._accept("[", ".", "->"):
            if mark == "[":
                node = self._subscript(node)
                self._expect("]")
            elif self._peek()[:1].isidentifier():
                node = Node("member", (node,), self._accept(self._peek()))
            else:
                self._fail("a member")
        return node

    def _cast(self) -> Node | None:
        space = self._peek(1) if self._peek(1) in SPACES else ""
        position = 2 if space else 1
        type, is_pointer = _TYPES.get(self._peek(position)), self._peek(position + 1) == "*"
        if type is None or self._peek(position + 1 + is_pointer) != ")" or (space and not is_pointer):
            return None
        self._at += position + 2 + is_pointer
        return Node("pointer" if is_pointer else "cast", (self._unary(),), type, space=space)

    def _subscript(self, array: Node) -> Node:
        start = _number("0") if self._peek() == ":" else self._choice()
        if not self._accept(":"):
            return Node("index", (array, start))
        return Node("slice", (array, start) if self._peek() == "]" else (array, start, self._choice()))

    def _primary(self) -> Node:
        if self._accept("("):
            node = self._choice()
            self._expect(")")
            return node
        if not self._peek() or self._tokens[self._at][0] == "mark":
            self._fail("a name or a number")
        kind, text = self._tokens[self._at]
        self._at += 1
        return _number(text) if kind == "number" else Node("name", text=text)


@lru_cache(maxsize=1024)
def parse(text: str) -> Node:
    return _Parser(text).whole()
