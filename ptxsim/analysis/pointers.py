"""Follows addresses through registers: which space each is in, and where in which variable it points.

A fact is kept only where it is certain: within a block, or in a register that is written once.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, cast

from ptxsim import isa
from ptxsim.analysis.flow import Flow
from ptxsim.analysis.forms import Form
from ptxsim.analysis.kinds import Kind
from ptxsim.analysis.operands import Term
from ptxsim.analysis.tracking import Tracker
from ptxsim.analysis.unit import Work
from ptxsim.syntax.constants import BadConstant, fold_integer, literal
from ptxsim.syntax.tree import Node

_SIZED = frozenset({"ld", "ldu", "st", "atom", "red"})
_LANES = {"v2": 2, "v4": 4, "v8": 8}
_SPACES = ("global", "shared", "local", "const", "param")


class Pointer(NamedTuple):
    space: str
    is_generic: bool
    origin: int  # the statement that gave it this space
    name: str = ""  # of the variable
    kind: Kind | None = None
    offset: int | None = None


class Access(NamedTuple):
    statement: int
    term: Term  # the address
    pointer: Pointer  # with the address's own offset added
    space: str  # the instruction's, or "generic"
    size: int  # 0 if not known


class Conversion(NamedTuple):
    """A `cvta` of an address that is known."""

    statement: int
    term: Term
    pointer: Pointer
    space: str
    is_to_generic: bool


class Uses(NamedTuple):
    accesses: list[Access]
    conversions: list[Conversion]


class _Address(NamedTuple):
    term: Term
    space: str
    size: int


def trace(flow: Flow) -> Work:
    if "pointers" not in flow.results:
        tracer = _Tracer(flow)
        yield from tracer.run(_is_source)
        flow.results["pointers"] = tracer.uses


def uses(flow: Flow) -> Uses:
    """Comes after `trace`."""
    return cast(Uses, flow.results["pointers"])


def _is_source(form: Form) -> bool:
    return form.name == "cvta" or any(kind.category == "variable" for kind in form.kinds)


class _Tracer(Tracker[Pointer]):
    def __init__(self, flow: Flow) -> None:
        super().__init__(flow)
        self.uses = Uses([], [])

    def visit(self, index: int, form: Form, keys: Sequence[str]) -> Pointer | None:
        if not (form.is_understood and form.operands):
            return None
        for term, space, size in _addresses(form):
            if pointer := self._pointer(index, term.items[0]):
                self.uses.accesses.append(Access(index, term, pointer, space, size))
        terms = form.operands.terms
        match form.name:
            case "mov" if len(form.writes) == 1:
                return self._pointer(index, terms[1])
            case "cvt" if {*form.operands.decoded.types} <= {"u32", "u64", "s32", "s64"}:
                # The low half of a generic address is sometimes used as a shared one, on purpose.
                pointer = self._pointer(index, terms[1])
                return None if pointer is None or pointer.is_generic else pointer
            case "cvta":
                return self._converted(index, form, terms[1])
            case "add" | "sub" | "mad":
                return self._moved(index, form, terms)
        return None

    def _converted(self, index: int, form: Form, term: Term) -> Pointer | None:
        space = next(word for one in form.modifiers if (word := one.partition(":")[0]) in _SPACES)
        is_to_generic = "to" not in form.modifiers
        if (pointer := self._pointer(index, term)) is None:
            # Global addresses are the same in both forms, so there is nothing to get wrong about one.
            return None if space == "global" else Pointer(space, is_to_generic, index)
        self.uses.conversions.append(Conversion(index, term, pointer, space, is_to_generic))
        is_sound = pointer.space == space and (pointer.is_generic != is_to_generic or space == "global")
        return pointer._replace(is_generic=is_to_generic, origin=index) if is_sound else None

    def _moved(self, index: int, form: Form, terms: Sequence[Term]) -> Pointer | None:
        left, right = self._pointer(index, terms[1]), self._pointer(index, terms[-1])
        pointer = left or right
        if (
            pointer is None
            or (left and right)
            or (left if form.name == "mad" else right and form.name == "sub")
        ):
            return None
        other = terms[2] if left else terms[1]
        if form.name == "mad" or pointer.offset is None or other.constant is None:
            return pointer._replace(offset=None)
        assert form.operands
        half = 1 << isa.TYPE_BITS[form.operands.decoded.types[0]] - 1
        amount = (self._integer(index, other.node) + half) % (2 * half) - half
        return pointer._replace(offset=pointer.offset + (-amount if form.name == "sub" else amount))

    def _pointer(self, index: int, term: Term) -> Pointer | None:
        if term.name is None or term.selector:
            return None
        form = self.flow.forms[index]
        position = form.position[term.name]
        key, kind = self.flow.keys[index][position], form.kinds[position]
        pointer = (
            Pointer(kind.space, False, index, key, kind, 0)
            if kind.category == "variable"
            else self.facts.get(key)
        )
        if pointer is None or pointer.offset is None or not term.node.children:
            return pointer
        if term.items or term.node.rule == "signed":
            return pointer._replace(offset=None)
        scale = kind.element_size if term.node.rule == "element" else 1
        return pointer._replace(offset=pointer.offset + scale * self._integer(index, term.node.children[0]))

    def _integer(self, index: int, node: Node) -> int:
        """The form's terms hold another statement's values, so this one's are read again."""
        try:
            if node.rule == "number" and node.first in (position := self.flow.forms[index].position):
                return int(literal(self.flow.keys[index][position[node.first]]).value)
            return fold_integer(node, self.flow.unit.statements[index].tokens)
        except BadConstant:
            return 0


@lru_cache(maxsize=8192)
def _addresses(form: Form) -> list[_Address]:
    assert form.operands and form.operands.match
    return list(_find_addresses(form, form.operands.terms, form.operands.match, form.operands.decoded))


def _find_addresses(
    form: Form, terms: Sequence[Term], match: isa.Match, decoded: isa.Decoded
) -> Iterator[_Address]:
    size = 0
    # A compiler may load a vector that is longer than its data, and drop the rest into `_`.
    has_sink = any(part.argument.kind == isa.Kind.SINK for term in terms for part in term.walk())
    if form.name in _SIZED and decoded.types and not has_sink:
        lanes = next((_LANES[modifier] for modifier in form.modifiers if modifier in _LANES), 1)
        size = isa.TYPE_BITS[decoded.types[-1]] // 8 * lanes
    for term, operand in zip(terms, match.operands, strict=False):
        space = (operand.space or "").partition(":")[0]
        if term.argument.kind == isa.Kind.ADDRESS and space in (*_SPACES, "generic"):
            yield _Address(term, space, size)
