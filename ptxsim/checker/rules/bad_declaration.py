"""The parts of a declaration do not go together, or the thing cannot be declared in this place."""

from ptxsim import isa
from ptxsim.checker.diagnostics import Severity
from ptxsim.checker.model.declarations import LANES, Declaration, declared, integer
from ptxsim.checker.model.kinds import BROKEN, OPAQUE_TYPES
from ptxsim.checker.rule import Complaints, Repair, Review, Rule, shorten, write
from ptxsim.checker.rules.gates import needs
from ptxsim.isa.directives import gate_of
from ptxsim.isa.foreign_words import SYNONYMS
from ptxsim.suggest import is_typo
from ptxsim.syntax.tree import Node

rule = Rule("bad-declaration", "error", __doc__, example=".shared .align 3 .b8 tile[64];")

_TYPES = isa.REGISTER_TYPES | OPAQUE_TYPES
_TYPE_GATES = {"b128": "8.3/sm_70", "f16x2": "4.2/sm_53"} | {name: gate_of(name) for name in OPAQUE_TYPES}
_POINTEES = {"const", "global", "local", "shared"} | OPAQUE_TYPES
_HEADERS = ("definition", "prototype", "callprototype")


@rule.on("variables", *_HEADERS)
def check(review: Review) -> Complaints:
    seen = None
    for variable in review.variables:
        assert variable.storage
        if variable.storage is not seen:
            seen = variable.storage
            findings = list(_check_type(review, seen)) or list(_check_storage(review, variable, seen))
            if findings:
                yield findings[0]
                return
        if variable.kind is not BROKEN:
            yield from _check_extent(review, variable)


@rule.on("variables", "definition", "prototype")
def check_linkage(review: Review) -> Complaints:
    if review.tree.children and review.tree.children[0].rule == "linkage":
        linkage, kind = review.tokens[0], declared(review.statement).outer[0].kind
        yield from needs(review, 0, gate_of(linkage))
        remove = Repair(f"Remove `{linkage}`", review.span(0), "")
        if linkage == ".common" and kind.space != "global":
            yield rule.at(review.span(0), "only a `.global` variable can be `.common`", remove)
        elif review.context == "body" and review.shape.kind == "variables" and review.header.has_abi:
            yield rule.at(review.span(0), f"a variable inside a function cannot be `{linkage}`", remove)
        elif linkage == ".extern" and review.shape.kind == "definition":
            yield rule.at(review.span(0), "an `.extern` function has its body in another file", remove)


@rule.on(*_HEADERS)
def check_signature(review: Review) -> Complaints:
    (function,), results, parameters = declared(review.statement)
    if function.kind.category == "kernel":
        if node := review.tree.find("results"):
            yield node, "a kernel returns nothing"
        if parameters:
            yield from needs(review, parameters[0].token, "1.4", "a kernel's parameter list")
    elif len(results) > 1 and any(result.kind.space == "param" for result in results):
        yield results[1].token, "a function has only one `.param` result"
    for parameter in parameters:
        if parameter.kind.dimensions[:1] == (0,):
            if function.kind.category == "kernel" or parameter is not parameters[-1]:
                yield parameter.token, "only a `.func`'s last parameter may have no size"
            else:
                yield from needs(review, parameter.token, "6.0/sm_30", "a parameter with no size")


def _check_type(review: Review, storage: Node) -> Complaints:
    qualifiers = [node.first for node in storage.children if node.rule == "qualifier"]
    last = qualifiers[-1]
    for token in qualifiers:
        word, where = review.tokens[token], review.span(token)
        if word not in LANES and word[1:] not in _TYPES:
            severity: Severity | None = "warning" if review.header.is_newer_than_table else None
            message, guess = _explain_type(word)
            yield rule.at(where, message, *([write(where, guess)] if guess else []), severity=severity)
            return
    if [review.tokens[token] in LANES for token in qualifiers] not in ([False], [True, False]):
        where = review.span(qualifiers[0], last + 1)
        yield rule.at(where, "expected one type, with any `.v2` or `.v4` before it")
    elif gate := _TYPE_GATES.get(review.tokens[last][1:]):
        yield from needs(review, last, gate)


