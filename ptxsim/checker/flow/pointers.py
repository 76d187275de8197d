"""Follows addresses through registers: which space each is in, and where in which variable it points."""

from collections.abc import Generator, Sequence
from functools import lru_cache
from typing import NamedTuple, cast

from ptxsim import isa
from ptxsim.checker.flow.graph import Flow
from ptxsim.checker.flow.tracking import Tracker
from ptxsim.checker.model.forms import StatementForm
from ptxsim.checker.model.kinds import Kind
from ptxsim.checker.model.operands import Operands, Term
from ptxsim.syntax.constants import BadConstant, fold_integer, literal
from ptxsim.syntax.tree import Node

_LANES = {"v2": 2, "v4": 4, "v8": 8}
_SPACES = ("global", "shared", "local", "const", "param")


class Pointee(NamedTuple):
    """All that is known of an address but its offset."""

    space: str
    is_generic: bool
    origin: int  # the statement that gave it this space
    name: str = ""  # of the variable
    kind: Kind | None = None


Pointer = tuple[Pointee, int | None]


class TracedAccess(NamedTuple):
    statement: int
    term: Term
    region: Pointee
    offset: int | None
    space: str  # that the instruction takes the address to be in, or "generic"
    size: int = 0  # if known


class Conversion(NamedTuple):
    statement: int
    term: Term
    region: Pointee
    space: str  # that the `cvta` names
    is_to_generic: bool


class Uses(NamedTuple):
    accesses: list[TracedAccess]
    conversions: list[Conversion]


def trace(flow: Flow) -> Generator[None, None, Uses]:
    if "pointers" not in flow.results:
        tracer = _Tracer(flow)
        yield from tracer.run(_is_source)
        flow.results["pointers"] = tracer.uses
    return cast(Uses, flow.results["pointers"])


def _is_source(form: StatementForm) -> bool:
    return (form.name == "cvta" and "global" not in form.modifiers) or "variable" in form.categories


class _Value(NamedTuple):
    """An operand such as `name+4`, by position, so that it can be read from any statement of its form."""

    term: Term
    name: int | None  # positions among the words
    number: int | None
    variable: Kind | None
    constant: Node | None
    scale: int | None  # of the constant; None if a register is added as well


class _Plan(NamedTuple):
    """What a form does with addresses."""

    addresses: list[tuple[Term, _Value, str, int]]
    effect: str  # its opcode, if its result may be an address
    sources: list[_Value]
    bits: int


