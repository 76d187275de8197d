"""Replaces a file so that a reader, or a crash, sees the old one or the whole new one."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path


def replace_file(path: Path, pieces: Iterable[bytes]) -> None:
    """An existing file keeps its mode and owner, and a symbolic link stays a link."""
    path = path.resolve()
    old = path.stat() if path.exists() else None
    draft = path.with_name(f".warplens-{os.urandom(6).hex()}")
    try:
        # Nobody else may open the draft of a file that may be private.
        draft.touch(0o600 if old else 0o666, exist_ok=False)
        with draft.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if old:
            if sys.platform != "win32":
                with contextlib.suppress(PermissionError):  # Only root may give a file away.
                    os.chown(draft, old.st_uid, old.st_gid)
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
