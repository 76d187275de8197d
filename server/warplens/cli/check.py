"""`warplens check`."""

import gc
import json
from itertools import chain
from pathlib import Path

import click

from ptxsim.checker import rules
from ptxsim.checker.document import Document
from ptxsim.syntax.source import decode
from warplens.cli import BAD_INPUT, CLEAN, PROBLEMS_FOUND
from warplens.cli._check_formats import Checked, as_json, as_sarif, as_text, summary

_STDIN = Path("-")


def _codes(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> set[str]:
    codes = {code.strip() for value in values for code in value.split(",")}
    if unknown := codes - {rule.code for rule in (*rules.errors(), *rules.warnings())}:
        raise click.BadParameter(f"no diagnostic has the code {', '.join(sorted(unknown))}")
    return codes


@click.command()
@click.argument(
    "paths", nargs=-1, required=True, metavar="FILE...", type=click.Path(path_type=Path, allow_dash=True)
)
@click.option("--format", "format_name", type=click.Choice(["text", "json", "sarif"]), default="text")
@click.option(
    "--ignore", multiple=True, metavar="CODE", callback=_codes, help="Turn a diagnostic off. May be repeated."
)
def command(paths: tuple[Path, ...], format_name: str, ignore: set[str]) -> None:
    """Report errors and warnings in PTX files.

    A folder stands for every .ptx file under it, and - for standard input. The exit status is 1 if there is
    an error, and 2 if a file cannot be read.
    """
    # A file's analysis lives until the file is done, so the collector need only run between files.
    gc.disable()
    results, unreadable = [], False
    for path in dict.fromkeys(chain.from_iterable(map(_files, paths))):
        try:
            result = _check(path, ignore)
        except (OSError, ValueError) as error:
            click.echo(f"Error: {path}: {getattr(error, 'strerror', None) or error}", err=True)
            unreadable = True
            continue
        results.append(result)
        if format_name == "text":
            click.echo(as_text(result), nl=False)
    if format_name == "text":
        click.echo(summary(results), err=True)
    else:
        click.echo(json.dumps(as_json(results) if format_name == "json" else as_sarif(results), indent=2))
    has_errors = any(one.severity == "error" for result in results for one in result.diagnostics)
    # Nothing that is left needs collecting, which would otherwise happen on the way out.
    gc.freeze()
    raise SystemExit(BAD_INPUT if unreadable else PROBLEMS_FOUND if has_errors else CLEAN)


def _files(path: Path) -> list[Path]:
    """A folder with no PTX in it is passed on, to be refused."""
    found = path.rglob("*.[pP][tT][xX]") if path != _STDIN and path.is_dir() else ()
    return sorted(file for file in found if file.is_file()) or [path]


def _check(path: Path, ignore: set[str]) -> Checked:
    if path != _STDIN and path.is_dir():
        raise ValueError("this folder holds no .ptx file")
    gc.collect(0)
    with click.open_file(path, "rb") as file:
        document = Document(decode(file.read()))
    diagnostics = document.diagnostics(ignore)
    ranges = [one.range for one in diagnostics] + [note.range for one in diagnostics for note in one.related]
    return Checked(path, diagnostics, {where.line: document.lines[where.line - 1] for where in ranges})
