"""An instruction's operands, described as the instruction table wants them."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ptxsim import isa
from ptxsim.checker.model.kinds import Kind
from ptxsim.isa import Argument
from ptxsim.syntax.constants import BadConstant, Constant, fold, fold_integer
from ptxsim.syntax.tree import Node

COMPONENTS = {"x": 0, "y": 1, "z": 2, "w": 3, "r": 0, "g": 1, "b": 2, "a": 3}
_ANYTHING = Argument(isa.Kind.UNKNOWN)
_LISTS = {"vector": isa.Kind.VECTOR, "pair": isa.Kind.PAIR, "arguments": isa.Kind.LIST}


class Term(NamedTuple):
    """An operand, or a part of one."""

    node: Node
    argument: Argument
    name: int | None = None  # the token of the name that it is built on
    selector: str = ""  # the `x` of `v.x`
    constant: Constant | None = None
    offset: int = 0  # in bytes, added to the name
    items: tuple["Term", ...] = ()  # of a vector, pair, list or address; or the register in `table[%r1]`

    def walk(self) -> Iterator["Term"]:
        yield self
        for item in self.items:
            yield from item.walk()


class Mistake(NamedTuple):
    code: str
    message: str
    first: int
    stop: int
    missing: str = ""  # what belongs after those tokens


class Operands:
    """Reads an instruction's operands and matches them against the table."""

    def __init__(
        self, tree: Node, mnemonic: str, tokens: Sequence[str], kind_of: Callable[[str], Kind]
    ) -> None:
        self._tokens, self._kind_of = tokens, kind_of
        self.decoded = isa.decode(mnemonic)
        self.mistakes: list[Mistake] = []
        self.guard = tree.children[0] if tree.children[0].rule == "guard" else None
        self.opcode, *nodes = tree.children[1:] if self.guard else tree.children
        self.terms = [self._term(node) for node in nodes]
        if self.decoded.effects.calls:
            self.terms = self._wrapping("group", isa.Kind.LIST)
        self.match = None if self.decoded.problem else self._match()

    @property
    def arguments(self) -> tuple[Argument, ...]:
        return tuple(term.argument for term in self.terms)

    @property
    def is_valid(self) -> bool:
        return self.match is not None and not self.match.problems

    def at(self, path: Sequence[int]) -> Term | None:
        """The term that one of the table's problems points to."""
        term, terms = None, tuple(self.terms)
        for index in path:
            if index >= len(terms):
                break
            term = terms[index]
            terms = term.items
        return term

    def _match(self) -> isa.Match:
        match = isa.match(self.decoded, self.arguments)
        if match.problems and any(term.node.rule == "element" for term in self.terms):
            # `table[2]` is a value to `mov`, and an address to `ld`.
            terms = self._wrapping("element", isa.Kind.ADDRESS)
            second = isa.match(self.decoded, tuple(term.argument for term in terms))
            if len(second.problems) <= len(match.problems):
                self.terms, match = terms, second
        return match

    def _wrapping(self, rule: str, kind: isa.Kind) -> list[Term]:
        """The terms, with each of this rule as the one item of a list or an address."""
        return [_holding(one.node, kind, (one,)) if one.node.rule == rule else one for one in self.terms]

    def _term(self, node: Node) -> Term:
        try:
            return self._read(node)
        except BadConstant as error:
            self.mistakes.append(Mistake("bad-constant", str(error), error.first, error.stop))
            return Term(node, _ANYTHING)

    def _read(self, node: Node) -> Term:
        match node.rule:
            case "name":
                return self._named(node, self._tokens[node.first + 1][1:] if len(node.leaves) > 1 else "")
            case "signed":
                term = self._term(node.children[0])
                sign = self._tokens[node.first]
                return term._replace(node=node, argument=term.argument._replace(sign=sign))
            case "offset" | "element":
                return self._displaced(node)
            case "sink":
                return Term(node, Argument(isa.Kind.SINK))
            case "address":
                if (suffix := self._tokens[node.stop - 1]) not in ("]", ".unified"):
                    self._mistake(f"`{suffix}` cannot follow an address", node.stop - 1)
                term, selector = self._list(node, isa.Kind.ADDRESS), "unified" if suffix == ".unified" else ""
                return term._replace(argument=term.argument._replace(selector=selector))
            case "vector" | "pair" | "arguments":
                return self._list(node, _LISTS[node.rule])
        constant = fold(node, self._tokens)
        if constant.is_float:
            argument = Argument(isa.Kind.FLOAT, "f32" if constant.float_bits == 32 else "f64")
        else:
            value = int(constant.value) if self.decoded.reads_values else None
            argument = Argument(isa.Kind.INTEGER, value=value)
        return Term(node, argument, constant=constant)

    def _list(self, node: Node, kind: isa.Kind) -> Term:
        return _holding(node, kind, tuple(map(self._term, node.children)))

    def _displaced(self, node: Node) -> Term:
        term = self._named(node, "")
        name = self._tokens[node.first]
        amount: Node | None = node.children[0]
        items: tuple[Term, ...] = ()
        scale = 1
        if node.rule == "element":
            described = self._kind_of(name)
            scale = described.element_size
            if not described.dimensions and term.argument is not _ANYTHING:
                if described.category == "register":
                    self._mistake(f"expected `,` after `{name}`, which is not an array", node.first, ",")
                else:
                    self._mistake(f"`{name}` is not an array", node.first)
                return term._replace(argument=_ANYTHING)
            if node.children[0].rule in ("name", "offset"):
                items, amount = (self._term(node.children[0]),), None
        offset = fold_integer(amount, self._tokens) * scale if amount else 0
        return term._replace(argument=term.argument._replace(offset=True), offset=offset, items=items)

    def _named(self, node: Node, selector: str) -> Term:
        name = self._tokens[node.first]
        argument = argument_for(self._kind_of(name), name, selector)
        if argument is None:
            self._mistake(f"`{name}` has no `.{selector}`", node.first + 1)
        return Term(node, argument or _ANYTHING, node.first, selector)

    def _mistake(self, message: str, token: int, missing: str = "") -> None:
        self.mistakes.append(Mistake("operand-kind", message, token, token + 1, missing))


def _holding(node: Node, kind: isa.Kind, items: tuple[Term, ...]) -> Term:
    return Term(node, Argument(kind, items=tuple(item.argument for item in items)), items=items)


def argument_for(kind: Kind, name: str, selector: str) -> Argument | None:
    match kind.category:
        case "unknown" | "broken":
            return _ANYTHING
        case "special":
            special = isa.special(f"{name}.{selector}" if selector else name)
            return special.argument if special else None
        case "register" if kind.lanes == 1:
            scalar = Argument(isa.Kind.REGISTER, kind.type, selector=selector)
            return None if selector in COMPONENTS else scalar
        case "register":
            component = Argument(isa.Kind.REGISTER, kind.type)
            if selector:
                return component if selector in COMPONENTS else None
            return Argument(isa.Kind.VECTOR, kind.type, items=(component,) * kind.lanes)
    if selector:
        return None
    match kind.category:
        case "variable":
            return Argument(isa.Kind.VARIABLE, kind.type, space=kind.space, is_array=bool(kind.dimensions))
        case "label":
            return Argument(isa.Kind.LABEL)
        case "targets":
            return Argument(isa.Kind.TARGETS, kind.type)
    return Argument(isa.Kind.FUNCTION, "entry" if kind.category == "kernel" else "")
