"""From `.loc` and `.file` to the source that PTX was compiled from."""

from pathlib import PureWindowsPath
from typing import NamedTuple, cast

from ptxsim.checker.model.declarations import integer
from ptxsim.checker.model.module import ParsedModule, Span
from ptxsim.syntax.tokens import unquoted


class SourcePlace(NamedTuple):
    path: str  # as the compiler wrote it
    line: int  # from 1; 0 for code that comes from no one line
    column: int


def file_name(path: str) -> str:
    """Whichever system the path was written on."""
    return PureWindowsPath(path).name or path


def files(module: ParsedModule) -> dict[int, str]:
    if "files" not in module.results:
        found = (span.words for span in module.statements_of("file"))
        module.results["files"] = {integer(words, 0): unquoted(words[1]) for words in found}
    return cast(dict[int, str], module.results["files"])


def places_named(span: Span) -> list[SourcePlace]:
    """What a `.loc` or `.file` points to. Inlined code has a second place: its call."""
    statement = span.content
    tree, tokens, paths = statement.shape.tree, statement.tokens, files(span.unit.module)
    if tree is None or tree.rule not in ("loc", "file"):
        return []
    if tree.rule == "file":
        return [SourcePlace(unquoted(tokens[2]), 1, 0)]
    numbers = ([integer(tokens, leaf) for leaf in node.leaves] for node in tree.find_all("position"))
    return [SourcePlace(paths[file], line, column) for file, line, column in numbers if file in paths]


def place_of(span: Span) -> SourcePlace | None:
    """Where to go from a token: the place that it names, or that of the `.loc` in force."""
    statements, tokens = span.unit.statements, span.content.tokens
    if statements[span.statement].shape.kind == "instruction":
        above = (index for index in range(span.statement, 0, -1) if statements[index].shape.kind == "loc")
        span = Span(span.unit, next(above, span.statement))
    places = places_named(span)
    return places[-1 if "inlined_at" in tokens[: span.first + 1] else 0] if places else None
