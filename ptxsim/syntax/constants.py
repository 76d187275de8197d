"""Literals and constant expressions, folded in 64 bits as C would."""

import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ptxsim.syntax.tokens import FLOAT, terminal
from ptxsim.syntax.tree import Node

WARP_SIZE = 32
_WRAP = 1 << 64


class Constant(NamedTuple):
    value: int | float
    is_unsigned: bool = False
    float_bits: int = 0  # 32 or 64 when `value` is the bit pattern of a `0f` or `0d` literal

    @property
    def is_float(self) -> bool:
        return self.float_bits > 0 or isinstance(self.value, float)

    @property
    def number(self) -> int | float:
        if not self.float_bits:
            return self.value
        pattern = int(self.value).to_bytes(self.float_bits // 8, "little")
        return float(struct.unpack("<f" if self.float_bits == 32 else "<d", pattern)[0])


class BadConstant(ValueError):
    """The message says why; `first` and `stop` are token numbers."""

    def __init__(self, message: str, first: int = 0, stop: int = 0) -> None:
        super().__init__(message)
        self.first, self.stop = first, stop


def literal(token: str, index: int = 0) -> Constant:
    """The value of a number token. `index` is its place, for the error."""
    if token.isdigit() and token[0] != "0" and len(token) < 19:
        return Constant(int(token))
    if token == "WARP_SZ":
        return Constant(WARP_SIZE)
    prefix = token[:2].lower()
    try:
        if prefix in ("0f", "0d"):
            return Constant(int(token[2:], 16), float_bits=32 if prefix == "0f" else 64)
        if prefix != "0x" and terminal(token) == FLOAT:
            return Constant(float(token))
        digits = token.removesuffix("U")
        base = {"0x": 16, "0b": 2}.get(prefix, 8 if token[0] == "0" else 10)
        value = int(digits, base)
    except ValueError:
        hint = "; a leading 0 makes it octal" if token[0] == "0" and token.isdigit() else ""
        raise BadConstant(f"`{token[:40]}` is not a number{hint}", index, index + 1) from None
    # ptxas looks for overflow before it adds each digit, so it lets the last one wrap round.
    if value >= _WRAP and value // base >= _WRAP // 2:
        raise BadConstant(f"`{token[:40]}` does not fit in 64 bits", index, index + 1)
    value %= _WRAP
    return Constant(value, digits != token or value >= _WRAP // 2)


def signed_literal(word: str) -> Constant:
    return _unary("-", literal(word[1:])) if word[0] == "-" else literal(word)


def fold(node: Node, tokens: Sequence[str]) -> Constant:
    if node.rule in ("number", "bits"):
        return literal(tokens[node.first], node.first)
    values = [fold(child, tokens) for child in node.children]
    operators = [tokens[leaf] for leaf in node.leaves]
    try:
        match node.rule:
            case "unary":
                return _unary(operators[0], values[0])
            case "cast":
                return _wrapped(_integer(values[0], operators[1]), operators[1] == ".u64")
            case "choice":
                return values[1] if _integer(values[0], "?") else values[2]
            case _:
                return _chain(values, operators if node.rule == "chain" else [])
    except BadConstant as error:
        raise BadConstant(str(error), node.first, node.stop) from None


def fold_integer(node: Node, tokens: Sequence[str]) -> int:
    constant = fold(node, tokens)
    if constant.is_float:
        raise BadConstant("expected an integer", node.first, node.stop)
    return int(constant.value)


_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq, "!=": operator.ne,
    "<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge,
}  # fmt: skip
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
}  # fmt: skip
_BITWISE = {"&": operator.and_, "^": operator.xor, "|": operator.or_}


def _chain(values: list[Constant], operators: list[str]) -> Constant:
    results, waiting = values[:1], list[str]()

    def apply_down_to(level: int) -> None:
        while waiting and _PRECEDENCE[waiting[-1]] >= level:
            results[-2:] = [_binary(waiting.pop(), *results[-2:])]

    for symbol, value in zip(operators, values[1:], strict=True):
        apply_down_to(_PRECEDENCE[symbol])
        waiting.append(symbol)
        results.append(value)
    apply_down_to(0)
    return results[0]


def _unary(symbol: str, operand: Constant) -> Constant:
    if symbol == "+":
        return operand
    if symbol == "-" and operand.is_float:
        return Constant(-operand.number)
    value = _integer(operand, symbol)
    if symbol == "-":
        return _wrapped(-value, operand.is_unsigned)
    return Constant(int(not value)) if symbol == "!" else _wrapped(~value, True)


def _binary(symbol: str, left: Constant, right: Constant) -> Constant:
    if left.is_float != right.is_float:
        raise BadConstant(f"`{symbol}` cannot mix an integer with a floating-point number")
    if symbol in ("/", "%") and right.number == 0:
        raise BadConstant("this constant divides by zero")
    if left.is_float and symbol in _ARITHMETIC:
        return Constant(_ARITHMETIC[symbol](left.number, right.number))
    if left.is_float and symbol in _COMPARISONS:
        return Constant(int(_COMPARISONS[symbol](left.number, right.number)))
    a, b = _integer(left, symbol), _integer(right, symbol)
    if symbol in ("<<", ">>"):
        return _wrapped(a << b % 64 if symbol == "<<" else a >> b % 64, left.is_unsigned)
    if symbol in ("&&", "||"):
        return Constant(int(bool(a and b if symbol == "&&" else a or b)))
    is_unsigned = left.is_unsigned or right.is_unsigned or symbol == "%"
    if is_unsigned:
        a, b = a % _WRAP, b % _WRAP
    if symbol in _COMPARISONS:
        return Constant(int(_COMPARISONS[symbol](a, b)))
    if symbol == "%":
        return _wrapped(a % b, False)
    if symbol == "/":
        return _wrapped(abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1), is_unsigned)
    return _wrapped((_BITWISE | _ARITHMETIC)[symbol](a, b), is_unsigned)


def _integer(constant: Constant, symbol: str) -> int:
    if constant.is_float:
        raise BadConstant(f"`{symbol}` needs an integer")
    return int(constant.value)


def _wrapped(value: int, is_unsigned: bool) -> Constant:
    return Constant(value % _WRAP if is_unsigned else (value + _WRAP // 2) % _WRAP - _WRAP // 2, is_unsigned)
