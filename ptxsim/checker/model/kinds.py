"""All that a check may know of a name or a number, short of its spelling and its value."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from math import prod
from operator import attrgetter
from typing import ParamSpec, cast

from ptxsim import isa
from ptxsim.syntax.constants import BadConstant, literal

Fields = ParamSpec("Fields")
OPAQUE_TYPES = frozenset({"texref", "samplerref", "surfref"})


@dataclass(frozen=True, eq=False)
class Kind:
    """Made by `kind`, which interns it, so that a lookup by kinds hashes only identities.

    `category` is register, variable, kernel, function, label, targets, special, integer or float; or else
    unknown for an undeclared name, and broken for one whose declaration has an error of its own.
    """

    category: str
    type: str = ""  # for targets, the directive; for a special register, its name
    space: str = ""
    lanes: int = 1
    dimensions: tuple[int, ...] = ()  # 0 for `[]`
    alignment: int = 0  # as declared; 0 if it is not
    role: str = ""  # "kernel parameter", "parameter" or "result"
    results: tuple["Kind", ...] = ()
    parameters: tuple["Kind", ...] = ()

    @cached_property
    def element_size(self) -> int:
        return isa.TYPE_BITS.get(self.type, 64) // 8 * self.lanes

    @cached_property
    def size(self) -> int:
        """No more than an address can reach, so that it can always be printed."""
        return min(self.element_size * prod(self.dimensions), 1 << 64)

    @property
    def align(self) -> int:
        return self.alignment or self.element_size

    @property
    def layout(self) -> object:
        """What two declarations of one function must agree on."""
        fields = attrgetter("space", "type", "lanes", "dimensions", "align")
        return list(map(fields, self.results)), list(map(fields, self.parameters))


def _interning(make: Callable[Fields, Kind]) -> Callable[Fields, Kind]:
    by_value: dict[tuple[object, ...], Kind] = {}

    @cache
    def interned(*values: Fields.args, **named: Fields.kwargs) -> Kind:
        made = make(*values, **named)
        return by_value.setdefault(tuple(vars(made).values()), made)

    return cast(Callable[Fields, Kind], interned)


kind = _interning(Kind)
UNKNOWN, BROKEN, LABEL, INTEGER = kind("unknown"), kind("broken"), kind("label"), kind("integer")


@lru_cache(maxsize=4096)
def number_kind(word: str) -> Kind:
    try:
        constant = literal(word)
    except BadConstant:
        return kind("integer", "invalid")
    return kind("float", "f32" if constant.float_bits == 32 else "f64") if constant.is_float else INTEGER


def builtin_kind(name: str) -> Kind:
    if isa.special(name):
        return kind("special", name)
    # OptiX supplies these when it loads the module.
    return BROKEN if name.startswith("_optix_") else UNKNOWN
