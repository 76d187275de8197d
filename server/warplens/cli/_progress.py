"""What a long launch shows on the terminal, and how Ctrl-C ends it."""

import signal
import sys
import time
from typing import Self

import click

from ptxsim.engine.machine import Machine

_QUIET_SECONDS = 0.5
_REFRESH_SECONDS = 0.1


class Watch:
    """A launch's monitor. Ctrl-C becomes a `limit` fault, which says where the launch was."""

    def __init__(self) -> None:
        self._is_interrupted = False
        self._is_shown = sys.stderr.isatty()
        self._next_refresh = time.monotonic() + _QUIET_SECONDS
        self._width = 0

    def __enter__(self) -> Self:
        self._earlier_handler = signal.signal(signal.SIGINT, self._interrupt)
        return self

    def __exit__(self, *exception: object) -> None:
        signal.signal(signal.SIGINT, self._earlier_handler)
        self._show("")

    def _interrupt(self, *_: object) -> None:
        if self._is_interrupted:
            raise KeyboardInterrupt
        self._is_interrupted = True

    def _show(self, text: str) -> None:
        if text or self._width:
            click.echo(f"{text:{self._width}}\r", nl=False, err=True)
        self._width = len(text)

    def __call__(self, machine: Machine) -> None:
        if self._is_interrupted:
            raise machine.stopped("stopped by Ctrl-C")
        if self._is_shown and time.monotonic() >= self._next_refresh:
            self._next_refresh = time.monotonic() + _REFRESH_SECONDS
            self._show(f"{machine.progress:4.0%} of the grid, {machine.core.executed:,} instructions")
