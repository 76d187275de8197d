"""Calls, and the functions that they reach."""

from collections.abc import Iterator
from functools import cache

from ptxsim import isa
from ptxsim.checker.model.declarations import Declaration, declared
from ptxsim.checker.model.kinds import BROKEN, Kind
from ptxsim.checker.model.module import ParsedModule, Span, Unit, is_definition, span_of
from ptxsim.checker.model.operands import Term
from ptxsim.checker.rule import Complaints, Mistake, Repair, Review, Rule, shorten, write

call_mismatch = Rule(
    "call-mismatch",
    "error",
    """A call does not fit its callee, or the prototype or a function of the `.calltargets` that it names: in
    the number of its arguments or results, or in the type, size or alignment of one.""",
    example=".func f(.param .b32 x) { ret; }\n.entry k() { call f, (1, 2); }",
)


@call_mismatch.on("instruction")
def check_call_mismatch(review: Review) -> Complaints:
    if callee := _callee(review):
        name = review.tokens[callee.node.first]
        kind = review.kinds[name]
        if kind.category == "kernel":
            message = f"`{shorten(name)}` is a kernel, and only a `.func` can be called"
            yield callee.node, message
        elif kind.category == "function" or kind.type == "callprototype":
            yield from _compare(review, callee, shorten(name), kind)


@call_mismatch.on_unit
def check_listed(unit: Unit) -> Iterator[Mistake]:
    """A call's form does not tell which functions its list holds."""
    lists = (unit.statements[unit.marked(rank)] for rank in unit.outline.target_lists)
    if not any(statement.shape.kind == "calltargets" for statement in lists):
        return
    listed = cache(unit.listed_targets)
    for index, form in enumerate(unit.forms):
        if form.effects.calls and "targets" in form.categories:
            review = Review(unit, index)
            callee = _callee(review)
            symbol = unit.lookup(review.tokens[callee.node.first], index) if callee else None
            if callee and symbol and symbol.kind.type == "calltargets":
                # Only a change in an import has the unit checked again, and `f<2>` makes none.
                imported = (one for one in listed(symbol) if one and one.name in unit.imports)
                functions = (one for one in imported if one.kind.category == "function")
                found = (_compare(review, callee, shorten(one.name), one.kind) for one in functions)
                yield from next(filter(None, map(list, found)), [])


def _callee(review: Review) -> Term | None:
    """The last name of a well-formed call: its function, or the prototype or list of an indirect one."""
    operands = review.operands if review.context == "body" else None
    if not operands or not operands.decoded.effects.calls or not operands.is_valid:
        return None
    last = [term for term in operands.terms if term.argument.kind != isa.Kind.LIST][-1]
    return None if last.name is None else last


def _compare(review: Review, callee: Term, name: str, kind: Kind) -> Iterator[Mistake]:
    terms = review.operands.terms
    lists = [term for term in terms if term.argument.kind == isa.Kind.LIST]
    results = lists.pop(0) if lists and lists[0] is terms[0] else None
    arguments = lists[0] if lists else None
    for noun, given, wanted in (("result", results, kind.results), ("argument", arguments, kind.parameters)):
        items = given.items if given else ()
        omits_unsized = len(items) == len(wanted) - 1 and wanted[-1].dimensions[:1] == (0,)
        if len(items) != len(wanted) and not omits_unsized:
            has = f"`{name}` has {len(wanted)} {noun}{'s' * (len(wanted) != 1)}"
            where = review.span((given or callee).node)
            yield call_mismatch.at(where, f"{has}, but this call has {len(items)}")
            continue
        for number, (item, formal) in enumerate(zip(items, wanted, strict=False), 1):
            if reason := _misfit(review, item, formal, f"{noun} {number} of `{name}`"):
                yield call_mismatch.at(review.span(item.node), f"`{review.text(item.node)}` {reason}")


@call_mismatch.on_report
def show_callee(finding: Mistake) -> Mistake:
    where = finding.place
    assert isinstance(where, Span)
    symbols = filter(None, (where.unit.lookup(word, where.statement) for word in where.words))
    callees = [symbol for symbol in symbols if symbol.kind.category in ("function", "kernel", "targets")]
    return finding._replace(related=tuple((span_of(callee), "declared here") for callee in callees[-1:]))


