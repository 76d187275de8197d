"""What a launch shows while it runs, and how a signal ends it."""

import signal
import sys
import time
from collections.abc import Callable, Sequence
from math import inf

import click

from ptxsim.engine.running.machine import Machine
from ptxsim.engine.running.observer import Observer
from ptxsim.launch.running import Action, execute
from ptxsim.report import Fault, Report

_QUIET_SECONDS = 0.5
_REFRESH_SECONDS = 0.1
_SIGNALS: dict[int, str] = {signal.SIGINT: "Ctrl-C", signal.SIGTERM: "SIGTERM"}


def run_with_progress(
    actions: Sequence[Action],
    observers: Sequence[Observer],
    max_instructions: int | None = None,
    on_output: Callable[[str], None] | None = None,
    seconds: float = inf,
) -> tuple[Report, Fault | None]:
    """A signal, or the end of `seconds` of processor time, becomes a `limit` fault."""
    stopped_by, width, deadline = "", 0, time.process_time() + seconds
    next_refresh = time.monotonic() + _QUIET_SECONDS

    def interrupt(number: int, frame: object) -> None:
        nonlocal stopped_by
        if stopped_by:
            raise KeyboardInterrupt
        stopped_by = _SIGNALS[number]

    def show_progress(text: str) -> None:
        nonlocal width
        if (text or width) and sys.stderr.isatty():
            click.echo(f"{text:{width}}\r", nl=False, err=True)
        width = len(text)

    def show_output(text: str) -> None:
        nonlocal next_refresh
        if on_output:
            show_progress("")
            on_output(text)
            # Progress would be drawn over a line that the kernel has only begun.
            next_refresh = time.monotonic() + _QUIET_SECONDS if text.endswith("\n") else inf

    def monitor(machine: Machine) -> None:
        nonlocal next_refresh
        if stopped_by or time.process_time() > deadline:
            raise machine.stopped(f"stopped by {stopped_by or 'a time limit'}")
        if time.monotonic() >= next_refresh:
            next_refresh = time.monotonic() + _REFRESH_SECONDS
            show_progress(f"{machine.progress:4.0%} of the grid, {machine.executed:,} instructions")

    earlier_handlers = {number: signal.signal(number, interrupt) for number in _SIGNALS}
    try:
        return execute(actions, observers, max_instructions, monitor, show_output), None
    except Fault as fault:
        return fault.report, fault
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)
        show_progress("")
