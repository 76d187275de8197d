"""`%r<8>` declares `%r0` to `%r7`, and this register lies past that. The fix grows the range."""

from collections.abc import Iterator

from ptxsim.checker.model.declarations import mentions
from ptxsim.checker.model.kinds import UNKNOWN
from ptxsim.checker.model.module import Span, Symbol
from ptxsim.checker.rule import Finding, Repair, Review, Rule
from ptxsim.syntax.tokens import DIGITS

rule = Rule("register-out-of-range", "error", __doc__, example="add.u32 %r8, %r1, 1;")
_MAX_DIGITS = 9


def outgrown_range(review: Review, name: str) -> Symbol | None:
    """The range that an undeclared name would belong to."""
    stem, rank = name.rstrip(DIGITS), review.unit.rank_of(review.index)
    if not 0 < len(name) - len(stem) <= _MAX_DIGITS:
        return None
    ranges = (scope.ranges.get(stem) for scope in review.unit.scope_of(review.index).outwards())
    return next((symbol for symbol in ranges if symbol and symbol.rank <= rank), None)


@rule.on("instruction")
def check(review: Review) -> Iterator[Finding]:
    for token in mentions(review.statement):
        name = review.tokens[token]
        if (
            review.kinds[name] is UNKNOWN
            and (symbol := outgrown_range(review, name))
            and symbol.size is not None
        ):
            declared = f"{symbol.name}<{symbol.size}>"
            extent = f"ends at `{symbol.name}{symbol.size - 1}`" if symbol.size else "is empty"
            declaration = Span(review.unit, symbol.statement_index, symbol.token, symbol.token + 4)
            message = f"`{name}` is not declared: `{declared}` {extent}"
            yield rule.at(
                review.span(token), message, related=[(declaration, "declared here")], cause=declaration
            )


@rule.on_report
def grow(finding: Finding) -> Finding:
    """Far enough for every register of the range that the function uses."""
    declaration = finding.cause
    assert isinstance(declaration, Span)
    unit = declaration.unit
    stem = unit.statements[declaration.statement].tokens[declaration.first]
    numbers = [name[len(stem) :] for name in unit.imports if name.rstrip(DIGITS) == stem]
    size = max((int(number) for number in numbers if 0 < len(number) <= _MAX_DIGITS), default=0) + 1
    count = declaration._replace(first=declaration.first + 2, stop=declaration.first + 3)
    return finding._replace(repairs=(Repair(f"Declare `{stem}<{size}>`", count, str(size)),))
