"""The client's conventions, and the numbers by which it refers to things."""

from collections.abc import Hashable
from pathlib import Path
from typing import Generic, TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname

from ptxsim.debug.errors import DebugError
from ptxsim.debug.listing import Listing
from warplens.dap import messages

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class Handles(Generic[T]):
    """Numbers are never used twice, so a stale one is an error and not something else."""

    def __init__(self, noun: str) -> None:
        self._noun, self._last = noun, 0
        self._items: dict[int, T] = {}

    def add(self, item: T) -> int:
        self._last += 1
        self._items[self._last] = item
        return self._last

    def clear(self) -> None:
        self._items.clear()

    def __getitem__(self, number: int) -> T:
        if number not in self._items:
            raise DebugError(f"there is no {self._noun} {number}")
        return self._items[number]


class LastingHandles(Handles[K]):
    """The same thing always gets the same number."""

    def __init__(self, noun: str) -> None:
        super().__init__(noun)
        self._numbers: dict[K, int] = {}

    def add(self, item: K) -> int:
        if item not in self._numbers:
            self._numbers[item] = super().add(item)
        return self._numbers[item]


def address_of(reference: str, offset: int = 0) -> int:
    try:
        return int(reference, 16 if reference.lower().startswith("0x") else 10) + offset
    except ValueError:
        raise DebugError(f"`{reference}` is not an address") from None


class Client:
    def __init__(self, settings: messages.Initialize) -> None:
        self.settings = settings
        # What to add to one of our lines or columns.
        self.line_shift, self.column_shift = settings.lines_start_at1 - 1, settings.columns_start_at1 - 1

    @staticmethod
    def file_of(source: messages.Source) -> str | int:
        """PTX in no file goes by its module's number. VS Code may send a URI whatever the path format."""
        if source.source_reference:
            return source.source_reference
        file = source.path or source.name
        if not file or "\0" in file:
            raise DebugError("the source has no path")
        return url2pathname(urlsplit(file).path) if "://" in file else file

    def source(self, listing: Listing, file: Path | None) -> messages.Source:
        """With no file, the PTX."""
        if file is None and listing.sources.ptx_file is None:
            return messages.Source(listing.path.name, source_reference=listing.number)
        return self.file(file or listing.path)

    def file(self, file: Path) -> messages.Source:
        path = file.absolute()
        text = path.as_uri() if self.settings.path_format == "uri" else str(path)
        return messages.Source(path.name, text, presentation_hint=None if path.is_file() else "deemphasize")
