"""What the rules share that report the instruction table's verdict."""

from collections.abc import Iterator

from ptxsim import isa
from ptxsim.analysis.rule import Finding, Repair, Review, Rule
from ptxsim.analysis.unit import Span


def report_mnemonics(rule: Rule) -> None:
    @rule.on("instruction")
    def check(review: Review) -> Iterator[Finding]:
        problem, opcode = review.operands.decoded.problem, review.operands.opcode
        if problem is None or problem.code != rule.code:
            return
        arguments = tuple(term.argument for term in review.operands.terms)
        fitting = [
            text for text in problem.replacements if not isa.match(isa.decode(text), arguments).problems
        ]
        texts = (fitting or problem.replacements)[:3]
        repairs = [Repair(f"Write `{text}`", review.span(opcode), text) for text in texts]
        where = _tokens_of(review, problem.span)
        if review.header.is_newer_than_table:
            message = f"{problem.message}, as of PTX {version_text(isa.LATEST_VERSION)}; this file is newer"
            yield rule.at(where, message, *repairs, cause=review.shape.mnemonic, severity="warning")
        else:
            yield rule.at(where, problem.message, *repairs)


def report_operands(rule: Rule) -> None:
    @rule.on("instruction")
    def check(review: Review) -> Iterator[Finding]:
        operands = review.operands
        for mistake in operands.mistakes:
            if mistake.code == rule.code:
                yield rule.at(review.span(mistake.first, mistake.stop), mistake.message)
        for problem in operands.match.problems if operands.match else ():
            if problem.code == rule.code:
                term = operands.at(problem.path)
                has_subject = term is None or problem.code == "operand-count"
                message = (
                    problem.message
                    if has_subject or not term
                    else f"`{review.text(term.node)}` {problem.message}"
                )
                yield rule.at(review.span(term.node if term else operands.opcode), message)


def version_text(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"


def _tokens_of(review: Review, characters: tuple[int, int] | None) -> Span:
    opcode = review.operands.opcode
    chosen, start = [], 0
    for index in range(opcode.first, opcode.stop):
        stop = start + len(review.tokens[index])
        if characters and start < characters[1] and characters[0] < stop:
            chosen.append(index)
        start = stop
    return review.span(chosen[0], chosen[-1] + 1) if chosen else review.span(opcode)
