"""What the rules share that report the instruction table's verdict."""

from collections.abc import Iterator

from ptxsim import isa
from ptxsim.checker import rewriting
from ptxsim.checker.model.header import version_text
from ptxsim.checker.model.module import Span
from ptxsim.checker.rule import Finding, Repair, Review, Rule, write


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
        lowered = [text for text in [review.shape.mnemonic.lower()] if not isa.decode(text).problem]
        texts = (lowered or fitting or problem.replacements)[:3]
        repairs = [write(review.span(opcode), text) for text in texts]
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
                add = Repair(
                    f"Add `{mistake.missing}`", review.span(mistake.stop, mistake.stop), mistake.missing
                )
                repairs = [add] if mistake.missing else []
                yield rule.at(review.span(mistake.first, mistake.stop), mistake.message, *repairs)
        if any(mistake.missing for mistake in operands.mistakes):
            return
        problems = operands.match.problems if operands.match else ()
        # Operands that are the wrong way round are one mistake.
        swap = list(rewriting.swapped(review)) if len(problems) == 2 else []
        for problem in problems[:1] if swap else problems:
            if problem.code == rule.code:
                term, message = operands.at(problem.path), problem.message
                if term and problem.code != "operand-count":
                    message = f"`{review.text(term.node)}` {message}"
                repairs = swap or list(rewriting.of_operand(review, problem))
                yield rule.at(review.span(term.node if term else operands.opcode), message, *repairs)


def _tokens_of(review: Review, characters: tuple[int, int] | None) -> Span:
    opcode = review.operands.opcode
    chosen, start = [], 0
    for index in range(opcode.first, opcode.stop):
        stop = start + len(review.tokens[index])
        if characters and start < characters[1] and characters[0] < stop:
            chosen.append(index)
        start = stop
    return review.span(chosen[0], chosen[-1] + 1) if chosen else review.span(opcode)
