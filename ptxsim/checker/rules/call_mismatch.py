"""A call does not fit its callee, or the prototype or a function of the `.calltargets` that it names: in the
number of its arguments or results, or in the type, size or alignment of one."""

from collections.abc import Iterator, Sequence
from functools import cache

from ptxsim import isa
from ptxsim.checker.model.kinds import Kind
from ptxsim.checker.model.module import Span, Unit, span_of
from ptxsim.checker.model.operands import Term
from ptxsim.checker.rule import Finding, Review, Rule, shorten

rule = Rule(
    "call-mismatch",
    "error",
    __doc__,
    example=".func f(.param .b32 x) { ret; }\n.entry k() { call f, (1, 2); }",
)


@rule.on("instruction")
def check(review: Review) -> Iterator[Finding]:
    if callee := _callee(review):
        name = review.tokens[callee.node.first]
        kind = review.kinds[name]
        if kind.category == "kernel":
            message = f"`{shorten(name)}` is a kernel, and only a `.func` can be called"
            yield rule.at(review.span(callee.node), message)
        elif kind.category == "function" or kind.type == "callprototype":
            yield from _compare(review, callee, shorten(name), kind)


@rule.on_unit
def check_listed(unit: Unit) -> Iterator[Finding]:
    """A call's form does not tell which functions its list holds."""
    lists = (unit.statements[unit.marked(rank)] for rank in unit.outline.target_lists)
    if not any(statement.shape.kind == "calltargets" for statement in lists):
        return
    listed = cache(unit.listed_targets)
    for index, form in enumerate(unit.forms):
        if form.name == "call" and "targets" in form.categories:
            review = Review(unit, index)
            callee = _callee(review)
            symbol = unit.lookup(review.tokens[callee.node.first], index) if callee else None
            if callee and symbol and symbol.kind.type == "calltargets":
                # Only a change in an import has the unit checked again, and `f<2>` makes none.
                functions = [
                    one
                    for one in listed(symbol)
                    if one and one.kind.category == "function" and one.name in unit.imports
                ]
                found = (_compare(review, callee, shorten(one.name), one.kind) for one in functions)
                yield from next(filter(None, map(list, found)), [])


def _callee(review: Review) -> Term | None:
    """The last name of a well-formed call: its function, or the prototype or list of an indirect one."""
    operands = review.operands if review.context == "body" else None
    if not operands or operands.decoded.name != "call" or not operands.match or operands.match.problems:
        return None
    last = [term for term in operands.terms if term.argument.kind != isa.Kind.LIST][-1]
    return None if last.name is None else last


def _compare(review: Review, callee: Term, name: str, kind: Kind) -> Iterator[Finding]:
    terms = review.operands.terms
    lists = {at == 0: term for at, term in enumerate(terms) if term.argument.kind == isa.Kind.LIST}
    for noun, given, wanted in (
        ("result", lists.get(True), kind.results),
        ("argument", lists.get(False), kind.parameters),
    ):
        items = given.items if given else ()
        if len(items) != len(wanted) and not _omits_unsized(items, wanted):
            message = (
                f"`{name}` has {len(wanted)} {noun}{'s' * (len(wanted) != 1)}, but this call has {len(items)}"
            )
            yield rule.at(review.span((given or callee).node), message)
            continue
        for number, (item, formal) in enumerate(zip(items, wanted, strict=False), 1):
            if reason := _misfit(review, item, formal, noun):
                yield rule.at(
                    review.span(item.node),
                    f"`{review.text(item.node)}` {reason.format(f'{noun} {number} of `{name}`')}",
                )


@rule.on_report
def show_callee(finding: Finding) -> Finding:
    where = finding.place
    assert isinstance(where, Span)
    symbols = filter(None, (where.unit.lookup(word, where.statement) for word in where.words))
    callees = [symbol for symbol in symbols if symbol.kind.category in ("function", "kernel", "targets")]
    return finding._replace(related=tuple((span_of(callee), "declared here") for callee in callees[-1:]))


def _omits_unsized(items: Sequence[Term], wanted: Sequence[Kind]) -> bool:
    return len(items) == len(wanted) - 1 and wanted[-1].dimensions[:1] == (0,)


def _misfit(review: Review, item: Term, formal: Kind, noun: str) -> str | None:
    """The reason has `{}` where the parameter is to be named."""
    argument = item.argument
    if formal.category == "broken" or argument.kind in (isa.Kind.UNKNOWN, isa.Kind.SINK, isa.Kind.SPECIAL):
        return None
    wanted = _described(formal)
    if item.name is None:
        if noun == "result":
            return "is a constant, and cannot receive {}"
        fits = not formal.dimensions and (
            formal.type[0] == "b" or (formal.type[0] == "f") == (argument.kind == isa.Kind.FLOAT)
        )
        return None if fits else f"does not fit {{}}, which is {wanted}"
    actual = review.kinds[review.tokens[item.name]]
    if actual.space not in ("reg", "param"):
        return "is no register or `.param` variable, so cannot be {}"
    if actual.space == "param" and actual.role:
        return "belongs to this function's signature, so cannot be {}; copy it first"
    lanes = 1 if item.selector else actual.lanes
    if formal.dimensions:
        fits = bool(actual.dimensions) and formal.size in (0, actual.size)
    else:
        fits = not actual.dimensions and lanes == formal.lanes and isa.fits(actual.type, formal.type)
    if not fits:
        return f"is {_described(actual)}, but {{}} is {wanted}"
    if actual.align != formal.align and not item.selector:
        return f"is aligned to {actual.align}, but {{}} is aligned to {formal.align}"
    return None


def _described(kind: Kind) -> str:
    if kind.dimensions:
        return f"an array of {kind.size} bytes" if kind.size else "an array"
    return f"`.{kind.type}`" if kind.lanes == 1 else f"`.v{kind.lanes} .{kind.type}`"
