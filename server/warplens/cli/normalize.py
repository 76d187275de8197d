"""`warplens normalize`"""

import contextlib
import gc
import os
import re
import stat
import sys
from pathlib import Path

import click

from traceformats.normalize import Problem, apply_edits
from traceformats.readers import recognize as traces
from traceformats.writing import replacing
from warplens.cli import BAD_INPUT, CLEAN, PROBLEMS_FOUND
from warplens.cli._diff import unified_diff
from warplens.normalizing import KINDS, Kind, is_program, recognize

_STDIN = "-"
_MOST_PROBLEMS = 20
_BINARY_HEAD = 4096
_TRACE_HEAD = 1 << 16
_CONTROL = re.compile(rb"[\0-\x06\x0e-\x1a\x1c-\x1f]")


class _Refused(Exception):
    pass


@click.command()
@click.option("--in-place", "-i", is_flag=True, help="Replace each file, atomically.")
@click.option("--check", is_flag=True, help="List the files that would change, and exit with 1 if any would.")
@click.option("--diff", is_flag=True, help="Print the changes as a unified diff.")
@click.option("--short", is_flag=True, help="Leave out return types and parameters, as ATP always does.")
@click.option("--as", "kind_name", type=click.Choice(KINDS, case_sensitive=False), help="The kind of file.")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
def command(
    files: tuple[str, ...], in_place: bool, check: bool, diff: bool, short: bool, kind_name: str | None
) -> None:
    """Normalise traces and generated files.

    Demangles kernel names in ATP, CSV, JSON and logs, and removes what differs from run to run in generated
    code. Every other byte is kept. Prints the result unless told otherwise. A FILE of - is standard input.
    """
    if in_place + check + diff > 1:
        raise click.UsageError("Give only one of --in-place, --check and --diff.")
    if in_place and _STDIN in files:
        raise click.UsageError("Standard input cannot be changed in place.")
    # With a million edits, the garbage collector would take an eighth of the run and find nothing.
    gc.disable()
    click.get_current_context().call_on_close(gc.enable)
    status, cautions = CLEAN, set()
    for name in files:
        try:
            version = _version(name) if in_place else None
            text = _read(name)
            kind = _kind(text, name, kind_name)
            edits, problems = kind.normalize(text, short)
            if check:
                _print(f"{name} would change\n" if edits else "")
                status = max(status, PROBLEMS_FOUND if edits else CLEAN)
            elif diff:
                _print("".join(unified_diff(name, text, edits)))
            elif not in_place:
                _print(apply_edits(text, edits))
            elif edits:
                _replace(name, apply_edits(text, edits), version)
        except BrokenPipeError:
            raise  # click ends quietly.
        except (OSError, _Refused) as error:
            click.echo(f"Error: {name}: {getattr(error, 'strerror', None) or error}", err=True)
            status = BAD_INPUT
            continue
        _report(name, text, problems)
        if edits and kind.caution and not check:
            cautions.add(kind.caution)
    for caution in sorted(cautions):
        click.echo(f"Note: {caution}", err=True)
    sys.exit(status)


def _read(name: str) -> str:
    if name != _STDIN and Path(name).is_dir():
        raise _Refused("this is a folder; name the files in it")
    data = sys.stdin.buffer.read() if name == _STDIN else Path(name).read_bytes()
    head = data[:_BINARY_HEAD]
    # A stray NUL, as a crash leaves in a log, does not make a file binary.
    if len(_CONTROL.findall(head)) > 1 + len(head) // 20:
        raise _Refused("this is binary, compressed or UTF-16; unpack it or save it as UTF-8")
    return data.decode(errors="surrogateescape")


def _kind(text: str, name: str, kind_name: str | None) -> Kind:
    if not text or text.isspace():  # OPARI2 writes an empty file for a source with no regions.
        return KINDS["log"]
    kind = KINDS[kind_name] if kind_name else recognize(text, name)
    paths = (name, os.path.realpath(name))
    if (kind is None or kind.demangles) and any(is_program(text, path) for path in paths):
        raise _Refused("names in PTX and source code are never rewritten: the program would no longer link")
    if kind is None:
        raise _Refused("cannot tell what kind of file this is; say so with --as, or --as log for plain text")
    # One `--as` holds for every file, and would shift the columns of a trace that is among them by mistake.
    if kind_name and kind.demangles and (trace := traces.recognize(text[:_TRACE_HEAD])):
        fitting = {"": "atp", "text": "log"}.get(trace.container, trace.container)
        if kind.name != fitting:
            raise _Refused(f"--as {kind.name} could damage this {trace} trace; use --as {fitting}")
    return kind


def _print(text: str) -> None:
    click.echo(text.encode(errors="surrogateescape"), nl=False)


def _version(name: str) -> tuple[int, int]:
    status = Path(name).stat()
    return status.st_size, status.st_mtime_ns


def _replace(name: str, text: str, version: tuple[int, int] | None) -> None:
    if not Path(name).is_file():
        raise _Refused("only a regular file can be changed in place")
    with replacing(name) as file:
        file.write(text.encode(errors="surrogateescape"))
        # A writer would go on adding to the old file, which nobody could open any more.
        if _is_open_for_writing(name) or _version(name) != version:
            raise _Refused("another program is writing this file; try again when it has finished")


def _is_open_for_writing(name: str) -> bool:
    """Linux shows each open file as a link, whose own mode says how it was opened."""
    for folder in Path("/proc").glob("[0-9]*/fd"):
        with contextlib.suppress(OSError):  # The process has ended, or is another user's.
            for link in folder.iterdir():
                with contextlib.suppress(OSError):
                    if link.lstat().st_mode & stat.S_IWUSR and link.samefile(name):
                        return True
    return False


def _report(name: str, text: str, problems: list[Problem]) -> None:
    line, position = 1, 0
    for offset, message in problems[:_MOST_PROBLEMS]:
        line, position = line + text.count("\n", position, offset), offset
        click.echo(f"{name}:{line}: warning: {message}", err=True)
    if len(problems) > _MOST_PROBLEMS:
        click.echo(f"{name}: {len(problems) - _MOST_PROBLEMS} more warnings", err=True)
