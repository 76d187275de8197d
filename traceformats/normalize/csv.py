"""Mangled names in CSV. A field gains quotes only if its new text needs them."""

import re
from collections import Counter
from collections.abc import Iterator

from traceformats.normalize.edits import Edit, Problem, Result, apply_edits
from traceformats.normalize.renaming import rename_everywhere
from traceformats.readers.csv.layout import find_layout

_DELIMITERS = ",;\t|"
_HEAD = 1 << 16
_HEAD_ROWS = 60
_TITLE_ROWS = 20

_LINE = re.compile(r"[^\r\n]+")
_QUOTED = re.compile(rf'"(?<![^{_DELIMITERS}\r\n ].)(?:[^"]|"")*+"')
_LABEL = re.compile(r"(?:[^\W\d_][\w ()\[\]/%.:#-]*)?")
_NAME_COLUMN = re.compile(
    r"(?:kernel|function|symbol|mangled)?[ _-]?name|kernel|function|symbol", re.IGNORECASE
)


class _Dialect:
    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        ends = re.escape(delimiter) + r"\r\n"
        # rocprofv3 does not double the quotes inside a field, so only a quote before a delimiter closes one.
        field = rf'(?: *+"(?:[^"]++|""|"(?! *+(?:[{ends}]|\Z)))*+" *+|(?! *+")[^{ends}]*+)'
        self.field = re.compile(field)
        self.whole_fields = re.compile(rf"(?:{field}[{ends}])*+")
        self.worded_field = re.compile(rf'[{ends}] *+(?:"([^\d"][^"]*+)"|([^\d"{ends}][^{ends}]*+))')

    def cells(self, line: str) -> Iterator[str]:
        position = 0
        while position <= len(line) and (field := self.field.match(line, position)):
            yield field[0].strip(' "')
            position = field.end() + 1


def recognize(text: str) -> bool:
    """A profiler's header, or one that names a column of kernels or has rows of its width under it."""
    head = _head(text)
    if find_layout(head):
        return True
    dialect, lines = _dialect(head), _LINE.findall(head)[:_HEAD_ROWS]
    rows = [cells for line in lines if any(cells := list(dialect.cells(line)))]
    for index, header in enumerate(rows[:_TITLE_ROWS]):
        named = any(map(_NAME_COLUMN.fullmatch, header))
        labels = sum(1 for cell in header if _LABEL.fullmatch(cell))
        if named and (len(header) > 1 or index == 0) and 2 * labels > len(header):
            return True
        is_all_labels = len(header) > 1 and all(header) and all(map(_LABEL.fullmatch, header))
        if is_all_labels and _is_table(header, rows[index + 1 :]):
            return True
    return False


def _is_table(header: list[str], rows: list[list[str]]) -> bool:
    """Sentences with a comma in each are no table, so numbers are asked for too."""
    fitting = [row for row in rows if len(row) == len(header) and any(cell[:1].isdigit() for cell in row)]
    return 2 * len(fitting) > len(rows)


def normalize(text: str, short: bool = False) -> Result:
    dialect = _dialect(_head(text))
    worded = dialect.worded_field.finditer(text) if short else ()
    taken = {field[1] or field[2].rstrip() for field in worded}
    names, problems = rename_everywhere(text, short=short, taken=taken)
    edits: list[Edit] = []
    position, index = int(text.startswith("\ufeff")), 0
    while index < len(names):
        before = dialect.whole_fields.match(text, position, names[index].start)
        assert before  # It can match nothing.
        field = dialect.field.match(text, before.end())
        if not field or field.end() < names[index].end:
            problems.append(Problem(before.end(), "this quote is never closed, so later names stay mangled"))
            break
        first, position = index, field.end()
        while index < len(names) and names[index].start < position:
            index += 1
        edits += _escaped(field, names[first:index], dialect.delimiter)
    return Result(edits, sorted(problems))


def _escaped(field: re.Match[str], names: list[Edit], delimiter: str) -> list[Edit]:
    if field[0].lstrip(" ").startswith('"'):
        return [Edit(start, end, new.replace('"', '""')) for start, end, new in names]
    if not any(delimiter in name.text or '"' in name.text for name in names):
        return names
    offset = field.start()
    content = apply_edits(field[0], [(start - offset, end - offset, new) for start, end, new in names])
    return [Edit(offset, field.end(), '"' + content.replace('"', '""') + '"')]


def _head(text: str) -> str:
    return text[:_HEAD].removeprefix("\ufeff")


def _dialect(head: str) -> _Dialect:
    """That of the delimiter which sets off a column of names, or else splits the most lines alike."""
    lines = _LINE.findall(head)[:_TITLE_ROWS]
    unquoted = _LINE.findall(_QUOTED.sub("", head))[:_HEAD_ROWS]

    def fit(delimiter: str) -> tuple[bool, int, int]:
        cells = (cell.strip(' "') for line in lines if delimiter in line for cell in line.split(delimiter))
        widths = Counter(line.count(delimiter) for line in unquoted if delimiter in line)
        agreeing, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
        return bool(widths) and any(map(_NAME_COLUMN.fullmatch, cells)), agreeing, width

    return _Dialect(max(_DELIMITERS, key=fit))