class _Tracer(Tracker[Pointer]):
    def __init__(self, flow: Flow) -> None:
        super().__init__(flow)
        self.uses = Uses([], [])

    def visit(self, index: int, form: StatementForm, keys: Sequence[str]) -> Pointer | None:
        addresses, effect, sources, bits = _plan(form)
        for term, value, space, size in addresses:
            if pointer := self._pointer(index, keys, value):
                self.uses.accesses.append(TracedAccess(index, term, *pointer, space, size))
        if not effect:
            return None
        pointer = self._pointer(index, keys, sources[0])
        if form.effects.copies:
            return pointer
        if effect == "cvt":
            # The low half of a generic address is sometimes used as a shared one, on purpose.
            return None if pointer is None or pointer[0].is_generic else pointer
        if effect == "cvta":
            return self._converted(index, form, sources[0].term, pointer)
        right = self._pointer(index, keys, sources[-1])
        if effect == "mad":
            return (right[0], None) if right and not pointer else None
        if right:
            if pointer or effect == "sub":
                return None
            pointer, other = right, sources[0]
        else:
            other = sources[-1]
        if pointer is None or pointer[1] is None:
            return pointer
        if other.name is not None:
            return pointer[0], None
        half = 1 << bits - 1  # a constant wraps round to a signed number of the instruction's width
        amount = (self._constant(index, keys, other) + half) % (2 * half) - half
        return pointer[0], pointer[1] + (-amount if effect == "sub" else amount)

    def _converted(
        self, index: int, form: StatementForm, term: Term, pointer: Pointer | None
    ) -> Pointer | None:
        space = next(word for one in form.modifiers if (word := one.partition(":")[0]) in _SPACES)
        is_to_generic = "to" not in form.modifiers
        if pointer is None:
            # A global address is the same in both forms, so there is nothing to get wrong about it.
            return None if space == "global" else (Pointee(space, is_to_generic, index), None)
        region, offset = pointer
        self.uses.conversions.append(Conversion(index, term, region, space, is_to_generic))
        is_sound = region.space == space and (region.is_generic != is_to_generic or space == "global")
        return (Pointee(space, is_to_generic, index, region.name, region.kind), offset) if is_sound else None

    def _pointer(self, index: int, keys: Sequence[str], value: _Value) -> Pointer | None:
        _, name, _, variable, constant, scale = value
        if name is None:
            return None
        pointer = self.facts.get(keys[name])
        if variable:
            pointer = Pointee(variable.space, False, index, keys[name], variable), 0
        if pointer is None or constant is None or pointer[1] is None:
            return pointer
        return pointer[0], None if scale is None else pointer[1] + scale * self._constant(index, keys, value)

    def _constant(self, index: int, keys: Sequence[str], value: _Value) -> int:
        """The form's terms hold another statement's values, so this one's are read again."""
        try:
            if value.number is not None:
                return _integer(keys[value.number])
            tokens = self.flow.unit.statements[index].tokens
            return fold_integer(value.constant, tokens) if value.constant else 0
        except BadConstant:
            return 0


@lru_cache(maxsize=8192)
def _integer(word: str) -> int:
    constant = literal(word)
    return 0 if constant.is_float else int(constant.value)


@lru_cache(maxsize=8192)
def _plan(form: StatementForm) -> _Plan:
    operands = form.operands
    if not (form.is_understood and operands and operands.match):
        return _Plan([], "", [], 0)
    addresses = [
        (term, _value(form, term.items[0]), space, _size(operands))
        for term, operand in zip(operands.terms, operands.match.operands, strict=False)
        if term.argument.kind == isa.Kind.ADDRESS
        and (space := (operand.space or "").partition(":")[0]) in (*_SPACES, "generic")
    ]
    types, effects = operands.decoded.types, form.effects
    is_wide = bool(types) and all(isa.TYPE_BITS[name] >= 32 for name in types)
    # A selection, a shuffle and `mapa` pass an address on too, but not one that is certain.
    is_certain = len(effects.copies) < 2 and not effects.collective and form.name != "mapa"
    if effects.bases and len(form.writes) == 1 and is_wide and is_certain:
        sources = [_value(form, term) for term in operands.terms[1:]]
        return _Plan(addresses, form.name, sources, isa.TYPE_BITS[types[0]])
    return _Plan(addresses, "", [], 0)


def _value(form: StatementForm, term: Term) -> _Value:
    node = term.node
    name = None if term.name is None or term.selector or node.rule == "signed" else form.position[term.name]
    kind = None if name is None else form.kinds[name]
    constant = node if term.constant else node.children[0] if node.rule in ("offset", "element") else None
    number = form.position.get(constant.first) if constant and constant.rule == "number" else None
    scale = None if term.items else kind.element_size if kind and node.rule == "element" else 1
    return _Value(term, name, number, kind if kind and kind.category == "variable" else None, constant, scale)


def _size(operands: Operands) -> int:
    decoded = operands.decoded
    # A compiler may load a vector that is longer than its data, and drop the rest into `_`.
    has_sink = any(part.argument.kind == isa.Kind.SINK for term in operands.terms for part in term.walk())
    if not decoded.effects.data or not decoded.types or has_sink:
        return 0
    lanes = next((_LANES[modifier] for modifier in decoded.modifiers if modifier in _LANES), 1)
    return isa.TYPE_BITS[decoded.types[-1]] // 8 * lanes
