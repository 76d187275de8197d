"""The kinds of the words at one place in a unit, remembered for as long as they hold."""

from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter
from typing import TYPE_CHECKING, cast

from ptxsim.checker.model.declarations import Declaration
from ptxsim.checker.model.forms import KNOWN, Form, form_of
from ptxsim.checker.model.kinds import Kind, builtin_kind, number_kind
from ptxsim.checker.model.scopes import DIGITS, Scope
from ptxsim.syntax.statement import Statement

if TYPE_CHECKING:
    from ptxsim.checker.model.unit import Unit

_MOST_SPELT = 16_000  # names of one range; they are kept for other functions
_NUMBER_STARTS = frozenset('0123456789."')


class Kinds(dict[str, Kind]):
    __slots__ = ("imports", "rank", "scope", "unit")

    def __init__(self, unit: "Unit", scope: Scope, rank: int, imports: dict[str, Kind | None]) -> None:
        self.unit, self.scope, self.rank, self.imports = unit, scope, rank, imports

    def classify(self, statements: list[Statement]) -> list[Form]:
        context, kind_of = self.scope.context, self.__getitem__
        known = KNOWN[context].get
        if context == "section":
            forms = list(map(known, map(itemgetter(0), statements)))
            if all(forms):
                return cast(list[Form], forms)
        return [
            known((shape, *map(kind_of, statement[1])) if (shape := statement[0]).mnemonic else shape)
            or form_of(statement, context, kind_of)
            for statement in statements
        ]

    def declare(self, declarations: Sequence[Declaration], spare_names: int) -> int:
        """Drops what they hide, and spells out ranges, which beats looking up each name. Says how many."""
        spelt = 0
        is_plain = self.scope.context == "body" and not self.unit.outline.clashes
        for one in declarations:
            if one.size is None:
                self.pop(one.name, None)
            elif (
                is_plain and one.size <= min(spare_names - spelt, _MOST_SPELT) and one.name[-1] not in DIGITS
            ):
                # Whatever has been looked up outside may be hidden now, and `%r01` is not spelt out.
                if self.scope.depth > 1 or self.imports:
                    self.clear()
                self.update(
                    dict.fromkeys(_spelt_out(one.name, 1 << one.size.bit_length())[: one.size], one.kind)
                )
                spelt += one.size
            else:
                self.clear()
        return spelt

    def __missing__(self, word: str) -> Kind:
        if word[0] in _NUMBER_STARTS:
            kind = number_kind(word)
        elif symbol := self.scope.find(word, self.rank):
            kind = symbol.kind
        else:
            module = self.unit.module
            self.imports[word] = module.kind_before(word, self.unit)
            symbol = module.find(word, self.unit, self.rank)
            kind = symbol.kind if symbol else builtin_kind(word)
        self[word] = kind
        return kind


@lru_cache(maxsize=64)
def _spelt_out(stem: str, count: int) -> list[str]:
    return [f"{stem}{number}" for number in range(count)]
