"""The statement cannot stand here: say, an instruction outside a function, or `.file` inside one."""

from collections.abc import Iterator

from ptxsim.checker.model.declarations import TARGET_LISTS
from ptxsim.checker.model.module import Span, Unit
from ptxsim.checker.rule import Mistake, Review, Rule

rule = Rule("misplaced-statement", "error", __doc__, example='.file 1 "kernel.cu"')

_IN_MODULE = {"version", "target", "address_size", "alias", "file", "intermediate_source", "metadata"}
_IN_BODY = {"instruction", "label", "loc", "loc_intermediate", "target", *TARGET_LISTS}
_IN_BOTH = {"variables", "prototype", "pragma"}
_ANYWHERE = {"open", "close", "definition", "section", "line_marker"}
_ALLOWED = {"module": _IN_MODULE | _IN_BOTH, "body": _IN_BODY | _IN_BOTH, "section": {"label", "data"}}
_PLACES = {"module": "outside a function", "body": "inside a function", "section": "inside a `.section`"}


def check(review: Review) -> Iterator[Mistake]:
    """The checker calls this first, and no other check on a statement that fails it."""
    kind = review.shape.kind
    if kind not in _ALLOWED[review.context] and kind not in _ANYWHERE:
        what = {"instruction": "an instruction", "label": "a label"}.get(kind, f"`{review.tokens[0]}`")
        place = "outside a `.section`" if kind == "data" else _PLACES[review.context]
        yield rule.at(review.span(review.tree), f"{what} cannot stand {place}", cause=(review.unit, place))


@rule.on_unit
def check_target_lists(unit: Unit) -> Iterator[Mistake]:
    statements = unit.statements
    for rank in unit.outline.target_lists:
        index = unit.marked(rank)
        shape = statements[index].shape
        if index == 0 or statements[index - 1].shape.kind != "label":
            yield rule.at(Span(unit, index, 0, 1), f"`.{shape.kind}` needs a label before it, as its name")
