"""Names that nothing declares."""

from collections.abc import Iterator
from itertools import chain, islice

from ptxsim import isa
from ptxsim.checker.diagnostics import Severity
from ptxsim.checker.model.declarations import listed_names, mentions
from ptxsim.checker.model.kinds import LABEL, UNKNOWN
from ptxsim.checker.model.module import Span, Symbol, Unit, span_of
from ptxsim.checker.rewriting import is_sound
from ptxsim.checker.rule import Mistake, Repair, Review, Rule, shorten
from ptxsim.isa.foreign_words import SYNONYMS
from ptxsim.suggest import closest, is_typo
from ptxsim.syntax.tokens import DIGITS

register_out_of_range = Rule(
    "register-out-of-range",
    "error",
    "`%r<8>` declares `%r0` to `%r7`, and this register lies past that. The fix grows the range.",
    example="add.u32 %r8, %r1, 1;",
)
_MAX_DIGITS = 9


def _outgrown_range(review: Review, name: str) -> Symbol | None:
    """The range that an undeclared name would belong to."""
    stem, rank = name.rstrip(DIGITS), review.unit.rank_of(review.index)
    if not 0 < len(name) - len(stem) <= _MAX_DIGITS:
        return None
    ranges = (scope.ranges.get(stem) for scope in review.unit.scope_of(review.index).outwards())
    return next((symbol for symbol in ranges if symbol and symbol.rank <= rank), None)


@register_out_of_range.on("instruction")
def check_register_out_of_range(review: Review) -> Iterator[Mistake]:
    for token in mentions(review.statement):
        name = review.tokens[token]
        symbol = _outgrown_range(review, name) if review.kinds[name] is UNKNOWN else None
        if symbol and symbol.size is not None:
            declared = f"{symbol.name}<{symbol.size}>"
            extent = f"ends at `{symbol.name}{symbol.size - 1}`" if symbol.size else "is empty"
            declaration = Span(review.unit, symbol.statement_index, symbol.token, symbol.token + 4)
            message = f"`{name}` is not declared: `{declared}` {extent}"
            related = [(declaration, "declared here")]
            yield register_out_of_range.at(review.span(token), message, related=related, cause=declaration)


@register_out_of_range.on_report
def grow(finding: Mistake) -> Mistake:
    """Far enough for every register of the range that the function uses."""
    declaration = finding.cause
    assert isinstance(declaration, Span)
    unit = declaration.unit
    stem = declaration.first_token
    numbers = [name[len(stem) :] for name in unit.imports if name.rstrip(DIGITS) == stem]
    size = max((int(number) for number in numbers if 0 < len(number) <= _MAX_DIGITS), default=0) + 1
    count = declaration._replace(first=declaration.first + 2, stop=declaration.first + 3)
    return finding._replace(repairs=(Repair(f"Declare `{stem}<{size}>`", count, str(size)),))


unknown_name = Rule(
    "unknown-name",
    "error",
    """Nothing of this name is declared here.

    A label may be used before it appears, unless its name means something else there. Anything else is
    declared first, in the same braces or around them. The `_optix_*` functions, which OptiX supplies, need
    no declaration.""",
    example="bra DONNE; DONE:",
)
_MAX_SEARCHED, _MAX_LOOKED_UP = 20_000, 1000  # names, for one suggestion
_MAX_GUESSES = 4


@unknown_name.on("instruction", "variables", "alias", "calltargets")
def check_unknown_name(review: Review) -> Iterator[Mistake]:
    if review.shape.kind == "instruction" and _may_be_other_than_names(review):
        return
    for token in mentions(review.statement):
        name = review.tokens[token]
        if review.kinds[name] is UNKNOWN and not _outgrown_range(review, name):
            # Without its `.reg`, every register of a range is unknown, for one reason.
            family = name.rstrip(DIGITS) if name[0] == "%" else name
            is_newer = review.header.is_newer_than_table and name[0] == "%" and name[-1] not in DIGITS
            message = f"`{shorten(name)}` is not declared"
            severity: Severity | None = "warning" if is_newer and len(name) > 6 else None
            yield unknown_name.at(review.span(token), message, cause=(review.unit, family), severity=severity)


