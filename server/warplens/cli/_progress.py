"""What a launch shows while it runs, and how a signal ends it."""

import signal
import sys
import time
from contextlib import ExitStack
from math import inf

import click

from ptxsim.engine.machine import Machine

_QUIET_SECONDS = 0.5
_REFRESH_SECONDS = 0.1
_SIGNALS = {signal.SIGINT: "Ctrl-C", signal.SIGTERM: "SIGTERM"}


class Progress(ExitStack):
    """A launch's monitor. A signal, or the end of its processor time, becomes a `limit` fault."""

    def __init__(self, seconds: float = inf) -> None:
        super().__init__()
        self._stopped_by = ""
        self._deadline = time.process_time() + seconds
        self._next_refresh = time.monotonic() + _QUIET_SECONDS if sys.stderr.isatty() else inf
        self._width, self._is_line_free = 0, True
        self.callback(self._show, "")
        for number in _SIGNALS:
            self.callback(signal.signal, number, signal.signal(number, self._interrupt))

    def _interrupt(self, number: int, frame: object) -> None:
        if self._stopped_by:
            raise KeyboardInterrupt
        self._stopped_by = _SIGNALS[signal.Signals(number)]

    def make_way_for(self, output: str) -> None:
        """Progress is not drawn over a line that the kernel has begun."""
        self._show("")
        self._is_line_free = output.endswith("\n") or not sys.stdout.isatty()

    def _show(self, text: str) -> None:
        if text or self._width:
            click.echo(f"{text:{self._width}}\r", nl=False, err=True)
        self._width = len(text)

    def __call__(self, machine: Machine) -> None:
        if self._stopped_by or time.process_time() > self._deadline:
            raise machine.stopped(f"stopped by {self._stopped_by or 'a time limit'}")
        if self._is_line_free and time.monotonic() >= self._next_refresh:
            self._next_refresh = time.monotonic() + _REFRESH_SECONDS
            self._show(f"{machine.progress:4.0%} of the grid, {machine.core.executed:,} instructions")
