"""Finds the form of every statement of a unit, looking each word up once for as long as its meaning holds."""

from collections.abc import Callable, Generator, Sequence
from functools import lru_cache
from typing import Any, cast

from ptxsim.checker.model.declarations import TARGET_LISTS, Declaration, declared
from ptxsim.checker.model.forms import KNOWN, StatementForm, form_of
from ptxsim.checker.model.kinds import Kind, number_kind
from ptxsim.checker.model.outline import Outline, ScopeIn
from ptxsim.checker.model.work import SLICE
from ptxsim.syntax.statement import Statement, shape_of
from ptxsim.syntax.tokens import DIGITS

Outside = Callable[[str, int], Kind]  # of a name that no braces around this rank declare
_LONGEST_SPELT_RANGE = 16_000
_NUMBER_STARTS = frozenset('0123456789."')


class Kinds(dict[str, Kind]):
    """The kind of each word at one place."""

    def __init__(self, scope: ScopeIn[Any], rank: int, outside: Outside) -> None:
        self.scope, self.rank, self._outside = scope, rank, outside
        self._may_hold_outer_names = scope.depth > 1

    def __missing__(self, word: str) -> Kind:
        if word[0] in _NUMBER_STARTS:
            kind = number_kind(word)
        elif symbol := self.scope.find(word, self.rank):
            kind = symbol.kind
        else:
            kind, self._may_hold_outer_names = self._outside(word, self.rank), True
        self[word] = kind
        return kind

    def forms(self, statements: list[Statement]) -> list[StatementForm]:
        """The checker's hottest loop, so it tries the commonest keys of `form_of` itself."""
        context, kind_of = self.scope.context, self.__getitem__
        known = KNOWN[context].get
        if context == "section" and all(forms := list(map(known, map(shape_of, statements)))):
            return cast(list[StatementForm], forms)
        return [
            known((shape, *map(kind_of, statement.words)) if (shape := statement.shape).mnemonic else shape)
            or form_of(statement, context, kind_of)
            for statement in statements
        ]

    def declare(self, declarations: Sequence[Declaration], budget: int) -> int:
        """Forgets what they hide. Entering a range's names at once beats looking each up, within a budget."""
        for one in declarations:
            if one.size is None:
                self.pop(one.name, None)
                continue
            is_spelt = one.size <= min(budget, _LONGEST_SPELT_RANGE) and one.name[-1] not in DIGITS
            if self._may_hold_outer_names or not is_spelt:
                self.clear()
            if is_spelt and self.scope.context == "body":
                names = _spelt_out(one.name, 1 << one.size.bit_length())
                self.update(dict.fromkeys(names[: one.size], one.kind))
                budget -= one.size
        return budget


@lru_cache(maxsize=64)
def _spelt_out(stem: str, count: int) -> list[str]:
    """Ask for a power of two, so that functions share the list."""
    return [f"{stem}{number}" for number in range(count)]


def find_forms(outline: Outline[Any], outside: Outside) -> Generator[None, None, list[StatementForm]]:
    statements, reused_labels = outline.unit.statements, outline.unit.reused_labels
    # Between two of these, every word keeps its meaning.
    changes = [
        (index, rank)
        for rank, index in enumerate(outline.marks, 1)
        if statements[index].shape.kind != "label" or statements[index].words[0] in reused_labels
    ]
    forms: list[StatementForm] = []
    nested = [Kinds(outline.scopes[0], 0, outside)]  # one for each open scope
    budget = -1 if outline.clashes else 4 * len(statements)
    for number, (index, rank) in enumerate([*changes, (len(statements), 0)], 1):
        kinds = nested[-1]
        while len(forms) < index:
            next_pause = (len(forms) // SLICE + 1) * SLICE
            forms += kinds.forms(statements[len(forms) : min(index, next_pause)])
            if len(forms) == next_pause:
                yield
        if index == len(statements):
            break
        statement, scope = statements[index], outline.scopes[rank]
        if scope is not kinds.scope:
            del nested[scope.depth + 1 :]
            if len(nested) == scope.depth:
                nested.append(Kinds(scope, rank, outside))
        elif statement.shape.kind in ("variables", "prototype"):
            budget = kinds.declare(declared(statement).outer, budget)
        elif statement.shape.kind == "label":
            kinds.pop(statement.words[0], None)
        elif statement.shape.kind in TARGET_LISTS:
            kinds.clear()
        kinds.rank = nested[-1].rank = rank
        forms.append(form_of(statement, kinds.scope.context, kinds.__getitem__))
        if number % (SLICE // 4) == 0:
            yield
    return forms
