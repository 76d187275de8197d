"""Runs the demanglers in one long-lived child process, and starts another when a name kills it."""

import atexit
import contextlib
import os
import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from subprocess import Popen

Spelling = Literal["llvm", "gnu"]

# Small enough that a hover gets its turn in the middle of a large file.
_BATCH = 256
# Windows has no timer of CPU time, so there a stalled machine can end the child at a good name.
_ASKS_AGAIN = sys.platform == "win32"


class DemanglerUnavailable(OSError):
    """The child process does not start, so no name can be demangled."""


class _Child:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Popen[bytes] | None = None

    def ask(self, names: Sequence[str], spelling: Spelling) -> list[str | None]:
        """The answers in order. If the child dies they stop short, with None for the name that killed it."""
        with self._lock:
            try:
                return self._exchange(names, spelling)
            except BaseException:
                self.stop()  # Unread answers would be taken for those of the next request.
                raise

    def _exchange(self, names: Sequence[str], spelling: Spelling) -> list[str | None]:
        if self._process is None or self._process.poll() is not None:
            self.stop()
            self._start()
        assert self._process and self._process.stdin and self._process.stdout
        # The child reads a whole request before it answers, so neither pipe can block the other.
        self._process.stdin.write(f"{spelling} {' '.join(names)}\n".encode())
        self._process.stdin.flush()
        answers: list[str | None] = []
        for _ in names:
            line = self._process.stdout.readline()
            if not line.endswith(b"\n"):
                self.stop()
                return [*answers, None]
            answers.append(line[:-1].decode())
        return answers

    def _start(self) -> None:
        import subprocess
        from importlib.util import find_spec
        from pathlib import Path

        # Isolated mode starts faster, and imports nothing from the folder that the user is in.
        libraries = filter(None, map(find_spec, ("pycxxfilt", "cxxfilt")))
        folders = [Path(library.origin).parent.parent for library in libraries if library.origin]
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", Path(__file__).with_name("_child.py"), *folders],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        except OSError as error:
            raise DemanglerUnavailable(f"the demangler did not start: {error}") from None
        assert self._process.stdout
        if self._process.stdout.readline() != b"ready\n":
            raise DemanglerUnavailable("the demangler did not start; check that pycxxfilt is installed")

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            # Leaving the block closes the pipes and waits for the process.
            with contextlib.suppress(OSError), process:
                process.kill()

    def disown(self) -> None:
        """A forked copy of this process must not talk on its parent's pipes."""
        self._lock = threading.Lock()
        self._process = None


_child = _Child()
atexit.register(_child.stop)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_child.disown)


def run_demangler(names: Sequence[str], spelling: Spelling) -> list[str | None]:
    """One answer for each name: its text, "" if it is refused, or None if it broke the child's limits.

    No name may be empty or hold white space.
    """
    answers: list[str | None] = []
    while len(answers) < len(names):
        answers += _child.ask(names[len(answers) : len(answers) + _BATCH], spelling)
        if _ASKS_AGAIN and answers[-1] is None:
            answers[-1:] = _child.ask([names[len(answers) - 1]], spelling)
    return answers
