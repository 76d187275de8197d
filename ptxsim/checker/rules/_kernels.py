"""What the rules share that hold for a kernel together with all the functions that it reaches.

The figures are those that ptxas reports.
"""

from collections.abc import Iterator
from math import ceil, prod
from typing import NamedTuple

from ptxsim.checker.model.declarations import tuning
from ptxsim.checker.model.forms import Form
from ptxsim.checker.model.module import Module, Span, Symbol, Unit, per_unit
from ptxsim.checker.rule import Review

_FEWEST, _MOST = 24, 255  # registers of a thread
_PARTITIONS, _LANE_REGISTERS = 4, 512  # a multiprocessor deals its warps out among its partitions
_MOST_BLOCKS = 32
_OVERHEAD = {"wgmma.mma_async": 26, "tcgen05.ld": 18, "tcgen05.st": 18}  # registers beside the operands


class Use(NamedTuple):
    """An instruction that bears on its whole kernel."""

    opcode: Span
    form: Form
    needs: int  # registers at once
    sets: int  # the count of a `setmaxnreg`


def kernels_with_uses(module: Module) -> Iterator[tuple[Symbol, list[Use]]]:
    target = module.header.target
    if target and target.suffix and any(map(_uses, module.units)):
        for kernel in module.kernels:
            yield kernel, [use for unit in module.reached([kernel])[0] for use in _uses(unit)]


@per_unit
def _uses(unit: Unit) -> list[Use]:
    names = ("wgmma.mma_async", "tcgen05.", "setmaxnreg")
    wanted = {form for form in set(unit.forms) if form.is_understood and form.name.startswith(names)}
    return [_use(Review(unit, index), form) for index, form in enumerate(unit.forms) if form in wanted]


def _use(review: Review, form: Form) -> Use:
    terms = review.operands.terms
    held = sum(len(term.items) for term in terms if term.node.rule == "vector")
    held += "sp" in form.modifiers or "red" in form.modifiers  # the metadata, or the reduced value
    count = terms[0].constant if form.name == "setmaxnreg" else None
    needs = held + _OVERHEAD[form.name] if form.name in _OVERHEAD else 0
    return Use(review.span(review.operands.opcode), form, needs, int(count.value) if count else 0)


def register_budget(kernel: Symbol) -> tuple[int, bool]:
    """The most registers that its directives leave a thread, and whether ptxas takes that as the count."""
    given, target = tuning(kernel.unit.statements[0]), kernel.unit.module.header.target
    most_warps = 64 if target and target.number <= 103 else 48
    warps = (prod(given.get("maxntid") or given.get("reqntid") or [0]) + 31) // 32
    blocks, maxnreg = prod(given.get("minnctapersm", [0])), prod(given.get("maxnreg", [0]))
    has_blocks = blocks <= _MOST_BLOCKS and 0 < warps * blocks <= most_warps
    if has_blocks:
        warps *= blocks
    elif maxnreg or not 0 < warps <= most_warps:
        warps = 1
    room = _LANE_REGISTERS // ceil(warps / _PARTITIONS) // 8 * 8
    return max(min(room, maxnreg or _MOST, _MOST), _FEWEST), has_blocks or maxnreg > 0
