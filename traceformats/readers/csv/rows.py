"""Turns the rows of a CSV trace into typed columns.

Polars parses each block of lines. A block in which anything looks amiss is parsed again a line at a time,
which repairs what profilers and spreadsheets are known to do, and reports the rest.
"""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from decimal import Decimal
from functools import partial

import polars as pl

from traceformats.model.columns import distinct
from traceformats.model.problems import Code
from traceformats.readers.collector import Collector
from traceformats.readers.containers.source import Source, decode
from traceformats.readers.csv.added_rows import LABEL, note_added_row
from traceformats.readers.csv.layout import TIME_ROLES, Layout

_TEXT_ROLES = {"name", "operation", "device", "source", "domain", "counter"}
_NULLS = ("", "None", "N/A", "NA", "null", "NULL", "-", "nan", "NaN")
_MAX_LINES_IN_NAME = 50
_MAX_NAMES_LOOKED_UP = 300
_MAX_NESTING = 200
_MAX_WORKERS = 4

_GROUPED = re.compile(r"-?[1-9]\d{0,2}([,.'\u2019 \u00a0\u202f])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_DECIMAL = re.compile(r"[-+]?(?:\d{1,30}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?")
_BRACKETED = re.compile(r"\([^()]*\)|<[^<>]*>|\{[^{}]*\}|\[[^\[\]]*\]")


class _BadRow(Exception):
    def __init__(self, message: str, code: Code = "broken-record") -> None:
        super().__init__(message)
        self.code = code


def read_rows(source: Source, layout: Layout, out: Collector) -> Iterator[pl.DataFrame]:
    """Frames with `line`, a column for each role, and `counter N` for the counter in column N."""
    parser = _Parser(layout, out)
    line = layout.header_line + 1
    for block, parsed in _parsed_ahead(_body(source, layout), parser.parse_block):
        if parsed is None:
            lines = decode(block).removesuffix("\n").split("\n")
            rows = parser.parse_lines(lines, line)
            line += len(lines)
        else:
            rows = parsed.with_row_index("line", line)
            line += rows.height
        if rows.height and rows["line"][-1] == line - 1 and _ends_inside(block, rows["name"][-1]):
            out.skip(line - 1, "cut-short", "the file ends inside a name")
            rows = rows.head(-1)
        yield rows


def _ends_inside(block: bytes, name: str | None) -> bool:
    """Where the name is the last column, a row that was cut in it still has all its fields."""
    if not name or not block.endswith(name.encode()):
        return False
    return any(name.count(opening) > name.count(closing) for opening, closing in ("()", "<>", "[]"))


def _body(source: Source, layout: Layout) -> Iterator[bytes]:
    blocks = source.line_blocks()
    yield b"".join(next(blocks, b"").split(b"\n", layout.header_line)[layout.header_line :])
    yield from blocks


def _parsed_ahead(
    blocks: Iterator[bytes], parse: Callable[[bytes], pl.DataFrame | None]
) -> Iterator[tuple[bytes, pl.DataFrame | None]]:
    """Parses a few blocks at once, since Polars cannot keep every core busy with one."""
    workers = min(pl.thread_pool_size(), _MAX_WORKERS)
    pending: deque[tuple[bytes, Future[pl.DataFrame | None]]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for block in blocks:
            pending.append((block, pool.submit(parse, block)))
            if len(pending) > workers:
                oldest, rows = pending.popleft()
                yield oldest, rows.result()
        yield from ((block, rows.result()) for block, rows in pending)


class _Parser:
    def __init__(self, layout: Layout, out: Collector) -> None:
        self.layout, self.out = layout, out
        self.width = len(layout.titles)
        self.columns = layout.columns | {f"counter {position}": position for position in layout.counters}
        if layout.content == "kernels" and not layout.counters:
            self.columns.pop("dispatch", None)
        self.types = {role: self._type(role) for role in self.columns}
        self.checked_names: set[str] = set()

    def _type(self, role: str) -> pl.DataType:
        if role in _TEXT_ROLES:
            return pl.Categorical()
        return pl.Float64() if role in ("value", "bytes") or role.startswith("counter ") else pl.Int64()

    def parse_block(self, block: bytes) -> pl.DataFrame | None:
        """None unless every line is one well-formed row."""
        if any(self.layout.scale(role) != 1 for role in TIME_ROLES & self.columns.keys()):
            return None
        if block.count(b'"', block.rfind(b"\n") + 1) % 2:
            return None  # Polars panics if the file ends just after an opening quote.
        # One column more than the file has, which only a row that is too long can fill.
        schema: dict[str, pl.DataType] = {str(position): pl.String() for position in range(self.width + 1)}
        schema |= {str(position): self.types[role] for role, position in self.columns.items()}
        ragged = pl.col(str(self.width - 1)).is_null() | pl.col(str(self.width)).is_not_null()
        try:
            scan = pl.scan_csv(
                block,
                has_header=False,
                separator=self.layout.delimiter,
                schema=schema,
                missing_columns="insert",
                null_values="None" if self.layout.profiler == "nsys" else None,
            )
            roles = {role: str(position) for role, position in self.columns.items()}
            rows = scan.select(**roles, ragged=ragged).collect()
        except (pl.exceptions.PolarsError, OSError):
            return None
        names = rows["name"]
        if rows["ragged"].any() or names.has_nulls() or not self._names_are_intact(names, block):
            return None
        if self.layout.delimiter != "," and re.search(rb"\.(?<=\d\.)\d{3}\b", block):
            return None  # The dot may be grouping thousands.
        return rows.drop("ragged").rechunk()

    def _names_are_intact(self, names: pl.Series, block: bytes) -> bool:
        """Polars keeps padding, and drops the quotes that rocprofv3 leaves undoubled inside a name."""
        new = set(distinct(names).to_list()) - self.checked_names
        if any(name != name.strip() or "\n" in name for name in new):
            return False
        # A few names are quickest to look for one by one. With many, any stray quote counts.
        if len(new) <= _MAX_NAMES_LOOKED_UP:
            intact = all(name.replace('"', '""').encode() in block for name in new)
            if intact:
                self.checked_names |= new
            return intact
        edge = f'[^{self.layout.delimiter}"\r\n]'
        return not pl.Series([decode(block)]).str.contains(f'{edge}"{edge}').item()

    def parse_lines(self, lines: list[str], first_line: int) -> pl.DataFrame:
        converters = [(position, self._converter(role)) for role, position in self.columns.items()]
        rows = []
        index = 0
        while index < len(lines):
            number = first_line + index
            if label := self._label_in_margin(lines[index]):
                note_added_row(label, number, self.out)
                index += 1
                continue
            try:
                fields, used = self._next_record(lines, index)
                index += used - 1
                if fields:
                    rows.append((number, *[convert(fields[at].strip()) for at, convert in converters]))
            except _BadRow as error:
                self.out.skip(number, error.code, str(error))
            index += 1
        return pl.DataFrame(rows, {"line": pl.UInt32(), **self.types}, orient="row")

    def _label_in_margin(self, line: str) -> str | None:
        """The `Total` that opens a row with no name."""
        delimiter, position = self.layout.delimiter, self.columns["name"]
        label = line.lstrip(f' "{delimiter}').partition(delimiter)[0].strip(' "\r')
        if not LABEL.fullmatch(label):
            return None
        fields = self._split(line.rstrip("\r")) or []
        return None if "".join(fields[position : position + 1]).strip() else label

    def _next_record(self, lines: list[str], index: int) -> tuple[list[str], int]:
        """The record's fields, none for a line that holds no record, and how many lines it takes."""
        line = lines[index].rstrip("\r")
        if not line.strip(f' \t"\x1a{self.layout.delimiter}'):
            return [], 1
        fields = self._split(line)
        if fields is None and line.count('"') % 2:
            following = lines[index + 1 : index + _MAX_LINES_IN_NAME]
            used = next((count for count, part in enumerate(following, 2) if part.count('"') % 2), 1)
            joined = self._split("\n".join(part.rstrip("\r") for part in lines[index : index + used]))
            if joined and len(joined) == self.width:
                return joined, used
        if fields and len(fields) > self.width and not "".join(fields[self.width :]).strip():
            del fields[self.width :]
        if fields is None or len(fields) != self.width:
            fields = self._repair(line, fields)
        is_header = [field.strip() for field in fields] == self.layout.titles
        return [] if is_header else fields, 1

    def _split(self, line: str) -> list[str] | None:
        delimiter = self.layout.delimiter
        for text in (line, re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', line) if '" ' in line else line):
            try:
                return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True, strict=True))
            except csv.Error:
                continue
        return None

    def _repair(self, line: str, fields: list[str] | None) -> list[str]:
        """Mends a row whose only fault is in its name."""
        layout, position = self.layout, self.columns["name"]
        if fields and (layout.profiler, layout.content) == ("rocprofv2", "api"):
            # A launch adds its kernel's name.
            added = fields[position + 1 : position + 1 + max(len(fields) - self.width, 0)]
            if len(added) == 1 or (added and _is_one_signature(",".join(added), ",")):
                return fields[: position + 1] + fields[position + 1 + len(added) :]
        if fields and 0 < len(fields) < self.width and not "".join(layout.titles[len(fields) :]):
            return fields + [""] * (self.width - len(fields))
        pieces = line.split(layout.delimiter)
        after = len(pieces) - (self.width - position - 1)
        name = layout.delimiter.join(pieces[position:after]).strip()
        if fields is None:
            intact = len(name) > 1 and name[0] == name[-1] == '"' and after > position
            name = name[1:-1]
        else:
            intact = len(fields) > self.width and _is_one_signature(name, layout.delimiter)
        if intact:
            others = [piece.strip('" ') for piece in pieces]
            return [*others[:position], name, *others[after:]]
        if fields is None:
            raise _BadRow("a quoted field is never closed")
        raise _BadRow(f"the row has {len(fields)} fields, but the header has {self.width} columns")

    def _converter(self, role: str) -> Callable[[str], str | float | None]:
        if role in _TEXT_ROLES:
            return lambda text: text or None
        title = self.layout.titles[self.columns[role]]
        if role in TIME_ROLES:
            return partial(self._time, title, self.layout.scale(role))
        return partial(self._integer if self.types[role] == pl.Int64 else self._real, title)

    def _time(self, title: str, scale: int, text: str) -> int | None:
        if text.isascii() and text.isdigit() and len(text) < 19 and scale == 1:
            return int(text)
        value = self._number(title, text, whole=scale == 1)
        if value is None:
            return None
        if int(value.as_tuple().exponent) > 0:
            message = f"{title} is {text}: a spreadsheet has rounded it; use the file that the profiler wrote"
            raise _BadRow(message, "rounded-time")
        if abs(value * scale) >= 2**63:
            raise _BadRow(f"{title} is out of range: {text}")
        return round(value * scale)

    def _integer(self, title: str, text: str) -> int | None:
        if text.isascii() and text.isdigit() and len(text) < 19:
            return int(text)
        value = self._number(title, text, whole=True)
        return None if value is None or abs(value) >= 2**63 else int(value)

    def _real(self, title: str, text: str) -> float | None:
        if self.layout.delimiter == "," and _DECIMAL.fullmatch(text):
            return float(text)
        # Any unknown column is taken for a counter, so one that holds words is no fault.
        value = None if re.search(r"[^\W\deE]", text) else self._number(title, text, whole=False)
        return None if value is None else float(value)

    def _number(self, title: str, text: str, *, whole: bool) -> Decimal | None:
        if text in _NULLS:
            return None
        plain = text.removeprefix("'").removeprefix("=").strip('"').replace("\u2212", "-")
        if (grouped := _GROUPED.fullmatch(plain)) and self._groups_thousands(title, plain, grouped[1], whole):
            plain = plain.replace(grouped[1], "")
        plain = plain.replace(",", ".")
        if not _DECIMAL.fullmatch(plain):
            raise _BadRow(f"{title} is not a number: {text[:40]!r}")
        return Decimal(plain)

    def _groups_thousands(self, title: str, text: str, mark: str, whole: bool) -> bool:
        """Whether the mark in `1.234` or `1,234` groups digits, or starts a fraction."""
        if mark not in ".," or not re.fullmatch(r"-?\d+[.,]\d{3}", text):
            return True
        if self.layout.delimiter == ",":
            return mark == ","
        if whole and not text.endswith("000"):
            return True
        if not whole and (mark == ",") == (self.layout.delimiter == ";"):
            return False
        raise _BadRow(f"{title} is {text}, in which {mark!r} may group thousands or start a fraction")


def _is_one_signature(name: str, delimiter: str) -> bool:
    """True if every delimiter in the name is inside brackets, as in the unquoted names of rocprof v1."""
    for _ in range(_MAX_NESTING):
        name, removed = _BRACKETED.subn("", name)
        if not removed:
            break
    return delimiter not in name
