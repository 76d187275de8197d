"""What the `.version`, `.target` and `.address_size` of a file say."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from ptxsim import isa
from ptxsim.checker.model.declarations import integer
from ptxsim.syntax.statement import Statement


class Header(NamedTuple):
    """A part that is missing or wrong is None. It gets one error, and nothing is held against it."""

    version: tuple[int, int] | None = None
    target: isa.Target | None = None
    options: frozenset[str] = frozenset()
    address_size: int | None = None

    @property
    def is_newer_than_table(self) -> bool:
        return self.version is not None and self.version > isa.LATEST_VERSION

    @property
    def has_abi(self) -> bool:
        """Whether functions follow the calling convention, which limits what may be declared where."""
        return not self.predates(3, 0)

    def predates(self, major: int, minor: int) -> bool:
        """A file of unknown version gets the benefit of the doubt."""
        return self.version is None or self.version < (major, minor)


def read_header(statements: Sequence[Statement], function_targets: Iterable[str]) -> Header:
    def words(kind: str) -> list[str]:
        return [word for one in statements if one.shape.kind == kind and one.shape.tree for word in one.words]

    targets = list(filter(None, map(isa.target, words("target"))))[-1:]
    if targets:
        # A function may name a target of its own, and must not be held to a lower one.
        targets += filter(None, map(isa.target, function_targets))
    sizes = words("address_size")
    return Header(
        next(map(parse_version, words("version")), None),
        max(targets, key=attrgetter("number", "suffix"), default=None),
        frozenset(words("target")).intersection(isa.TARGET_OPTIONS),
        integer(sizes, 0) if sizes else None,
    )


def parse_version(word: str) -> tuple[int, int] | None:
    major, _, minor = word.partition(".")
    return (int(major), int(minor)) if major.isdigit() and minor.isdigit() and len(word) < 9 else None
