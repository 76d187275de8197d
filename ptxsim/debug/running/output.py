"""Passes on what a program prints, as it prints it."""

import codecs
import os
import select
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

Channel = Literal["stdout", "stderr", "console"]
Say = Callable[[Channel, str], None]

_MOST_READS = 64  # at a time, since a program may print without end


class Output:
    """Standard output is a terminal, or C would keep its lines back until the program ends."""

    def __init__(self, say: Say) -> None:
        import tty  # Windows has none

        (terminal, self.stdout), (pipe, self.stderr) = os.openpty(), os.pipe()
        tty.setraw(self.stdout)
        self._channels: dict[int, Channel] = {terminal: "stdout", pipe: "stderr"}
        decoder = codecs.getincrementaldecoder("utf-8")
        self._decoders = {file: decoder("replace") for file in self._channels}
        self._say, self._lock, self._closing = say, threading.Lock(), os.eventfd(0)
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def _follow(self) -> None:
        with suppress(Exception):  # the listener has gone, as the main thread will see
            while self._closing not in _readable([*self._channels, self._closing], None):
                self.flush()

    def flush(self) -> None:
        """Passes on all that has been printed so far."""
        with self._lock:
            for _ in range(_MOST_READS):
                if not (files := _readable([*self._channels], 0)):
                    break
                for file in files:
                    if text := self._decoders[file].decode(os.read(file, 1 << 16)):
                        self._say(self._channels[file], text)

    def close(self) -> None:
        os.eventfd_write(self._closing, 1)
        self._thread.join()
        for file in (*self._channels, self.stdout, self.stderr, self._closing):
            os.close(file)


def _readable(files: list[int], milliseconds: int | None) -> list[int]:
    waiting = select.poll()
    for file in files:
        waiting.register(file, select.POLLIN)
    return [file for file, _ in waiting.poll(milliseconds)]
