"""A launch's results as text."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from ptxsim.launch.arguments.arrays import Array
from ptxsim.launch.arguments.elements import is_float
from ptxsim.launch.files.plan import Buffer
from ptxsim.launch.files.reading import UNDER_A_GUESS
from ptxsim.launch.loaded import LaunchableModule
from ptxsim.report import Fault, Finding, Report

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


def _short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def problems(module: LaunchableModule, report: Report, fault: Fault | None, is_guessed: bool) -> list[str]:
    found = [*report.findings, *([fault.finding] if fault else [])]
    return [_problem(module, one, is_guessed) for one in found]


def _problem(module: LaunchableModule, found: Finding, is_guessed: bool) -> str:
    """Begins with a `file:line` that a terminal can link."""
    assert module.path is not None
    in_ptx = f"line {found.line} of the PTX" if module.is_compiled else f"{_short(module.path)}:{found.line}"
    notes = [f"block {found.block}, thread {found.thread}"]
    if found.count > 1:
        notes.append(f"{found.count:,} times")
    if found.source or module.is_compiled:
        notes.append(in_ptx)
    notes += (f"called from {call}" for call in found.calls)
    if is_guessed:
        notes.append(UNDER_A_GUESS)
    if found.source:
        place = f"{_short(Path(found.source.file))}:{found.source.line}"
    else:
        place = _short(module.path) if module.is_compiled else in_ptx
    return f"{place}: {found.kind}: {found.message}\n  {'; '.join(notes)}"
