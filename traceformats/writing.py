"""Replaces a file so that a reader, or a crash, sees the old one or the whole new one."""

import contextlib
import errno
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path


def replace_file(path: Path, pieces: Iterable[bytes]) -> None:
    """An existing file keeps who may use it, and a symbolic link stays a link."""
    path = Path(os.path.realpath(path))
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    if old and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only")
    draft = path.with_name(f".warplens-{os.urandom(6).hex()}")
    try:
        # Nobody else may open the draft of a file that may be private.
        draft.touch(0o600 if old else 0o666, exist_ok=False)
    except PermissionError:
        raise PermissionError(errno.EACCES, f"the folder {path.parent} is not writable") from None
    try:
        with draft.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if old:
            _copy_access(path, old, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(path: Path, old: os.stat_result, draft: Path) -> None:
    if sys.platform != "win32":
        # Only root may give a file away, but any member of a group may give it that group.
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(draft, owner, group)
    # The mode alone would open the file to its group where an access list opens it to someone else.
    shutil.copystat(path, draft)
    os.utime(draft)
