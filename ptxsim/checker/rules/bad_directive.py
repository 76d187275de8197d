"""A directive has the wrong values, is on the wrong sort of function, or contradicts another."""

from collections.abc import Iterator
from typing import NamedTuple

from ptxsim.checker.model.declarations import declared, integer, mentions, tuning_of
from ptxsim.checker.model.kinds import BROKEN, UNKNOWN
from ptxsim.checker.model.module import ParsedModule, Unit, is_definition, span_of
from ptxsim.checker.rule import Complaints, Mistake, Review, Rule, shorten
from ptxsim.checker.rules.gates import needs
from ptxsim.isa.directives import gate_of
from ptxsim.syntax.tokens import INTEGER

rule = Rule("bad-directive", "error", __doc__, example=".entry k() .maxntid 128 .reqntid 128 { ret; }")


class Tuning(NamedTuple):
    is_for_kernel: bool
    most_values: int


TUNINGS = {
    ".maxnreg": Tuning(True, 1),
    ".maxntid": Tuning(True, 3),
    ".reqntid": Tuning(True, 3),
    ".minnctapersm": Tuning(True, 1),
    ".maxnctapersm": Tuning(True, 1),
    ".explicitcluster": Tuning(True, 0),
    ".reqnctapercluster": Tuning(True, 3),
    ".maxclusterrank": Tuning(True, 1),
    ".blocksareclusters": Tuning(True, 0),
    ".minperctamemory": Tuning(True, 1),
    ".noreturn": Tuning(False, 0),
    ".abi_preserve": Tuning(False, 1),
    ".abi_preserve_control": Tuning(False, 1),
}
_MAY_BE_ZERO = (".maxclusterrank", ".minperctamemory")
_LANGUAGES = "unknown|ptx|nvvm|cuda c++|cuda c++ tile|tile ir|python-cutile|fortran|optix"
_LAST_LANGUAGE_CODE = 10
_PER_CTA_REGISTERS = ("%perctamemoryoffset", "%perctamemorysize")
_EXCLUSIVE = ((".maxntid", ".reqntid"), (".reqnctapercluster", ".maxclusterrank"))
_ATTRIBUTES = (".managed", ".unified")
_EARLY_BRANCH_TARGETS = "2.1/<3.0/sm_20"  # for `bra`, long before `brx.idx`


@rule.on("pragma", "section", "loc_intermediate", "intermediate_source")
@rule.on("alias", "branchtargets", "calltargets", "callprototype")
def check_gate(review: Review) -> Iterator[Mistake]:
    early = f";{_EARLY_BRANCH_TARGETS}" * (review.shape.kind == "branchtargets")
    return needs(review, 0, gate_of(review.tokens[0]) + early)


@rule.on("definition", "prototype", "callprototype")
def check_tuning(review: Review) -> Complaints:
    (function,), results, _ = declared(review.statement)
    is_kernel = function.kind.category == "kernel"
    given = {review.tokens[node.first]: node for node in review.tree.find_all("tuning")}
    for node in review.tree.find_all("tuning"):
        name = review.tokens[node.first]
        tuning, numbers = TUNINGS[name], node.leaves[1::2]
        if tuning.is_for_kernel != is_kernel or (is_kernel and review.shape.kind == "prototype"):
            owner = "the definition of a kernel" if tuning.is_for_kernel else "a `.func`"
            yield node, f"`{name}` is for {owner}"
        elif not min(tuning.most_values, 1) <= len(numbers) <= tuning.most_values:
            wanted = {0: "no value", 1: "one value", 3: "one to three values"}[tuning.most_values]
            yield node, f"`{name}` takes {wanted}"
        elif is_kernel and name not in _MAY_BE_ZERO and not all(integer(review.tokens, at) for at in numbers):
            yield node, f"`{name}` cannot be 0"
        elif name == ".noreturn" and results:
            yield node, "a function with a result cannot be `.noreturn`"
        elif name == ".blocksareclusters" and not given.keys() >= {".reqntid", ".reqnctapercluster"}:
            yield node, "`.blocksareclusters` needs `.reqntid` and `.reqnctapercluster`"
        else:
            yield from needs(review, node.first, gate_of(name))
    for first, second in _EXCLUSIVE:
        if first in given and second in given:
            yield given[second], f"a kernel cannot have both `{first}` and `{second}`"
    if review.shape.kind == "definition" and not is_kernel and (pragma := review.tree.find("pragma")):
        yield pragma, "a `.func` takes its `.pragma` inside the body"