@unknown_name.on_unit
def check_branch_targets(unit: Unit) -> Iterator[Mistake]:
    for rank in unit.outline.target_lists:
        index = unit.marked(rank)
        if unit.statements[index].shape.kind == "branchtargets":
            for token, name in listed_names(unit.statements[index]):
                found = unit.scope_of(index).find(name, rank)
                if found is None or found.kind is not LABEL:
                    where = Span(unit, index, token, token + 1)
                    yield unknown_name.at(where, f"there is no label `{shorten(name)}`")
                    # A range such as `L<900>` may lack them all.
                    if name not in where.words:
                        break


def _may_be_other_than_names(review: Review) -> bool:
    """The words of an instruction that is newer than the table, or that the table cannot make sense of."""
    decoded, match = review.operands.decoded, review.operands.match
    if match:
        return any(problem.code == "operand-count" for problem in match.problems)
    return review.header.is_newer_than_table or not (decoded.name or "." in decoded.text)


@unknown_name.on_report
def explain(finding: Mistake) -> Mistake:
    where = finding.place
    assert isinstance(where, Span)
    name = where.first_token
    if hidden := _hidden_declaration(where, name):
        is_later = span_of(hidden).range > where.range and hidden.kind.category != "label"
        reason = "is declared only after this use" if is_later else "is declared inside other braces"
        message = f"`{shorten(name)}` {reason}"
        return finding._replace(message=message, related=((span_of(hidden), "declared here"),))
    if guess := _guess(where, name):
        message = f"{finding.message}; did you mean `{shorten(guess)}`?"
        more = tuple(_alike(finding, name, guess))
        title = f"Write `{shorten(guess)}`" + f", here and in {len(more)} more" * bool(more)
        return finding._replace(message=message, repairs=(Repair(title, where, guess, more),))
    return finding


def _guess(where: Span, name: str) -> str | None:
    """The closest name that suits the statement, unless that has some other mistake too."""
    if (special := SYNONYMS.get(name.removeprefix("%"), "")).startswith(("%", "WARP_SZ")):
        return special
    review, candidates = Review(where.unit, where.statement), list(_visible_names(where, name))
    is_sound_so_far = review.shape.flaw is None and is_sound(review, review.tokens)
    uses = {at for at in mentions(review.statement) if review.tokens[at] == name}
    for _ in range(_MAX_GUESSES):
        guess = closest(name, candidates)
        if not guess or not is_sound_so_far:
            return guess
        if is_sound(review, [guess if at in uses else token for at, token in enumerate(review.tokens)]):
            return guess
        candidates.remove(guess)
    return None


def _alike(finding: Mistake, name: str, guess: str) -> Iterator[tuple[Span, str]]:
    """The same repair for the other uses of this name.

    Not for the rest of its range: that more likely lacks its `.reg`, and would be merged with another range.
    """
    for place in finding.alike:
        assert isinstance(place, Span)
        if place.first_token == name and place.unit.kinds_at(place.statement)[guess] is not UNKNOWN:
            yield place, guess


def _hidden_declaration(where: Span, name: str) -> Symbol | None:
    stem = name.rstrip(DIGITS)
    for symbol in where.unit.outline.symbols:
        if (symbol.name == name and symbol.size is None) or (symbol.name == stem and symbol.covers(name)):
            return symbol
    return where.unit.module.first_declaration(name)


def _visible_names(where: Span, name: str) -> Iterator[str]:
    unit, digits = where.unit, name[len(name.rstrip(DIGITS)) :]
    scopes = list(unit.scope_of(where.statement).outwards())
    in_ranges = (stem + digits for scope in scopes for stem in scope.ranges)
    named = chain(*(scope.names for scope in scopes), unit.module.names)
    # Special registers are a letter apart, and all fit the same places, so only a sure slip counts.
    specials = {one.partition(".")[0] for one in isa.SPECIAL_NAMES}
    specials = specials & {name.lower()} or {one for one in specials if is_typo(name, one)}
    is_sure = len(specials) == 1 and name.replace("%n", "%") not in specials
    alike = (one for one in islice(chain(in_ranges, named), _MAX_SEARCHED) if abs(len(one) - len(name)) <= 2)
    visible = (one for one in islice(alike, _MAX_LOOKED_UP) if unit.lookup(one, where.statement))
    return chain(specials if is_sure else (), visible)
