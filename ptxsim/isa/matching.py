"""Whether the operands as written fit a mnemonic, and if not, which one is at fault and why."""

from functools import lru_cache
from typing import NamedTuple

from ptxsim.isa.decoding import Decoded, Variant
from ptxsim.isa.operand_rules.check import Check
from ptxsim.isa.operand_rules.compound import check_operand
from ptxsim.isa.operands import Argument, Kind, Signature
from ptxsim.isa.problem import Problem, either
from ptxsim.isa.targets import Requirement


class Match(NamedTuple):
    problems: tuple[Problem, ...]
    operands: Signature
    operand_types: tuple[str | None, ...]
    requirements: tuple[Requirement, ...]
    variant: Variant | None = None


def _wrong_count(decoded: Decoded, count: int) -> Match:
    variants = [variant for variant in decoded.variants if variant.is_advised]
    counts = sorted({len(variant.operands) for variant in variants})
    nearest = min(variants, key=lambda variant: abs(len(variant.operands) - count))
    takes = (
        f"{either(map(str, counts))} operand{'' if counts == [1] else 's'}" if any(counts) else "no operands"
    )
    names = f" ({', '.join(operand.name for operand in nearest.operands)})" if nearest.operands else ""
    message = f"`{decoded.text}` takes {takes}{names}, but has {count}"
    path = (counts[-1],) if count > counts[-1] else ()
    return Match((Problem("operand-count", message, path=path),), (), (), nearest.requirements)


def _match_variant(decoded: Decoded, variant: Variant, arguments: tuple[Argument, ...]) -> Match:
    check = Check(decoded.text)
    for index, (operand, argument) in enumerate(zip(variant.operands, arguments, strict=True)):
        check_operand(check, operand, argument, (index,))
    is_packed = [argument.kind is Kind.VECTOR for argument in arguments]
    if all(is_packed) and any("packs" in operand.traits for operand in variant.operands):
        check.wrong_kind(arguments[-1], (len(arguments) - 1,), "a scalar on one side")
    types = tuple(operand.type for operand in variant.operands)
    requirements = (*variant.requirements, *check.requirements)
    return Match(tuple(check.problems), variant.operands, types, requirements, variant)


def _badness(found: Match) -> int:
    """An operand of the wrong kind counts for more than one of the wrong type."""
    return sum(3 if problem.code == "operand-kind" else 2 for problem in found.problems)


@lru_cache(maxsize=65536)
def match(decoded: Decoded, arguments: tuple[Argument, ...]) -> Match:
    """`decoded` must have no problem of its own."""
    variants = [variant for variant in decoded.variants if len(variant.operands) == len(arguments)]
    if not variants:
        return _wrong_count(decoded, len(arguments))
    matches = [_match_variant(decoded, variant, arguments) for variant in variants]
    best = min(matches, key=_badness)
    if not best.problems or best.problems[0].code != "operand-value":
        return best
    # Several forms may share out an operand's values among them: name all the values.
    index = best.problems[0].path[0]
    rivals = [found for found in matches if found.problems[0].path[:1] == (index,)]
    values = "|".join(found.operands[index].values for found in rivals if found.operands[index].values)
    operands = list(best.operands)
    operands[index] = operands[index]._replace(values=values)
    widened = variants[matches.index(best)]._replace(operands=tuple(operands))
    wider = _match_variant(decoded, widened, arguments)
    return wider if wider.problems else best
