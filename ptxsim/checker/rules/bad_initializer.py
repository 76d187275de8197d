"""The initial value does not fit the variable, or the variable cannot have one."""

from ptxsim.checker.model.declarations import Declaration
from ptxsim.checker.model.initializers import Reference, values
from ptxsim.checker.model.kinds import BROKEN, OPAQUE_TYPES, UNKNOWN
from ptxsim.checker.rewriting import as_float
from ptxsim.checker.rule import Complaints, Review, Rule, shorten
from ptxsim.checker.rules.gates import needs
from ptxsim.syntax.constants import BadConstant
from ptxsim.syntax.tree import Node

rule = Rule("bad-initializer", "error", __doc__, example=".const .f32 weights[2] = {0.5, 1};")

_FIELDS = """
    width height depth channel_data_type channel_order normalized_coords force_unnormalized_coords filter_mode
    addr_mode_0 addr_mode_1 addr_mode_2 array_size num_mipmap_levels num_samples memory_layout
"""


@rule.on("variables")
def check(review: Review) -> Complaints:
    for variable in review.variables:
        if variable.initializer and variable.kind is not BROKEN:
            try:
                yield from _check(review, variable, variable.initializer)
            except BadConstant as error:
                yield rule.at(review.span(error.first, error.stop), str(error))


def _check(review: Review, variable: Declaration, initializer: Node) -> Complaints:
    kind, equals = variable.kind, review.span(initializer.first - 1)
    if kind.space not in ("global", "const") or kind.type.startswith("f16") or variable.linkage == "extern":
        what = kind.type if kind.type.startswith("f16") else kind.space
        what = "extern" if variable.linkage == "extern" else what
        yield rule.at(equals, f"a variable that is `.{what}` takes no initial value")
    elif (initializer.rule == "fields") != (kind.type in OPAQUE_TYPES):
        yield rule.at(
            equals, "named fields are the initial value of a texture, sampler or surface, and its only one"
        )
    elif initializer.rule == "fields":
        for field in initializer.children:
            if (name := review.tokens[field.first]) not in _FIELDS.split():
                yield field.first, f"there is no field `{name}`"
    else:
        cause = (review.unit, review.index, variable.token)
        for node, _, content in values(initializer, kind, review.tokens):
            if isinstance(content, Reference):
                yield from _check_reference(review, kind.type, node, content)
            elif kind.type[0] != "b" and content.is_float != (kind.type[0] == "f"):
                wanted = "an integer" if content.is_float else "a floating-point number"
                message = f"`.{kind.type}` needs {wanted}, not `{review.text(node)}`"
                yield rule.at(review.span(node), message, *as_float(review, node, kind.type), cause=cause)


def _check_reference(review: Review, type_name: str, node: Node, reference: Reference) -> Complaints:
    name, where = review.tokens[reference.token], review.span(reference.token)
    target = review.kinds[name]
    if target in (UNKNOWN, BROKEN):
        return
    is_code = target.category in ("kernel", "function")
    if not is_code and target.space not in ("global", "const"):
        yield rule.at(
            where, f"`{shorten(name)}` has no fixed address: it is no function, `.global` or `.const`"
        )
    elif is_code and reference.is_generic:
        yield rule.at(where, "`generic` takes a variable")
    elif type_name not in ("u32", "u64") and (reference.shift is None or type_name != "u8"):
        yield node, f"an address needs `.u64` or `.u32`, or a mask and `.u8`, not `.{type_name}`"
    elif reference.shift is not None:
        yield from needs(review, node.first, "7.1", "a mask in an initialiser")
    elif reference.is_generic:
        yield from needs(review, node.first, "3.1")
    elif is_code:
        gate = "3.1/sm_35" if target.category == "kernel" else "2.1"
        yield from needs(review, reference.token, gate, f"a {target.category}'s address in an initialiser")
