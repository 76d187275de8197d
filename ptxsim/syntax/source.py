"""Text as lines, and the statements that an edit changes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, count, filterfalse, repeat
from operator import is_, ne
from typing import NamedTuple, cast

from ptxsim.syntax.layout import Cutter, Row
from ptxsim.syntax.reader import Reader, has_code, starts_with_comma
from ptxsim.syntax.statement import Statement
from ptxsim.syntax.tokens import UNCLOSED_STRING, columns

OPENINGS = ("", "/*", ".source_begin ")
_NOT_CODE = re.compile(
    rf"""(?P<kept> {UNCLOSED_STRING} "? | //.* )
    | /\* .*? (?: \*/ | (?P<in_comment>$) )
    | \.source_begin\b .*? (?: \.source_end\b | (?P<in_source>$) )
    | @@(?:DWARF|dwarf) .*""",
    re.VERBOSE,
)
_INVISIBLE = re.compile("[\x1a\ufeff\u00a0\u2000-\u200d\u202f\u2060\u3000]")
_recent_columns = lru_cache(maxsize=16)(columns)  # a line may hold thousands of statements
_PIECE = 32_000  # characters split at a time
_BATCH = 20_000  # lines cut at a time


def decode(content: bytes) -> str:
    """A byte-order mark is kept, since ptxas refuses it. Raises ValueError for what cannot be PTX."""
    if content[:64].rstrip(b"\0").count(0) > 2:
        raise ValueError("this is UTF-16 or binary data, and ptxas reads only ASCII text")
    return content.decode(errors="replace")


def split_lines(text: str) -> list[str]:
    """At the three line ends that editors know, and at no other."""
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    # Equal lines share one string, as three in four do in a debug build. Small pieces keep the peak low.
    lines: list[str] = []
    distinct: dict[str, str] = {}
    start = 0
    while start <= len(text):
        stop = text.find("\n", start + _PIECE)
        stop = len(text) if stop < 0 else stop
        piece, start = text[start:stop].split("\n"), stop + 1
        lines += map(distinct.setdefault, piece, piece)
    return lines


def shared_ends(old: Sequence[object], new: Sequence[object]) -> tuple[int, int]:
    """How many items two sequences share at the start, and how many more at the end."""
    limit = min(len(old), len(new))
    before = next(compress(count(), map(ne, old, new)), limit)
    after = next(compress(count(), map(ne, reversed(old), reversed(new))), limit)
    return before, min(after, limit - before)


def flagged(flags: bytearray) -> Iterator[int]:
    """The lines that have one of `Source`'s flags."""
    line = -1
    while (line := flags.find(1, line + 1)) >= 0:
        yield line


class Change(NamedTuple):
    """The statements that began on lines `first` to `old_stop` have given way to these."""

    first: int
    old_stop: int
    new_stop: int
    statements: list[Statement]
    lines: list[int]  # on which each begins


class Source:
    """Lines and columns count from 0 here."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.code: list[str] = []  # the same, with block comments and invisible characters blanked
        # One flag a line.
        self.ends_in_comment = bytearray()  # 1 for a block comment, 2 for embedded source
        self.is_foreign = bytearray()  # holds a character that ptxas refuses
        self.has_marker = bytearray()  # may hold a comment addressed to warplens
        self._is_continuation = bytearray()  # begins inside a statement
        self.cutter = Cutter()
        self._last_places: tuple[Statement, int, list[tuple[int, int, int]]] | None = None
        self._rows: dict[str, Row] = {}  # of recent lines

    def replace(self, first: int, stop: int, lines: Sequence[str]) -> Change:
        self._last_places = None
        was_in_comment = self._starts_in_comment(stop)
        self.lines[first:stop] = self.code[first:stop] = lines
        self.ends_in_comment[first:stop] = self._is_continuation[first:stop] = bytes(len(lines))
        whole = "\n".join(lines)
        self.is_foreign[first:stop] = _flags(lines, whole, lambda text: not text.isascii() or "\0" in text)
        self.has_marker[first:stop] = _flags(lines, whole, lambda text: "warplens:" in text)
        growth = len(lines) - (stop - first)
        stop = self._blank_comments(first, first + len(lines), was_in_comment, whole)
        first = self._statement_before(first)
        statements, starts, stop = self._read(first, stop)
        return Change(first, stop - growth, stop, statements, starts)

    def move_down(self, count: int) -> None:
        """Puts blank lines at the top, with no need to read them."""
        self._last_places = None
        self.lines[:0] = self.code[:0] = [""] * count
        for flags in (self.ends_in_comment, self.is_foreign, self.has_marker, self._is_continuation):
            flags[:0] = bytes(count)

    def places(self, statement: Statement, line: int) -> list[tuple[int, int, int]]:
        """The line, first column and stop column of each token of the statement that begins on `line`."""
        if self._last_places and self._last_places[0] is statement and self._last_places[1] == line:
            return self._last_places[2]
        places: list[tuple[int, int, int]] = []
        self._last_places = (statement, line, places)
        skip, template = statement.skip, statement.shape.template
        equals = template.index("=") if "=" in template else len(template)
        while (wanted := len(template) - len(places)) > 0:
            spans = _recent_columns(self.code[line], len(places) > equals)[skip : skip + wanted]
            places += [(line, first, stop) for first, stop in spans]
            line, skip = line + 1, 0
        return places

    def extent(self, statement: Statement, line: int) -> tuple[int, int]:
        """Its first column and last line, most often without cutting the line into tokens."""
        if statement.skip or any(self._is_continuation[line + 1 : line + 2]):
            places = self.places(statement, line)
            return places[0][1], places[-1][0]
        return len(self.code[line]) - len(self.code[line].lstrip()), line

    def _starts_in_comment(self, line: int) -> int:
        return self.ends_in_comment[line - 1] if line else 0

    def _blank_comments(self, first: int, stop: int, was_in_comment: int, whole: str) -> int:
        """Returns the line at which the code is as it was before."""
        in_comment = self._starts_in_comment(first)
        is_plain = not in_comment and not _may_need_blanking(whole)
        for number in range(stop if is_plain else first, len(self.lines)):
            if number >= stop:
                if in_comment == was_in_comment:
                    return number
                was_in_comment = self.ends_in_comment[number]
            line = self.lines[number]
            if in_comment or number >= stop or _may_need_blanking(line):
                self.code[number], in_comment = _blanked(line, in_comment)
                self.ends_in_comment[number] = in_comment
        return len(self.lines)

    def _statement_before(self, line: int) -> int:
        """Where the last statement before `line` begins: its end may depend on what follows it."""
        line = max(line - 1, 0)
        while line > 0 and (self._is_continuation[line] or not has_code(self.code[line])):
            line -= 1
        return line

    def _read(self, line: int, stop: int) -> tuple[list[Statement], list[int], int]:
        """Reads up to `stop`, and then on to a line that begins inside no statement, old or new."""
        statements: list[Statement] = []
        starts: list[int] = []
        reader = Reader(self.code)
        seen = self._rows
        while line < len(self.code) and (line < stop or self._is_continuation[line]):
            first, batch = line, self.code[line : max(min(stop, line + _BATCH), line + 1)]
            self._is_continuation[first : first + len(batch)] = bytes(len(batch))
            if len(seen) > _BATCH:
                seen.clear()
            fresh = list(filterfalse(seen.__contains__, dict.fromkeys(batch)))
            seen.update(zip(fresh, self.cutter.rows(fresh), strict=True))
            rows = list(map(seen.__getitem__, batch))
            if all(rows):  # as in a debug section
                statements += cast("list[Statement]", rows)
                starts += range(first, line := first + len(rows))
                continue
            hard = compress(count(first), map(is_, rows, repeat(None)))
            for number in (*hard, first + len(batch)):
                if number < line:
                    continue
                easy = rows[line - first : number - first]
                statements += cast("Iterable[Statement]", filter(bool, easy))
                starts += compress(count(line), easy)
                line = number
                if number < first + len(batch):
                    if starts_with_comma(self.code[number]) and self._ends_open(statements, starts):
                        statements.pop()
                        number = starts.pop()
                    reader.go_to(number)
                    while not reader.at_line_end:
                        starts.append(reader.line)
                        statements.append(reader.read())
                    line = reader.line + 1
                    self._is_continuation[number + 1 : line] = b"\1" * (reader.line - number)
        return statements, starts, line

    def _ends_open(self, statements: list[Statement], starts: list[int]) -> bool:
        """Whether the last statement begins its line, and is one that a comma on the next would extend."""
        if not statements or statements[-1].shape.kind not in ("data", "target", "loc", "file"):
            return False
        return not statements[-1].skip and not self._is_continuation[starts[-1]]


def _flags(lines: Sequence[str], whole: str, test: Callable[[str], bool]) -> bytes:
    return bytes(map(test, lines)) if test(whole) else bytes(len(lines))


def _may_need_blanking(text: str) -> bool:
    # To ptxas, the Ctrl-Z that ends a DOS file is a blank. One character is far quicker to find than two.
    has_comment = "*" in text and "/*" in text
    return has_comment or any(map(text.__contains__, ("@@", ".source_begin", "\x1a"))) or not text.isascii()


def _blanked(line: str, state: int) -> tuple[str, int]:
    """The line without what is not code, and which of `OPENINGS` is still open at its end."""
    opening, state = OPENINGS[state], 0

    def blank(found: re.Match[str]) -> str:
        nonlocal state
        if found["kept"]:
            return found[0]
        state = 1 if found["in_comment"] == "" else 2 if found["in_source"] == "" else 0
        return " " * len(found[0])

    code = _NOT_CODE.sub(blank, opening + line)[len(opening) :]
    return _INVISIBLE.sub(" ", code), state
