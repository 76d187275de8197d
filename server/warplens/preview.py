"""A launch's results as text."""

from collections.abc import Iterator, Mapping

from ptxsim.launch.arguments.arrays import Array
from ptxsim.launch.arguments.elements import is_float
from ptxsim.launch.files.plan import Buffer
from ptxsim.launch.files.reading import UNDER_A_GUESS
from ptxsim.report import Fault, Report

_FIRST, _LAST = 6, 2


def _values(array: Array, type: str) -> str:
    flat = array.reshape(-1)
    parts = [flat] if len(flat) <= _FIRST + _LAST + 2 else [flat[:_FIRST], flat[-_LAST:]]
    show = (lambda value: f"{float(value):.6g}") if is_float(type) else str
    return " ... ".join(" ".join(map(show, part)) for part in parts)


def previews(buffers: Mapping[str, Buffer]) -> Iterator[str]:
    """`y  f32[1000]  0 2.5 5 ... 2497.5`, in columns."""
    types = {name: f"{one.allocation.type}{list(one.array.shape)}" for name, one in buffers.items()}
    name_width, type_width = (max(map(len, column), default=0) for column in (types, types.values()))
    for name, (allocation, array) in buffers.items():
        yield f"{name:{name_width}}  {types[name]:{type_width}}  {_values(array, allocation.type)}".rstrip()


def problems(report: Report, fault: Fault | None, is_guessed: bool) -> list[str]:
    found = [*report.findings, *([fault] if fault else [])]
    return [f"{one}; {UNDER_A_GUESS}" if is_guessed else str(one) for one in found]
