"""What one statement declares and mentions, whatever is around it."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ptxsim import isa
from ptxsim.checker.model.kinds import BROKEN, OPAQUE_TYPES, Kind, kind
from ptxsim.syntax.constants import BadConstant, literal
from ptxsim.syntax.statement import Statement, is_header
from ptxsim.syntax.tokens import NAME, without_bank
from ptxsim.syntax.tree import Node

LANES = {".v2": 2, ".v4": 4}
MAX_EXPANDED = 10_000  # names in a range of branch targets
TARGET_LISTS = frozenset({"branchtargets", "calltargets", "callprototype"})


class Declaration(NamedTuple):
    name: str  # the stem, for `%r<8>`
    token: int
    kind: Kind
    size: int | None = None  # the 8 of `%r<8>`
    linkage: str = ""
    node: Node | None = None  # its declarator, parameter or header
    storage: Node | None = None  # the node that holds its space, alignment and type

    @property
    def initializer(self) -> Node | None:
        return _initializer(self.node) if self.node else None


class Declared(NamedTuple):
    outer: tuple[Declaration, ...] = ()  # variables, or a function's name
    results: tuple[Declaration, ...] = ()
    parameters: tuple[Declaration, ...] = ()


@lru_cache(maxsize=16_384)
def declared(statement: Statement) -> Declared:
    shape, tokens = statement.shape, statement.tokens
    tree = shape.tree
    if tree is None:
        return _salvaged(statement)
    linkage = next((tokens[node.first][1:] for node in tree.find_all("linkage")), "")
    if shape.kind == "variables":
        return Declared(tuple(_variable(node, tree, tokens, linkage) for node in tree.find_all("declarator")))
    if shape.kind not in ("definition", "prototype", "callprototype"):
        return Declared()
    keyword, name = tree.leaves[:2]
    is_kernel = tokens[keyword] == ".entry"
    results = _parameters(tree.find("results"), tokens, "result")
    role = "kernel parameter" if is_kernel else "parameter"
    parameters = _parameters(tree.find("parameters"), tokens, role)
    category = "targets" if shape.kind == "callprototype" else "kernel" if is_kernel else "function"
    returns, takes = (tuple(one.kind for one in listed) for listed in (results, parameters))
    signature = kind(category, shape.kind if category == "targets" else "", results=returns, parameters=takes)
    return Declared((Declaration(tokens[name], name, signature, None, linkage, tree),), results, parameters)


def mentions(statement: Statement) -> list[int]:
    """The tokens that refer to something declared elsewhere."""
    shape = statement.shape
    names = [slot for slot in shape.slots if shape.template[slot] == NAME]
    if shape.kind == "calltargets":
        # The `f` of `f<2>` is no name itself.
        return [slot for slot in names if shape.template[slot + 1 : slot + 2] != ("<",)]
    if shape.kind in ("instruction", "alias", "branchtargets", "data"):
        return names
    if shape.tree is None or shape.kind not in ("variables", "loc") or len(names) < 2:
        return []
    return list(_references(shape.tree, shape.template))


def listed_names(statement: Statement) -> Iterator[tuple[int, str]]:
    """The token and name of each item of a target list, in which `L<2>` stands for `L0, L1`."""
    tree, tokens = statement.shape.tree, statement.tokens
    for node in tree.find_all("listed") if tree else ():
        name = tokens[node.first]
        if node.children:
            count = min(integer(tokens, node.first + 2), MAX_EXPANDED)
            yield from ((node.first, f"{name}{number}") for number in range(count))
        else:
            yield node.first, name


def integer(tokens: Sequence[str], index: int) -> int:
    """A literal in a declaration. One that is malformed gets its own error, and counts as 1 meanwhile."""
    try:
        return int(literal(tokens[index]).value)
    except BadConstant:
        return 1


def tuning_of(header: Statement) -> dict[str, tuple[int, ...]]:
    """The values of a function's directives, such as `maxntid`."""
    tree, tokens = header.shape.tree, header.tokens
    nodes = tree.find_all("tuning") if tree else []
    return {tokens[node.first][1:]: tuple(integer(tokens, at) for at in node.leaves[1::2]) for node in nodes}


def value_count(item: Node, tokens: Sequence[str]) -> int:
    """How many values one item in an initialiser's braces stands for."""
    run = "".join(tokens[item.first : item.stop]) if item.rule == "numbers" else ""
    return run.count("{") or run.count(",") + 1


def _references(node: Node, template: Sequence[str]) -> Iterator[int]:
    if node.rule == "generic":
        yield node.first + 2
    elif node.rule in ("symbol", "datum"):
        yield from (leaf for leaf in node.leaves if template[leaf] == NAME)
    else:
        for child in node.children:
            if child.rule != "number":
                yield from _references(child, template)


def _initializer(declarator: Node) -> Node | None:
    has_one = declarator.rule == "declarator" and len(declarator.leaves) > 1
    return declarator.children[-1] if has_one else None


def _parameters(node: Node | None, tokens: Sequence[str], role: str) -> tuple[Declaration, ...]:
    nodes = node.find_all("parameter") if node else []
    return tuple(_variable(parameter, parameter, tokens, role=role) for parameter in nodes)


def _variable(
    node: Node, storage: Node, tokens: Sequence[str], linkage: str = "", role: str = ""
) -> Declaration:
    space, type_name, lanes, alignment = "", "", 1, 0
    for child in storage.children:
        word = tokens[child.first]
        if child.rule == "space":
            space = without_bank(word)[1:]
        elif child.rule == "alignment":
            alignment = max(alignment, integer(tokens, child.first + 1))
        elif child.rule == "qualifier" and word in LANES:
            lanes = LANES[word]
        elif child.rule == "qualifier":
            type_name = "?" if type_name else word[1:]  # of two types, neither counts
        elif child.rule == "declarator":
            break
    dimensions = [
        integer(tokens, dimension.first + 1) if len(dimension.leaves) == 3 else 0
        for dimension in node.find_all("dimension")
    ]
    initializer = _initializer(node)
    if dimensions[:1] == [0] and initializer and initializer.rule == "braces":
        dimensions[0] = sum(value_count(child, tokens) for child in initializer.children)
    category = "register" if space == "reg" else "variable"
    is_known = type_name in isa.REGISTER_TYPES or type_name in isa.VARIABLE_TYPES or type_name in OPAQUE_TYPES
    described = kind(category, type_name, space, lanes, tuple(dimensions), alignment, role)
    count = node.find("count")
    name = node.leaves[0]
    size = integer(tokens, count.first + 1) if count else None
    return Declaration(tokens[name], name, described if is_known else BROKEN, size, linkage, node, storage)


def _salvaged(statement: Statement) -> Declared:
    """A declaration that does not parse still declares its names, so that their uses stay quiet."""
    shape, tokens = statement.shape, [*statement.tokens, ""]
    outer: list[Declaration] = []
    inner: list[Declaration] = []
    depth = 0
    for index, symbol in enumerate(shape.template):
        depth += (symbol == "(") - (symbol == ")")
        if symbol == NAME:
            size = 1 << 64 if tokens[index + 1] == "<" else None
            is_inner = shape.kind != "variables" and is_header(shape.template) and depth > 0
            (inner if is_inner else outer).append(Declaration(tokens[index], index, BROKEN, size))
    return Declared(tuple(outer), (), tuple(inner))
