"""`warplens demangle`"""

import io
import sys

import click

from traceformats.symbols import demangle_all, demangle_text
from warplens.cli import BadInput

_CHUNK_BYTES = 1 << 20


@click.command()
@click.option("--short", is_flag=True, help="Leave out return types and parameters.")
@click.argument("names", nargs=-1, metavar="[NAME]...")
def command(names: tuple[str, ...], short: bool) -> None:
    """Demangle C++, Rust and GPU kernel names.

    Prints one line for each NAME, and a name that is not mangled as it is. With no NAME, copies standard
    input to standard output and demangles every name in it.
    """
    try:
        if names:
            symbols = demangle_all(names)
            readable = {name: symbol.short if short else symbol.signature for name, symbol in symbols.items()}
            _write("".join(f"{readable.get(name) or demangle_text(name, short=short)}\n" for name in names))
        else:
            _filter(short)
    except BrokenPipeError:
        raise  # click ends quietly.
    except OSError as error:
        raise BadInput(error.strerror or str(error)) from None


def _filter(short: bool) -> None:
    """Answers all the whole lines that have arrived: at once behind `tail -f`, and in bulk behind `cat`."""
    assert isinstance(sys.stdin.buffer, io.BufferedIOBase)
    pending = bytearray()
    while chunk := sys.stdin.buffer.read1(_CHUNK_BYTES):
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if end:
            _write(demangle_text((pending + chunk[:end]).decode(errors="surrogateescape"), short=short))
            pending.clear()
        pending += chunk[end:]
    _write(demangle_text(pending.decode(errors="surrogateescape"), short=short))


def _write(text: str) -> None:
    click.echo(text.encode(errors="surrogateescape"), nl=False)
