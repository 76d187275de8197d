"""Read-only access to the SQLite files that profilers write."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path

import polars as pl

from traceformats.model.problems import TraceError
from traceformats.readers.collector import Collector
from traceformats.readers.containers.source import BLOCK_BYTES, Source, decode
from traceformats.writing import cleaning_up_on_signals

_BATCH_ROWS = 50_000
_SPARE_STEPS, _STEPS_PER_BYTE = 1_000_000, 1000
_TEXT_COLUMNS = {"name", "counter", "category", "message"}


class Database:
    def __init__(self, connection: sqlite3.Connection, source: Source, size: int) -> None:
        self._connection, self._source, self._size = connection, source, size
        self._rows_read = 0
        self.tables = {str(name) for (name,) in connection.execute("SELECT name FROM sqlite_master")}

    def columns(self, table: str) -> list[str]:
        return [row[0] for row in self._connection.execute("SELECT name FROM pragma_table_info(?)", [table])]

    def select(self, table: str, out: Collector, **wanted: str | tuple[str, ...]) -> pl.DataFrame:
        """Gives each result column from the first of its candidates that the table has, or else as null.

        A profiler leaves out a table that has no rows, and its versions differ in their columns.
        """
        present = {*self.columns(table), "rowid"}
        candidates = ([names] if isinstance(names, str) else names for names in wanted.values())
        expressions = [next((quoted(n) for n in names if n in present), "NULL") for names in candidates]
        schema = {
            name: pl.String if name in _TEXT_COLUMNS else pl.Float64 if name == "value" else pl.Int64
            for name in wanted
        }
        frames = [pl.DataFrame(schema=schema)]
        if table in self.tables:
            for rows in self._batches(f"SELECT {', '.join(expressions)} FROM {quoted(table)}", table, out):
                columns = dict(zip(schema, zip(*rows, strict=True), strict=True))
                frames.append(pl.DataFrame(columns, schema, strict=False))
        return pl.concat(frames)

    def _batches(self, query: str, table: str, out: Collector) -> Iterator[list[tuple[object, ...]]]:
        rows: list[tuple[object, ...]] = []
        # The query of a view might never end. SQLite gives up once the handler returns true.
        steps = _SPARE_STEPS + _STEPS_PER_BYTE * self._size
        turns = iter(range(steps // _SPARE_STEPS))
        self._connection.set_progress_handler(lambda: next(turns, None) is None, _SPARE_STEPS)
        try:
            cursor = self._connection.execute(query)
            while True:
                rows = []
                rows.extend(islice(cursor, _BATCH_ROWS))  # Keeps the rows that came before an error.
                if not rows:
                    return
                # Counting the rows first would cost a second pass, so each is guessed to take 64 bytes.
                self._rows_read += len(rows)
                self._source.report(min(0.99, 64 * self._rows_read / self._size))
                yield rows
        except sqlite3.DatabaseError as error:
            out.skip(None, "cut-short", f"the table {table} cannot be read to its end: {error}")
            if rows:
                yield rows


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def open_database(source: Source) -> Iterator[Database]:
    with ExitStack() as stack:
        path = source.path.resolve()
        # A crash leaves rows in a log. SQLite needs a writable folder to read that, so both are copied.
        log = Path(f"{path}-wal")
        log_size = log.stat().st_size if log.exists() else 0
        if source.gzipped or log_size:
            stack.enter_context(cleaning_up_on_signals())
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "trace.db")
            with path.open("wb") as file:
                file.writelines(source.raw_blocks(BLOCK_BYTES))
        if log_size:
            shutil.copyfile(log, f"{path}-wal")
        mode, size = "mode=ro" if log_size else "immutable=1", path.stat().st_size + log_size
        try:
            connection = stack.enter_context(closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)))
            connection.text_factory = decode
            # Despite its name, this is what lets SQLite open a file that is shorter than its header says.
            connection.execute("PRAGMA writable_schema = ON")
            yield Database(connection, source, size)
        except sqlite3.DatabaseError as error:
            raise TraceError(f"{source.path}: the database cannot be read: {error}") from None
