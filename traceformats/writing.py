"""The one way to write a file: a reader, a crash or a signal finds the old file or the whole new one."""

import contextlib
import errno
import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Gives a file that takes the place of `path` if the block ends well. A failure is an `OSError`.

    An existing file keeps who may use it, a symbolic link stays a link, and a pipe or a device is written to.
    """
    try:
        old = Path(path).stat()
    except FileNotFoundError:
        old = None
    if old and not Path(path).is_file():
        with Path(path).open("wb") as device:
            yield device
        return
    target = Path(os.path.realpath(path))
    if old and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only")
    if not os.access(target.parent, os.W_OK) and target.parent.exists():
        raise PermissionError(errno.EACCES, f"the folder {target.parent} is not writable")
    draft = target.with_name(f".warplens-{os.urandom(6).hex()}")
    with cleaning_up_on_signals():
        try:
            # Nobody else may open the draft of a file that may be private.
            draft.touch(0o600 if old else 0o666, exist_ok=False)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if old:
                _copy_access(target, old, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextlib.contextmanager
def cleaning_up_on_signals() -> Iterator[None]:
    """Lets the block's `finally` clauses run before SIGTERM or SIGHUP ends the process, as Ctrl-C does."""
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # A closing terminal sends two, and the second must not stop the cleaning.
            raise SystemExit(128 + number)

    # Only the main thread may set a handler. A signal that the program ignores or handles is left to it.
    is_main = threading.current_thread() is threading.main_thread()
    fatal = [
        number
        for number in signal.Signals
        if is_main and number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL
    ]
    for number in fatal:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


def _copy_access(path: Path, old: os.stat_result, draft: Path) -> None:
    if sys.platform != "win32":
        # Only root may give a file away, but any member of a group may give it that group.
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(draft, owner, group)
    # The mode alone would open the file to its group where an access list opens it to someone else.
    shutil.copystat(path, draft)
    os.utime(draft)
