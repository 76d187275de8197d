"""What a file in `rules/` is written with."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from typing import ClassVar, NamedTuple

from ptxsim.checker.diagnostics import Range, Severity
from ptxsim.checker.flow.graph import Flow
from ptxsim.checker.model.declarations import Declaration, declared
from ptxsim.checker.model.module import ParsedModule, Span, Unit
from ptxsim.checker.model.operands import Operands
from ptxsim.syntax.tree import Node

Place = Span | Range


class Repair(NamedTuple):
    title: str
    place: Place
    text: str
    more_edits: tuple[tuple[Place, str], ...] = ()


def write(place: Place, text: str) -> Repair:
    return Repair(f"Write `{shorten(text)}`", place, text)


class Mistake(NamedTuple):
    """A diagnostic that is tied to tokens, and so stays true when lines above it come and go."""

    rule: "Rule"
    place: Place
    message: str
    repairs: tuple[Repair, ...] = ()
    related: tuple[tuple[Place, str], ...] = ()
    cause: Hashable = None  # findings of one rule with the same cause become one diagnostic
    severity: Severity | None = None  # if not the rule's
    alike: tuple[Place, ...] = ()  # the others with its cause; given to `on_report`


class Review:
    """One statement, with all that can be worked out about it."""

    def __init__(self, unit: Unit, index: int) -> None:
        self.unit, self.index = unit, index
        self.statement = unit.statements[index]
        self.shape = self.statement.shape
        self.tokens = self.statement.tokens
        self.header = unit.module.header
        self.context = unit.context_of(index)
        self.kinds = unit.kinds_at(index)

    @property
    def tree(self) -> Node:
        assert self.shape.tree, "only for a statement that parses"
        return self.shape.tree

    @cached_property
    def operands(self) -> Operands:
        """Only for an instruction."""
        return Operands(self.tree, self.shape.mnemonic, self.tokens, self.kinds.__getitem__)

    @property
    def variables(self) -> tuple[Declaration, ...]:
        """The variables, registers and parameters that it declares."""
        outer, results, parameters = declared(self.statement)
        return outer if self.shape.kind == "variables" else results + parameters

    def span(self, where: Node | int, stop: int | None = None) -> Span:
        if isinstance(where, Node):
            return Span(self.unit, self.index, where.first, min(where.stop, len(self.tokens)))
        return Span(self.unit, self.index, where, where + 1 if stop is None else stop)

    def spelt(self, node: Node) -> str:
        return "".join(self.tokens[node.first : node.stop]).replace(", ", ",").replace(",", ", ")

    def replaced(self, first: int, stop: int, *tokens: str) -> list[str]:
        return [*self.tokens[:first], *tokens, *self.tokens[stop:]]

    def text(self, node: Node) -> str:
        """For a message."""
        return shorten(self.spelt(node))


def shorten(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:40]}...{text[-17:]}"


Findings = Iterable[Mistake]
# A statement check may give just the place and the message of a finding of its own rule.
Complaints = Iterator[Mistake | tuple[Node | int, str]]
StatementCheck = Callable[[Review], Complaints]
FlowCheck = Callable[[Flow], Iterable[Mistake | None]]
FLAWED = "flawed"


class Rule:
    """One diagnostic: its code, its page in the manual, and the checks that raise it."""

    by_code: ClassVar[dict[str, "Rule"]] = {}  # those loaded so far

    def __init__(self, code: str, severity: Severity, explanation: str | None, example: str) -> None:
        self.code, self.severity, self.example = code, severity, example
        self.by_code[code] = self
        self.explanation = re.sub(r"\n +", "\n", explanation or "").strip()
        self.statement_checks: list[tuple[str, Callable[[Review], Findings]]] = []
        self.unit_checks: list[Callable[[Unit], Findings]] = []
        self.module_checks: list[Callable[[ParsedModule], Findings]] = []
        self.flow_checks: list[FlowCheck] = []
        self.elaborations: list[Callable[[Mistake], Mistake]] = []

    def at(
        self,
        place: Place,
        message: str,
        *repairs: Repair,
        related: Iterable[tuple[Place, str]] = (),
        cause: Hashable = None,
        severity: Severity | None = None,
    ) -> Mistake:
        return Mistake(self, place, message, repairs, tuple(related), cause, severity)

    def respell(self, place: Place, message: str, text: str) -> Mistake:
        """A finding whose fix writes `text` in its place."""
        return self.at(place, message, write(place, text))

    def on(self, *kinds: str) -> Callable[[StatementCheck], StatementCheck]:
        """Checks statements of these kinds that parse, or with FLAWED, those that do not.

        The check sees one statement of each form, and the others only if that one fails. So whether it finds
        anything must follow from the form and the header. It may point into its own unit only.
        """

        def register(check: StatementCheck) -> StatementCheck:
            def run(review: Review) -> Findings:
                for one in check(review):
                    yield one if isinstance(one, Mistake) else self.at(review.span(one[0]), one[1])

            self.statement_checks += [(kind, run) for kind in kinds]
            return check

        return register

    def on_unit(self, check: Callable[[Unit], Findings]) -> None:
        """Runs when the unit has changed, and may point into that unit only."""
        self.unit_checks.append(check)

    def on_module(self, check: Callable[[ParsedModule], Findings]) -> None:
        """Runs after every edit, so it must not visit statements."""
        self.module_checks.append(check)

    def on_names(self, check: Callable[[ParsedModule], Findings]) -> None:
        """Like `on_module`, but if it finds nothing, it is skipped until a declaration or import changes."""

        def unless_clean(module: ParsedModule) -> Findings:
            findings = [] if check in module.results else list(check(module))
            if not findings:
                module.results[check] = None
            return findings

        self.module_checks.append(unless_clean)

    def on_flow(self, check: FlowCheck) -> None:
        """Runs on a changed function once its errors are out. Yields None where it may be paused."""
        self.flow_checks.append(check)

    def on_report(self, elaborate: Callable[[Mistake], Mistake]) -> None:
        """Adds what is costly, or lies in another unit, once findings have been merged by cause."""
        self.elaborations.append(elaborate)