def _explain_type(word: str) -> tuple[str, str | None]:
    if (holder := f"b{isa.TYPE_BITS.get(word[1:])}") in _TYPES:
        return f"`{word}` is a format for instructions; its storage is `.{holder}`", f".{holder}"
    meant = SYNONYMS.get(word[1:], word[1:])
    guess = next((f".{name}" for name in ("v2", "v4", *sorted(_TYPES)) if is_typo(meant, name)), None)
    return f"`{word}` is not a type" + (f"; did you mean `{guess}`?" if guess else ""), guess


def _check_storage(review: Review, variable: Declaration, storage: Node) -> Complaints:
    kind, tokens = variable.kind, review.tokens
    space, pointer = storage.find("space"), storage.find("pointer")
    assert space
    yield from _misfits(review, variable, space)
    for node in storage.find_all("alignment") + (pointer.find_all("alignment") if pointer else []):
        if integer(tokens, node.first + 1).bit_count() != 1:
            yield node.first + 1, "an alignment is a power of two"
    if pointer:
        if kind.role != "kernel parameter":
            yield pointer, "only a kernel's parameter takes `.ptr`"
        elif len(pointer.leaves) > 1 and tokens[pointer.first + 1][1:] not in _POINTEES:
            yield pointer.first + 1, "expected `.global`, `.shared`, `.const` or `.local`"
        yield from needs(review, pointer.first, gate_of(".ptr"))
    if kind.space == "tex":
        yield from needs(review, space.first, "<1.5")
    elif kind.space == "param" and kind.role in ("parameter", "result"):
        yield from needs(review, space.first, "2.0/sm_20", "a `.param` parameter of a `.func`")


def _misfits(review: Review, variable: Declaration, space: Node) -> Complaints:
    kind, name = variable.kind, variable.token
    is_in_module = review.context == "module" and not kind.role
    if kind.role == "kernel parameter" and kind.space != "param":
        yield space, "a kernel's parameter is in `.param` space"
    if kind.role and kind.space not in ("param", "reg"):
        yield space, "a parameter is in `.param` or `.reg` space"
    only_inside = ("param", "reg", "local") if review.header.has_abi else ("param",)
    if is_in_module and kind.space in only_inside:
        yield space, f"`.{kind.space}` can be declared only inside a function"
    if kind.type == "pred" and (kind.space != "reg" or kind.lanes > 1):
        yield name, "a predicate can only be a scalar register"
    if kind.type in OPAQUE_TYPES:
        if kind.role != "kernel parameter" and not (is_in_module and kind.space == "global"):
            yield name, f"a `.{kind.type}` is a `.global` outside any function, or a kernel's parameter"
        if kind.type == "samplerref" and "texmode_independent" not in review.header.options:
            yield name, "a `.samplerref` needs `texmode_independent` in `.target`"
    if kind.lanes > 1 and kind.element_size > 16:
        yield name, f"a vector holds at most 128 bits, and this has {kind.element_size * 8}"
    if kind.space == "param" and not kind.dimensions and (kind.lanes > 1 or kind.type == "f16x2"):
        yield name, "a vector cannot be in `.param` space; use an array of `.b8`"


def _check_extent(review: Review, variable: Declaration) -> Complaints:
    kind, name = variable.kind, shorten(variable.name)
    if kind.space == "reg" and kind.dimensions:
        several = f"{name}<{kind.dimensions[0]}>"
        yield variable.token, f"a register cannot be an array; `{several}` declares several"
    elif 0 in kind.dimensions[1:]:
        yield variable.token, "only the first dimension may be left out"
    elif 0 in kind.dimensions and variable.linkage != "extern" and not kind.role and review.header.has_abi:
        yield variable.token, f"`{name}` needs a size, an initialiser or `.extern`"
