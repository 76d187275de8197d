"""A launch's results as text."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from ptxsim.launch.arguments.arrays import Array
from ptxsim.launch.arguments.elements import is_float
from ptxsim.launch.files.plan import Buffer
from ptxsim.launch.files.reading import UNDER_A_GUESS
from ptxsim.launch.loaded import Loaded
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


def problems(module: Loaded, report: Report, fault: Fault | None, is_guessed: bool) -> list[str]:
    return [problem(module, one, is_guessed=is_guessed) for one in (*report.findings, fault) if one]


def problem(module: Loaded, found: Fault | Finding, *, is_guessed: bool = False) -> str:
    """Begins with a `file:line` that a terminal can link."""
    assert module.path is not None
    # A line of a library says little, so the one call that leads to it comes first.
    calls = module.origins.calls_to(found.line)
    callers = {*map(module.origins.source_of, calls)}
    source = callers.pop() if len(callers) == 1 else module.origins.source_of(found.line)
    origin = source and f"{_short(source[0])}:{source[1]}"
    place = (origin or _short(module.path)) if module.is_compiled else f"{_short(module.path)}:{found.line}"
    notes = [f"block {found.block}, thread {found.thread}"]
    if isinstance(found, Finding) and found.count > 1:
        notes.append(f"{found.count:,} times")
    if module.is_compiled:
        notes.append(f"line {found.line} of the PTX")
    if calls:
        notes.append(module.origins.origin_of(found.line, calls))
    elif origin and not module.is_compiled:
        notes.append(f"from {origin}")
    if is_guessed:
        notes.append(UNDER_A_GUESS)
    return f"{place}: {module.origins.describe(found)}\n  {'; '.join(notes)}"
