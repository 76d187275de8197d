"""Workspace symbols: the functions and variables of the PTX files that are open, or in the workspace."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types

from ptxsim.checker.model.module import span_of
from ptxsim.editing.structure import declarations
from warplens.lsp.document import Document, path_of
from warplens.lsp.features.ptx._file import analysis_of, to_location
from warplens.lsp.features.ptx._wording import demangled, shown_name, symbol_kind
from warplens.lsp.registry import provides
from warplens.lsp.server import Server
from warplens.lsp.slices import collect

_MOST_MATCHES = 500
_MOST_FOLDERS = 5000
_MOST_FILES = 500
_LARGEST_UNOPENED = 16 << 20  # bytes


class _Searchable(NamedTuple):
    symbol: types.SymbolInformation
    name: str  # as in the text
    short: str  # demangled, without parameters


class _Saved(NamedTuple):
    path: Path
    modified: int
    size: int


_index: dict[_Saved, list[_Searchable]] = {}


def _walk(root: Path) -> Iterator[_Saved]:
    for folder, folders, names in islice(os.walk(root), _MOST_FOLDERS):
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "node_modules")
        for path in (Path(folder, name) for name in sorted(names) if name.lower().endswith(".ptx")):
            with suppress(OSError):
                if path.is_file() and (status := path.stat()).st_size <= _LARGEST_UNOPENED:
                    yield _Saved(path, status.st_mtime_ns, status.st_size)


def _saved_files(uris: set[str]) -> list[_Saved]:
    roots = sorted(filter(None, map(path_of, uris)))
    return list(dict.fromkeys(islice((file for root in roots for file in _walk(root)), _MOST_FILES)))


async def _searchables(document: Document) -> list[_Searchable]:
    declared = list(declarations((await analysis_of(document)).module))
    names = await demangled(one.name for one in declared)
    return await collect(
        _Searchable(
            types.SymbolInformation(
                to_location(document, span_of(one)), shown_name(one, names), symbol_kind(one)
            ),
            one.name,
            names[one.name].short if one.name in names else one.name,
        )
        for one in declared
    )


def _rank(each: _Searchable, query: str) -> int | None:
    """0 if the name holds the query, 1 if it holds its letters in order, and None for no match."""
    if query in each.symbol.name.lower() or query in each.name.lower():
        return 0
    letters = iter(each.short.lower())
    return 1 if all(letter in letters for letter in query) else None


@provides(types.WORKSPACE_SYMBOL)
async def search(server: Server, params: types.WorkspaceSymbolParams) -> list[types.SymbolInformation]:
    opened = [document for document in server.documents.values() if document.language == "ptx"]
    found = [each for one in opened for each in await server.on_this_version(one, _searchables(one))]

    roots = {folder.uri for folder in server.workspace.folders.values()} or {server.workspace.root_uri or ""}
    saved = await asyncio.to_thread(_saved_files, roots)
    for outdated in _index.keys() - set(saved):
        del _index[outdated]
    open_paths = {document.path for document in opened}
    for file in (file for file in saved if file.path not in open_paths):
        with suppress(OSError):
            if file not in _index:
                text = file.path.read_text(encoding="utf-8-sig", errors="replace")
                document = Document(file.path.as_uri(), text, "ptx", encoding=server.encoding)
                _index[file] = await _searchables(document)
            found += _index[file]

    query = params.query.lower()
    ranked = [(rank, each.symbol) for each in found if (rank := _rank(each, query)) is not None]
    return [symbol for _, symbol in sorted(ranked, key=lambda pair: pair[0])[:_MOST_MATCHES]]
