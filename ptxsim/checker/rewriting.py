"""Quick fixes that rewrite an instruction, offered only if the instruction table takes the result.

No fix, here or in a rule, drops or alters a value, an operand or a negation.
"""

import re
from collections.abc import Iterator, Sequence

from ptxsim import isa
from ptxsim.checker.model.kinds import BROKEN, UNKNOWN
from ptxsim.checker.model.operands import Operands
from ptxsim.checker.rule import Repair, Review, write
from ptxsim.syntax.parser import accepts
from ptxsim.syntax.statement import well_formed
from ptxsim.syntax.tokens import terminal
from ptxsim.syntax.tree import Node

_SPACES = ("global", "shared", "local", "const")
_ONCE_IMPLIED = ("rn", "approx", "full", "sync")


def of_operand(review: Review, problem: isa.Problem) -> Iterator[Repair]:
    if not problem.path or problem.path[0] >= len(review.operands.terms):
        return
    term, arguments = review.operands.terms[problem.path[0]], list(review.operands.arguments)

    def fits(argument: isa.Argument) -> bool:
        arguments[problem.path[0]] = argument
        return _is_valid(review, review.shape.mnemonic, arguments)

    if problem.code == "state-space" and term.items:
        yield from respaced(review, term.items[0].argument.space)
    elif term.constant and not term.constant.is_float and fits(isa.Argument(isa.Kind.FLOAT, "f64")):
        assert review.operands.match
        yield from as_float(review, term.node, review.operands.match.operand_types[problem.path[0]])
    elif term.name is not None and fits(isa.Argument(isa.Kind.ADDRESS, items=(term.argument,))):
        yield Repair("Put it in brackets", review.span(term.node), f"[{review.spelt(term.node)}]")


def as_float(review: Review, node: Node, type_name: str | None) -> Iterator[Repair]:
    """Only for a plain integer: in an expression such as `1/2`, it is not clear which value was meant."""
    text, where = review.spelt(node), review.span(node)
    for prefix, digits, name in (("0f", 8, "f32"), ("0d", 16, "f64")):
        if name == type_name and re.fullmatch(rf"0[xX][\da-fA-F]{{{digits}}}", text):
            yield Repair(f"Write `{prefix}{text[2:]}`, the float with these bits", where, prefix + text[2:])
    # A longer hexadecimal number is a pattern of bits.
    if found := re.fullmatch(r"(-?)(0|[1-9]\d*|0[xX][\da-fA-F]{1,3})U?", text):
        yield write(where, f"{found[1]}{int(found[2], 0)}.0")


def swapped(review: Review) -> Iterator[Repair]:
    """As in a store that is written like a load."""
    terms, arguments = review.operands.terms, review.operands.arguments
    has_address = any(argument.kind is isa.Kind.ADDRESS for argument in arguments)
    if len(terms) == 2 and has_address and _is_valid(review, review.shape.mnemonic, arguments[::-1]):
        first, second = (term.node for term in terms)
        other_edit = (review.span(second), review.spelt(first))
        yield Repair("Swap the operands", review.span(first), review.spelt(second), (other_edit,))


def respaced(review: Review, space: str) -> Iterator[Repair]:
    """The same access, in the space that its address is in; "" is the generic one."""
    if review.operands.decoded.effects.data:
        head, *words = review.shape.mnemonic.split(".")
        kept = (word for word in words if word.partition(":")[0] not in _SPACES)
        text = ".".join(filter(None, (head, space, *kept)))
        if _is_valid(review, text, review.operands.arguments):
            yield write(review.span(review.operands.opcode), text)


def modernized(review: Review) -> Iterator[Repair]:
    head, dot, rest = review.shape.mnemonic.partition(".")
    last = review.operands.terms[-1].node.stop if review.operands.terms else review.operands.opcode.stop
    for word in _ONCE_IMPLIED:
        text = f"{head}.{word}{dot}{rest}"
        mask = [isa.Argument(isa.Kind.INTEGER)] * (word == "sync")
        if _is_valid(review, text, [*review.operands.arguments, *mask]):
            title = f"Write `{text}`" + ", for the whole warp" * len(mask)
            edits = ((review.span(last, last), ", 0xffffffff"),) * len(mask)
            yield Repair(title, review.span(review.operands.opcode), text, edits)


def is_sound(review: Review, tokens: Sequence[str]) -> bool:
    """Whether these tokens, in the statement's place, parse and, as an instruction, have fitting operands."""
    return not _faults(review, tokens)


def is_well_punctuated(review: Review, tokens: Sequence[str]) -> bool:
    """Like `is_sound`, but a wrong type or an unknown mnemonic is a mistake of its own."""
    return _faults(review, tokens).isdisjoint(("syntax-error", "operand-count", "operand-kind"))


def _faults(review: Review, tokens: Sequence[str]) -> set[str]:
    terminals = list(map(terminal, tokens))
    if not accepts(terminals):
        return {"syntax-error"}
    shape = well_formed(tokens, terminals, 0).shape
    if shape.kind != "instruction" or shape.tree is None:
        return set()
    operands = Operands(shape.tree, shape.mnemonic, tokens, review.kinds.__getitem__)
    problems = operands.match.problems if operands.match else filter(None, [operands.decoded.problem])
    faults = {one.code for one in problems} | {one.code for one in operands.mistakes}
    guard = review.kinds[tokens[operands.guard.stop - 1]] if operands.guard else UNKNOWN
    return faults if guard in (UNKNOWN, BROKEN) or guard.type == "pred" else faults | {"operand-kind"}


def _is_valid(review: Review, mnemonic: str, arguments: Sequence[isa.Argument]) -> bool:
    decoded, (version, target, *_) = isa.decode(mnemonic), review.header
    if decoded.problem or decoded.ignored or (match := isa.match(decoded, tuple(arguments))).problems:
        return False
    return not (version and target and isa.unmet(match.requirements, version, target))