@rule.on("definition")
def check_language(review: Review) -> Complaints:
    for node in review.tree.find_all("language"):
        yield from needs(review, node.first, gate_of(".language"))
        for token in node.leaves[1::2] if not review.header.is_newer_than_table else ():
            word = review.tokens[token]
            is_name = word[1:-1].lower() in _LANGUAGES.split("|")
            if not (is_name if word[0] == '"' else integer([word], 0) <= _LAST_LANGUAGE_CODE):
                yield token, f"there is no language {shorten(word)}"


@rule.on_unit
def check_per_cta_memory(unit: Unit) -> Iterator[Mistake]:
    name = next(filter(unit.imports.__contains__, _PER_CTA_REGISTERS), None)
    kernel = unit.function if name else None
    if kernel and kernel.kind.category == "kernel" and "minperctamemory" not in tuning_of(unit.statements[0]):
        yield rule.at(span_of(kernel), f"a kernel that reads `{name}` needs `.minperctamemory`")


@rule.on("variables", "definition", "prototype")
def check_attributes(review: Review) -> Complaints:
    for node in (node for attribute in review.tree.find_all("attribute") for node in attribute.children):
        name, kind = review.tokens[node.first], declared(review.statement).outer[0].kind
        if name not in _ATTRIBUTES:
            yield node.first, "expected `.managed` or `.unified`"
        elif kind.space != "global" and (name, kind.category) != (".unified", "function"):
            yield node.first, f"`{name}` is for a `.global` variable"
        elif len(node.leaves) != (1 if name == ".managed" else 6):
            yield node, "`.managed` takes no value, and `.unified` takes two"
        else:
            yield from needs(review, node.first, gate_of(name))


@rule.on("alias", "calltargets")
def check_functions(review: Review) -> Complaints:
    allowed = ("function",) if review.shape.kind == "alias" else ("function", "kernel")
    tokens = mentions(review.statement)
    names = [review.tokens[token] for token in tokens]
    kinds = [review.kinds[name] for name in names]
    for token, name, kind in zip(tokens, names, kinds, strict=True):
        if kind in (UNKNOWN, BROKEN):
            return
        if kind.category not in allowed:
            yield token, f"`{shorten(name)}` is not a `.func`"
            return
    if review.shape.kind == "alias" and kinds[0].layout != kinds[1].layout:
        yield 1, "an alias has the same parameters and result as its function"


@rule.on_names
def check_aliases(module: ParsedModule) -> Iterator[Mistake]:
    for alias in module.statements_of("alias"):
        own, other = (symbol and module.definition(symbol) for symbol in map(module.names.get, alias.words))
        if own and own is other:
            yield rule.at(alias._replace(first=3, stop=4), "a function cannot be its own alias")
        elif own and own.kind.category == "function" and is_definition(own):
            yield rule.at(alias._replace(first=1, stop=2), "an alias has no body of its own")
        elif other and other.declaration and other.declaration.linkage == "weak":
            yield rule.at(alias._replace(first=3, stop=4), "a `.weak` function cannot have an alias")


@rule.on("file")
def check_file(review: Review) -> Iterator[Mistake]:
    if len(review.tokens) > 3:
        yield from needs(review, 4, "3.2", "a time stamp in `.file`")


@rule.on("metadata")
def check_metadata(review: Review) -> Iterator[Mistake]:
    if domain := review.tree.find("domain"):
        yield from needs(review, domain.first, gate_of(".metadata_domain"))


@rule.on("data")
def check_data(review: Review) -> Complaints:
    for node in review.tree.children:
        if "-" in review.tokens[node.first : node.stop]:
            yield from needs(review, node.first, "7.5", "a minus sign in a `.section`")
        is_address = review.shape.template[node.first] not in (INTEGER, "-")
        if is_address and review.tokens[0] in (".b8", ".b16"):
            yield node, "an address needs `.b32` or `.b64`"
