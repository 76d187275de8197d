"""A first launch file that runs. PTX does not say what sizes a kernel expects, so guesses are tried."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ptxsim.engine import checks
from ptxsim.engine.machine import Machine
from ptxsim.engine.observers import Mode
from ptxsim.launch.files.drafting import Drafter, Guess
from ptxsim.launch.files.plan import Plan
from ptxsim.launch.files.reading import from_configuration
from ptxsim.launch.files.rendering import render
from ptxsim.launch.running import execute
from ptxsim.program.invalid import InvalidProgram
from ptxsim.program.model import Function, Program
from ptxsim.report import Fault, Finding, LaunchError

_MOST_TRIALS = 40
_INSTRUCTIONS = 200_000_000  # for all trials together; one may take a quarter
_SECONDS = 30  # of processor time, likewise: a matrix product or a `malloc` counts as one instruction
_INTERVAL = 500_000
_MOST_PRINTS = 5000
_MOST_ELEMENTS = 1 << 24
_SMALLER_SIZES = (16, 4, 1)

Trouble = Fault | Finding


class FirstLaunch(NamedTuple):
    text: str
    notes: list[str]  # of one line each


class _Outcome(NamedTuple):
    trouble: Trouble | None
    share: float  # of the instructions or the time that all trials may take


def _trial(content: dict[str, Any], folder: Path, source: tuple[str, Program]) -> _Outcome:
    observers = checks.observers()
    launch = from_configuration(content | {"cwd": str(folder)})
    plan = Plan(launch, Mode.of(observers), source)
    start = time.thread_time()

    def share(instructions: int) -> float:
        return max(instructions / _INSTRUCTIONS, (time.thread_time() - start) / _SECONDS)

    def monitor(machine: Machine) -> None:
        if len(machine.output) > _MOST_PRINTS:
            raise machine.stopped(f"stopped after {_MOST_PRINTS:,} calls of `printf`")
        if machine.core.executed and share(0) > 1 / 4:
            raise machine.stopped("stopped for taking too long")

    try:
        report = execute(plan.actions, observers, _INSTRUCTIONS // 4, monitor, _INTERVAL)
    except Fault as fault:
        return _Outcome(fault.with_traceback(None), share(fault.report.instructions))
    return _Outcome(next(iter(report.findings), None), share(report.instructions))


def _lengthened(guess: Guess) -> Guess:
    return guess._replace(elements=min(guess.elements * 16, _MOST_ELEMENTS))


def _remedies(guess: Guess, trouble: Trouble, blocks: Sequence[tuple[int, ...]]) -> Iterator[Guess]:
    """A finding is never met with fewer threads or smaller sizes, which could hide a real one."""
    shapes = [guess._replace(block=block) for block in blocks]
    larger = [guess._replace(size=size) for size in (128, 256) if size > guess.size]
    smaller = [guess._replace(size=size) for size in _SMALLER_SIZES if size < guess.size]
    if isinstance(trouble, Finding):
        if "global memory" in trouble.message:
            yield from (guess._replace(has_unit_strides=True), *larger)
        yield from (one for one in shapes if one.threads > guess.threads and trouble.kind != "race")
    elif trouble.kind in ("limit", "stack-overflow"):
        yield from smaller
    elif trouble.kind == "out-of-bounds" and "of global memory" in trouble.message:
        yield _lengthened(guess)
        yield from (*smaller, guess._replace(has_small_values=True), guess._replace(is_one_block=True))
    elif "null pointer" in trouble.message:
        yield guess._replace(has_more_pointers=True)
    elif trouble.kind != "unsupported":
        yield from (*shapes, guess._replace(has_small_values=True), *smaller, *larger)


def first_launch(
    path: Path, source: tuple[str, Program], kernel: Function, folder: Path, nvcc_flags: Sequence[str] = ()
) -> FirstLaunch:
    """For a kernel of the program at `path`, to be saved in `folder`. The fewest changes win."""
    drafter = Drafter(path, source[1], kernel, folder, nvcc_flags)
    first, pending, spent = drafter.content(drafter.guess), deque([drafter.guess]), 0.0
    tried: list[tuple[dict[str, Any], Trouble | None]] = []
    while pending and len(tried) < _MOST_TRIALS and spent < 1:
        content = drafter.content(guess := pending.popleft())
        if any(content == earlier for earlier, _ in tried):
            continue
        try:
            trouble, share = _trial(content, folder, source)
        except (LaunchError, InvalidProgram):
            continue
        spent += share
        had_run = any(isinstance(earlier, Finding) for _, earlier in tried)
        tried.append((content, trouble))
        if trouble is None:
            break
        if isinstance(trouble, Finding) and not had_run:
            pending.clear()
        if isinstance(trouble, Finding) or not had_run:
            pending += _remedies(guess, trouble, drafter.blocks)
        elif "of global memory" in trouble.message:
            pending.append(_lengthened(guess))
    if not tried:
        return FirstLaunch(render(first), [])
    content, trouble = min(tried, key=lambda one: (one[1] is not None, isinstance(one[1], Fault)))
    # What was avoided may be a bug of the kernel's, so the user must hear of it.
    avoided = None if content == tried[0][0] else tried[0][1]
    troubles = {"Sizes were changed to avoid": avoided, "It runs into": trouble}
    notes = [
        f"{words} this, on line {one.line}: {one.kind}: {one.message}"
        for words, one in troubles.items()
        if one
    ]
    return FirstLaunch(render(content), [" ".join(note.split()) for note in notes])
