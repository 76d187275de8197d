"""Drops the errors that only follow from a statement that is broken, so that one slip gives one error.

An error is dropped only in favour of another that stays, and comes back if it outlasts that one's repair.
"""

from collections import defaultdict
from collections.abc import Iterator

from ptxsim import isa
from ptxsim.checker.model.module import Span, Unit
from ptxsim.checker.rule import Mistake
from ptxsim.syntax.statement import Statement
from ptxsim.syntax.tokens import DIGITS, NAME

Position = tuple[Unit, int]  # of a statement
Errors = dict[Position, list[Mistake]]

# With any of these, adding a `;` would not make the text an instruction.
_UNFINISHED = ("unknown-opcode", "misplaced-statement", "missing-modifier", "operand-count")
_UNTERMINATED = ("missing-semicolon", "syntax-error")
_FRAGMENTARY = (*_UNFINISHED, *_UNTERMINATED, "unbalanced-brace")
_MAX_HEADER = 8  # statements that a broken header may fall into
_MAX_PIECES = 3  # on each side
_MAX_DECLARATIONS = 100  # broken statements that are searched for lost names


def without_follow_on_errors(findings: list[Mistake]) -> list[Mistake]:
    errors: Errors = defaultdict(list)
    for finding in findings if len(findings) > 1 else ():
        if isinstance(finding.place, Span) and finding.severity is None:
            errors[finding.place.unit, finding.place.statement].append(finding)
    flawed = [(unit, index) for unit, index in errors if unit.statements[index].shape.flaw]
    if not flawed:
        return findings
    flawed.sort(key=lambda position: (position[0].number, position[1]))
    for search in (_lost_bodies, _semicolons, _fragments, _braces, _lost_names):
        dropped = set(map(id, search(errors, flawed)))
        findings = [finding for finding in findings if id(finding) not in dropped]
        for position, own in errors.items() if dropped else ():
            errors[position] = [finding for finding in own if id(finding) not in dropped]
        flawed = [position for position in flawed if errors[position]]
    return findings


def _lost_bodies(errors: Errors, flawed: list[Position]) -> Iterator[Mistake]:
    """When a header is past recognition, all of its body seems to stand in the module."""
    headers: dict[Unit, int] = {}
    for unit, index in flawed:
        if unit.context_of(index) == "module" and not unit.statements[index].shape.tree:
            kinds = [one.shape.kind for one in unit.statements[index : index + _MAX_HEADER]]
            if "open" in kinds and kinds[0] not in ("definition", "section"):
                headers.setdefault(unit, index)
    for (unit, index), own in errors.items():
        if index > headers.get(unit, index):
            yield from own


def _semicolons(errors: Errors, flawed: list[Position]) -> Iterator[Mistake]:
    """A missing `;` does not count if the statement is unfinished, or its last token may be a slip for it."""
    for unit, index in flawed:
        end = len(unit.statements[index].shape.template)
        semicolons = [one for one in errors[unit, index] if one.rule.code in _UNTERMINATED]
        others = [one for one in errors[unit, index] if one.rule.code not in _UNTERMINATED]
        is_unfinished = any(one.rule.code in _UNFINISHED or _span(one).stop == end for one in others)
        if is_unfinished and unit.statements[index].shape.tree:
            yield from semicolons


def _fragments(errors: Errors, flawed: list[Position]) -> Iterator[Mistake]:
    """A stray `;` or brace cuts a statement into pieces on one line. Only the first flawed one counts."""
    silenced: set[Position] = set()
    for unit, index in flawed:
        for step in () if (unit, index) in silenced else (-1, 1):
            for other in range(index + step, index + step * (_MAX_PIECES + 1), step):
                own = errors.get((unit, other), [])
                is_piece = any(one.rule.code in _FRAGMENTARY for one in own)
                if not (is_piece and unit.statements[max(other, other - step)].skip):
                    break
                if step < 0 and unit.statements[other].shape.flaw:
                    break
                silenced.add((unit, other))
                yield from own


def _braces(errors: Errors, flawed: list[Position]) -> Iterator[Mistake]:
    """Braces cannot be counted where a broken statement holds one, or may stand for one."""
    doubtful = set()
    for unit, index in flawed:
        shape = unit.statements[index].shape
        is_unbalanced = shape.template.count("{") != shape.template.count("}")
        may_hide_brace = not shape.tree and (is_unbalanced or shape.kind in ("junk", "section"))
        if len(shape.template) == 1 or may_hide_brace:
            doubtful.add(unit)
    for (unit, _), own in errors.items():
        if unit in doubtful:
            yield from (one for one in own if one.rule.code == "unbalanced-brace" and not _is_flawed(one))


def _lost_names(errors: Errors, flawed: list[Position]) -> Iterator[Mistake]:
    """A name may be unknown because its declaration or label is the broken statement."""
    unknown: dict[str, list[Mistake]] = defaultdict(list)
    for position in sorted(errors, key=lambda position: (position[0].number, position[1])):
        for one in errors[position]:
            if one.rule.code == "unknown-name" and not _is_flawed(one):
                unknown[_span(one).first_token].append(one)
    for unit, index in flawed[:_MAX_DECLARATIONS] if unknown else ():
        statement = unit.statements[index]
        is_local = unit.context_of(index) == "body" or statement.shape.kind == "definition"
        firsts = {name: uses[0] for name, uses in unknown.items()}
        near = {name: use for name, use in firsts.items() if not is_local or _span(use).unit is unit}
        causes = {near[name].cause for name in _meant(statement, near)}
        for name in [name for name, use in near.items() if use.cause in causes]:
            yield from unknown.pop(name)


def _meant(statement: Statement, unknown: dict[str, Mistake]) -> list[str]:
    """Those of the unknown names that this broken statement was likely to declare."""
    shape, words, _ = statement
    assert shape.flaw
    is_declaration = shape.kind in ("variables", "definition", "prototype")
    is_label = shape.kind == "label" or shape.template[-1] == ":"
    if not (is_declaration or is_label or shape.kind == "junk"):
        return [name for name in words[:1] if name in unknown and not shape.tree]
    # A name may have run into what follows it, as in `%r8>`.
    spelt = {spelling for word in words for spelling in (word, word[:-1], word.rstrip(DIGITS))}
    meant = [name for name in unknown if name in spelt or (name[0] == "%" and name.rstrip(DIGITS) in spelt)]
    if is_label:
        users = {name: isa.decode(_span(use).content.shape.mnemonic) for name, use in unknown.items()}
        return meant or [name for name, user in users.items() if user.effects.branches][:1]
    return meant or (list(unknown)[:1] if is_declaration and NAME in shape.flaw.expected else [])


def _span(finding: Mistake) -> Span:
    assert isinstance(finding.place, Span)
    return finding.place


def _is_flawed(finding: Mistake) -> bool:
    return _span(finding).content.shape.flaw is not None
