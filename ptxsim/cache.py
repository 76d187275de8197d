"""Results that are slow to build, kept between runs. A cache that misbehaves only costs time."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

_CHECKSUM_BYTES = 16
_KEEP_SECONDS = 14 * 24 * 3600


def _root() -> Path:
    if folder := os.environ.get("WARPLENS_CACHE_DIR"):
        return Path(folder)
    import platformdirs

    return platformdirs.user_cache_path("warplens", appauthor=False)


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.blake2b(name.encode() + content, digest_size=_CHECKSUM_BYTES).digest()


class Cache:
    """Named entries of one kind, valid for one version of whatever builds them."""

    def __init__(self, kind: str, version: str) -> None:
        self._kind = kind
        self._folder = _root() / f"warplens-{kind}-{version}"

    def read(self, name: str) -> bytes | None:
        with suppress(OSError):
            entry = (self._folder / name).read_bytes()
            content = entry[_CHECKSUM_BYTES:]
            if entry.startswith(_checksum(name, content)):
                return content
        return None

    def write(self, name: str, content: bytes) -> None:
        # A reader that meets a half-written entry sees a wrong checksum, so no lock is needed.
        with suppress(OSError):
            (self.folder() / name).write_bytes(_checksum(name, content) + content)

    def folder(self) -> Path:
        """For files that other programs must open by their paths. Raises `OSError`."""
        if not self._folder.exists():
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._drop_old_versions()
        return self._folder.absolute()

    def _drop_old_versions(self) -> None:
        import shutil

        for folder in self._folder.parent.glob(f"warplens-{self._kind}-*"):
            if folder.stat().st_mtime < time.time() - _KEEP_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)