def _misfit(review: Review, item: Term, formal: Kind, role: str) -> str | None:
    argument = item.argument
    if formal.category == "broken" or argument.kind in (isa.Kind.UNKNOWN, isa.Kind.SINK, isa.Kind.SPECIAL):
        return None
    wanted = _described(formal)
    if item.name is None:
        if role.startswith("result"):
            return f"is a constant, and cannot receive {role}"
        is_float = argument.kind == isa.Kind.FLOAT
        fits = not formal.dimensions and (formal.type[0] == "b" or (formal.type[0] == "f") == is_float)
        return None if fits else f"does not fit {role}, which is {wanted}"
    actual = review.kinds[review.tokens[item.name]]
    if actual.space not in ("reg", "param"):
        return f"is no register or `.param` variable, so cannot be {role}"
    if actual.space == "param" and actual.role:
        return f"belongs to this function's signature, so cannot be {role}; copy it first"
    lanes = 1 if item.selector else actual.lanes
    if formal.dimensions:
        fits = bool(actual.dimensions) and formal.size in (0, actual.size)
    else:
        fits = not actual.dimensions and lanes == formal.lanes and isa.fits(actual.type, formal.type)
    if not fits:
        return f"is {_described(actual)}, but {role} is {wanted}"
    if actual.align != formal.align and not item.selector:
        return f"is aligned to {actual.align}, but {role} is aligned to {formal.align}"
    return None


def _described(kind: Kind) -> str:
    if kind.dimensions:
        return f"an array of {kind.size} bytes" if kind.size else "an array"
    return f"`.{kind.type}`" if kind.lanes == 1 else f"`.v{kind.lanes} .{kind.type}`"


narrow_parameter = Rule(
    "narrow-parameter",
    "error",
    """A function that a kernel can reach passes or returns a predicate, or an 8-bit or 16-bit integer.

    The calling convention has no place for these, though it takes the untyped `.b8` and `.b16`. A file in
    which some function has several results does without that convention, and is free of this rule.""",
    example=".func f(.param .u16 x) { ret; }\n.entry k() { call f, (1); }",
)

_NARROW = frozenset({"pred", "u8", "s8", "u16", "s16"})


@narrow_parameter.on_module
def check_narrow_parameter(module: ParsedModule) -> Iterator[Mistake]:
    if not module.header.has_abi:
        return
    functions = {symbol.kind for symbol in module.names.values() if symbol.kind.category == "function"}
    prototypes = (kind for unit in module.units for kind in _prototypes(unit).values())
    is_suspect = any(map(_has_narrow, {*functions, *prototypes}))
    if not is_suspect or any(len(kind.results) > 1 for kind in functions):
        return
    for unit in module.reached(module.kernels)[0]:
        for index in _signatures(unit):
            _, results, parameters = declared(unit.statements[index])
            yield from (_finding(unit, index, one) for one in results + parameters if _is_narrow(one.kind))


def _is_narrow(kind: Kind) -> bool:
    return kind.type in _NARROW and kind.lanes == 1 and not kind.dimensions


def _has_narrow(signature: Kind) -> bool:
    return any(map(_is_narrow, signature.results + signature.parameters))


def _prototypes(unit: Unit) -> dict[int, Kind]:
    lists = (unit.marked(rank) for rank in unit.outline.target_lists)
    return {index: one.kind for index in lists for one in declared(unit.statements[index]).outer}


def _signatures(unit: Unit) -> Iterator[int]:
    """The header of a `.func`, and the prototypes that its calls name."""
    if unit.function and unit.function.kind.category == "function":
        yield 0
    prototypes = _prototypes(unit)
    if any(map(_has_narrow, prototypes.values())):
        called = {kind for form in set(unit.forms) for kind in form.kinds}
        yield from (index for index, kind in prototypes.items() if kind in called)


def _finding(unit: Unit, index: int, one: Declaration) -> Mistake:
    assert one.node
    token = one.node.find_all("qualifier")[-1].first
    where, untyped = Span(unit, index, token, token + 1), f".b{one.kind.type[1:]}"
    message = f"a call cannot pass or return a `.{one.kind.type}`; use "
    if one.kind.type == "pred":
        return narrow_parameter.at(where, message + "a `.b32`")
    return narrow_parameter.at(where, message + f"`{untyped}`, or 32 bits", write(where, untyped))


undefined_function = Rule(
    "undefined-function",
    "error",
    "The function is declared, has no body in this file, and is not `.extern`.",
    example=".func helper(.param .b32 x);",
)


@undefined_function.on_names
def check_undefined_function(module: ParsedModule) -> Iterator[Mistake]:
    # Before separate compilation, a declaration that nothing called was harmless.
    if module.header.predates(3, 1):
        return
    # A header that does not parse may be the body that is missing.
    headers = (unit.statements[0] for unit in module.units[1:])
    garbled = {word for header in headers if not header.shape.tree for word in header.words}
    aliases = {alias.words[0] for alias in module.statements_of("alias")}
    for name, symbol in module.names.items():
        if symbol.kind.category != "function" or not symbol.declaration or name in aliases or name in garbled:
            continue
        linkage = symbol.declaration.linkage
        declarations = module.redeclared.get(name, [symbol])
        is_defined = any(is_definition(one) or one.kind is BROKEN for one in declarations)
        if not is_defined and linkage in ("", "visible"):
            first = Span(symbol.unit, symbol.statement_index, 0, 1)
            repair = Repair("Make it `.extern`", first, ".extern" if linkage else ".extern .func")
            message = f"`{shorten(name)}` has no body, and is not `.extern`"
            yield undefined_function.at(span_of(symbol), message, repair)
