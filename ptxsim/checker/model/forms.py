"""A form is a class of statements that are right or wrong together, and read and write the same places.

Two instructions share one when they have the same shape and their words are of the same kinds. A large module
has a few thousand, so the instruction table and the rules see each once, and not each statement.
"""

from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter

from ptxsim import isa
from ptxsim.checker.model.declarations import mentions
from ptxsim.checker.model.kinds import LABEL, Kind
from ptxsim.checker.model.operands import Operands
from ptxsim.syntax.statement import Statement
from ptxsim.syntax.tokens import NAME

Picker = Callable[[Sequence[str]], Sequence[str]]
_MAX_FORMS = 100_000
# Whatever their words are, these are right or wrong by their shape alone.
_UNCHECKED = frozenset({"label", "loc", "loc_intermediate", "data", "open", "close"})
_COMPUTED = frozenset({"/", "%"})  # whether these fold depends on the values


class StatementForm:
    """Positions count in `Statement.words`."""

    def __init__(
        self, statement: Statement, kinds: tuple[Kind, ...] = (), operands: Operands | None = None
    ) -> None:
        shape = statement.shape
        self.is_instruction = shape.kind == "instruction"
        self.kinds = kinds
        self.operands = operands  # those of the first statement met: the others may have other constants
        self.name = operands.decoded.name if operands else ""
        self.modifiers = operands.decoded.modifiers if operands else ()
        self.effects = operands.decoded.effects if operands else isa.Effects()
        self.position = {slot: position for position, slot in enumerate(shape.slots)} if kinds else {}
        self.is_garbled = shape.tree is None
        self.is_guarded = shape.template[0] == "@"
        self.is_jump = self.effects.jumps or (self.is_instruction and not self.name)
        self.passed_under: object = None  # the file's header when the rules last found no fault in it
        self.categories = {kind.category for kind in kinds}
        self.labels = [at for at, kind in enumerate(kinds) if kind is LABEL or kind.type == "branchtargets"]
        registers = [position for position, kind in enumerate(kinds) if kind.category == "register"]
        # An instruction that is not understood may write whatever it names.
        self.is_understood = operands is not None and operands.is_valid
        self.reads, self.writes = self._accesses(registers) if self.is_understood else ([], registers)
        self.pick_reads, self.pick_writes = _picker(self.reads), _picker(self.writes)

    def _accesses(self, registers: list[int]) -> tuple[list[int], list[int]]:
        assert self.operands and self.operands.match
        written, only_written = set(), set()
        for term, operand in zip(self.operands.terms, self.operands.match.operands, strict=False):
            if operand.writes and term.argument.kind is not isa.Kind.ADDRESS:
                positions = {self.position[part.name] for part in term.walk() if part.name is not None}
                written |= positions
                only_written |= set() if operand.reads else positions
        return [at for at in registers if at not in only_written], [at for at in registers if at in written]


def _picker(positions: Sequence[int]) -> Picker:
    """Takes those words, always as a sequence."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


# By context, since what is right in a body is misplaced in the module.
KNOWN: dict[str, dict[Hashable, StatementForm]] = {"module": {}, "body": {}, "section": {}}


def form_of(statement: Statement, context: str, kind_of: Callable[[str], Kind]) -> StatementForm:
    known = KNOWN[context]
    if len(known) > _MAX_FORMS:
        known.clear()
    shape, words, _ = statement
    key: Hashable
    if shape.kind != "instruction":
        tokens = statement.tokens if shape.kind not in _UNCHECKED else None
        key = (shape, words, *[kind_of(tokens[token]) for token in mentions(statement)]) if tokens else shape
        return known.get(key) or known.setdefault(key, StatementForm(statement))
    kinds = tuple(map(kind_of, words))
    key = (shape, *kinds)
    if shape.tree is None:
        return StatementForm(statement, kinds)
    if isa.decode(shape.mnemonic).reads_values or not _COMPUTED.isdisjoint(shape.template):
        numbers = (word for at, word in zip(shape.slots, words, strict=True) if shape.template[at] != NAME)
        key = (key, *numbers)
    if key not in known:
        operands = Operands(shape.tree, shape.mnemonic, statement.tokens, kind_of)
        known[key] = StatementForm(statement, kinds, operands)
    return known[key]
