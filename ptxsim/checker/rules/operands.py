"""Operands that do not fit their instruction."""

from collections.abc import Iterator

from ptxsim import isa
from ptxsim.checker import rewriting
from ptxsim.checker.model.kinds import BROKEN, UNKNOWN
from ptxsim.checker.rule import Complaints, Mistake, Repair, Review, Rule, shorten
from ptxsim.syntax.constants import BadConstant, literal
from ptxsim.syntax.tokens import BITS, FLOAT, INTEGER

operand_count = Rule(
    "operand-count",
    "error",
    "The instruction has too many operands, or too few.",
    example="add.u32 %r2, %r1;",
)


operand_kind = Rule(
    "operand-kind",
    "error",
    "The operand is of the wrong sort: a number where a register goes, or an address without brackets.",
    example="ld.global.u32 %r2, %rd1;",
)


operand_value = Rule(
    "operand-value",
    "error",
    "The instruction allows only certain values for this constant.",
    example="bar.sync 16;",
)


operand_type = Rule(
    "operand-type",
    "error",
    """The operand has the wrong width or type.

    A `.b` register fits any type of its width. Signed and unsigned registers fit each other, and neither
    fits a floating-point type.""",
    example="add.s32 %r2, %r1, %rd1;",
)


@operand_type.on("instruction")
def check_guard(review: Review) -> Complaints:
    if guard := review.operands.guard:
        name = review.tokens[guard.stop - 1]
        kind = review.kinds[name]
        special = isa.special(name) if kind.category == "special" else None
        if kind not in (UNKNOWN, BROKEN) and (special or kind).type != "pred":
            yield guard.stop - 1, f"`{shorten(name)}` is no predicate, so cannot be a guard"


state_space = Rule(
    "state-space",
    "error",
    """The variable lies in a state space that this instruction does not reach.

    Parameters have further limits. A function cannot write its parameters or read its result. The `.param`
    variables that it declares for a call have no address, and are never accessed under a guard.""",
    example=".shared .u32 count; ld.global.u32 %r2, [count];",
)


@state_space.on("instruction")
def check_parameters(review: Review) -> Complaints:
    operands = review.operands
    effects, is_move = operands.decoded.effects, operands.decoded.name == "mov"
    if not (operands.is_valid and (effects.data or is_move)):
        return
    for token in (part.name for term in operands.terms for part in term.walk() if part.name is not None):
        name, kind = shorten(review.tokens[token]), review.kinds[review.tokens[token]]
        if kind.space != "param":
            continue
        if effects.stores and kind.role.endswith("parameter"):
            yield token, f"`{name}` is an input parameter, and cannot be written"
        elif effects.loads and kind.role == "result":
            yield token, f"`{name}` is this function's result, and cannot be read"
        elif is_move and not kind.role:
            yield token, f"`{name}` is declared for a call, and has no address"
        elif operands.guard and not kind.role:
            yield operands.guard, f"`{name}` is declared for a call, so its access takes no guard"


bad_constant = Rule(
    "bad-constant",
    "error",
    "A number is malformed or past 64 bits, or a constant expression cannot be folded.",
    example="mov.u32 %r2, 09;",
)


@bad_constant.on("variables", "definition", "prototype", "callprototype", "file")
def check_literals(review: Review) -> Complaints:
    """Those in an initialiser are checked with it."""
    stop = review.tokens.index("=") if "=" in review.tokens else len(review.tokens)
    for index, symbol in enumerate(review.shape.template[:stop]):
        if symbol in (INTEGER, FLOAT, BITS):
            try:
                literal(review.tokens[index])
            except BadConstant as error:
                yield index, str(error)


@operand_kind.on("instruction")
def check_against_table(review: Review) -> Iterator[Mistake]:
    operands = review.operands
    for code, message, first, stop, missing in operands.mistakes:
        is_cure = missing and rewriting.is_well_punctuated(review, review.replaced(stop, stop, missing))
        repairs = [Repair(f"Add `{missing}`", review.span(stop, stop), missing)] if is_cure else []
        yield Rule.by_code[code].at(review.span(first, stop), message, *repairs)
    if not operands.match or any(mistake.missing for mistake in operands.mistakes):
        return
    problems = operands.match.problems
    # Operands that are the wrong way round are one mistake.
    swap = list(rewriting.swapped(review)) if len(problems) == 2 else []
    for problem in problems[:1] if swap else problems:
        term, message = operands.at(problem.path), problem.message
        if term and problem.code != "operand-count":
            message = f"`{review.text(term.node)}` {message}"
        repairs = swap or list(rewriting.of_operand(review, problem))
        where = review.span(term.node if term else operands.opcode)
        yield Rule.by_code[problem.code].at(where, message, *repairs)
