"""An open document. Columns count code points everywhere but in LSP's own types.

pygls's class splits the whole text again at every edit, and also at characters such as a form feed that
end no line in LSP, which puts edits on the wrong line.
"""

import bisect
import io
import itertools
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar, cast
from urllib.parse import urlparse

from lsprotocol import types
from pygls.uris import to_fs_path

T = TypeVar("T")

# The codec and the bytes per unit. UTF-32 counts code points, as Python does.
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_OWN_LANGUAGES = ("ptx", "atp")
_ENDS_ONLY_IN_PYTHON = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"


def path_of(uri: str) -> Path | None:
    path = to_fs_path(uri) if urlparse(uri).scheme == "file" else None
    return Path(path) if path else None


def _split_lines(text: str) -> list[str]:
    """The lines with their endings. As in an editor, an empty one follows a final line ending."""
    is_plain = not any(ending in text for ending in _ENDS_ONLY_IN_PYTHON)
    lines = text.splitlines(keepends=True) if is_plain else list(io.StringIO(text, newline=""))
    # Generated text repeats itself, so equal lines share one string.
    seen: dict[str, str] = {}
    lines = [seen.setdefault(line, line) for line in lines]
    if not lines or lines[-1].endswith(("\n", "\r")):
        lines.append("")
    return lines


def _line_starts(document: "Document") -> list[int]:
    return list(itertools.accumulate(map(len, document.lines), initial=0))


def _joined(document: "Document") -> str:
    return "".join(document.lines)


class Document:
    def __init__(self, uri: str, text: str, language: str, version: int = 0, encoding: str = "utf-16"):
        self.uri = uri
        self.version = version
        self.lines = _split_lines(text)
        suffix = PurePosixPath(urlparse(uri).path).suffix.lower().removeprefix(".")
        by_suffix = language not in _OWN_LANGUAGES and suffix in _OWN_LANGUAGES
        self.language = suffix if by_suffix else language
        # Each is told of an edit: the first line replaced, the line after the last, and the new lines.
        self.observers: list[Callable[[int, int, list[str]], None]] = []
        self._codec, self._unit = _CODECS[encoding]
        self._cached: dict[Callable[[Document], Any], Any] = {}
        self._kept: dict[Callable[[Document], Any], Any] = {}

    @property
    def text(self) -> str:
        return self.cached(_joined)

    @property
    def path(self) -> Path | None:
        """Where the file is, or None for a buffer that has never been saved."""
        return path_of(self.uri)

    def cached(self, compute: Callable[["Document"], T]) -> T:
        """`compute(self)`, remembered until the next edit."""
        if compute not in self._cached:
            self._cached[compute] = compute(self)
        return cast(T, self._cached[compute])

    def kept(self, create: Callable[["Document"], T]) -> T:
        """`create(self)`, remembered until the document closes."""
        if create not in self._kept:
            self._kept[create] = create(self)
        return cast(T, self._kept[create])

    def line(self, number: int) -> str:
        """A line without its ending, or nothing past the last."""
        return self.lines[number].rstrip("\r\n") if number < len(self.lines) else ""

    def apply(self, change: types.TextDocumentContentChangeEvent) -> None:
        if isinstance(change, types.TextDocumentContentChangePartial):
            (first, start), (last, end) = sorted(map(self.locate, (change.range.start, change.range.end)))
            text = self.lines[first][:start] + change.text + self.lines[last][end:]
        else:
            first, last, text = 0, len(self.lines) - 1, change.text
        if first and text.startswith("\n") and self.lines[first - 1].endswith("\r"):
            first -= 1
            text = self.lines[first] + text
        lines = _split_lines(text)
        if last < len(self.lines) - 1:
            lines.pop()
        self.lines[first : last + 1] = lines
        self._cached.clear()
        for observer in self.observers:
            observer(first, last + 1, lines)

    def locate(self, position: types.Position) -> tuple[int, int]:
        """The line and column of a client's position. One past the end of its line or file is that end."""
        if position.line >= len(self.lines):
            return len(self.lines) - 1, len(self.lines[-1])
        line = self.line(position.line)
        column = min(position.character, len(line))
        if not line.isascii():
            while (excess := self.width(line[:column]) - position.character) > 0:
                column -= max(1, excess // 4)
        return position.line, column

    def width(self, text: str) -> int:
        """The length of `text` in the client's units."""
        return len(text) if text.isascii() else len(text.encode(self._codec, "surrogatepass")) // self._unit

    def position(self, line: int, column: int) -> types.Position:
        if line < len(self.lines) and not self.lines[line].isascii():
            column = self.width(self.lines[line][:column])
        return types.Position(line, column)

    def range(self, line: int, column: int, end_line: int, end_column: int) -> types.Range:
        return types.Range(self.position(line, column), self.position(end_line, end_column))

    def line_range(self, line: int) -> types.Range:
        return self.range(line, 0, line, len(self.line(line)))

    def offset_at(self, position: types.Position) -> int:
        line, column = self.locate(position)
        return self.cached(_line_starts)[line] + column

    def position_at(self, offset: int) -> types.Position:
        starts = self.cached(_line_starts)
        line = min(bisect.bisect_right(starts, offset), len(self.lines)) - 1
        return self.position(line, offset - starts[line])

    def offset_range(self, start: int, end: int) -> types.Range:
        return types.Range(self.position_at(start), self.position_at(end))

    def workspace_edit(self, edits: Iterable[types.TextEdit]) -> types.WorkspaceEdit:
        return types.WorkspaceEdit(changes={self.uri: list(edits)})
