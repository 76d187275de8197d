"""How declarations and statements are shown."""

import asyncio
from collections.abc import Iterable

from lsprotocol import types

from ptxsim.checker.model.kinds import Kind
from ptxsim.checker.model.module import Span, Symbol
from ptxsim.editing.formatting import one_line
from traceformats import symbols

_LONGEST_QUOTE = 160
_LONGEST_NAME = 400
_KINDS = {
    "kernel": types.SymbolKind.Function,
    "function": types.SymbolKind.Function,
    "label": types.SymbolKind.Key,
}

Demangled = dict[str, symbols.Symbol]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, length: int = _LONGEST_QUOTE) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def quoted(span: Span) -> str:
    return shortened(one_line(span.content))


def type_of(kind: Kind, name: str = "") -> str:
    """As in a declaration, where the name stands before the dimensions."""
    vector = f".v{kind.lanes} " if kind.lanes > 1 else ""
    return f"{vector}.{kind.type} {name}".rstrip() + "".join(f"[{size or ''}]" for size in kind.dimensions)


def summary_of(kind: Kind) -> str:
    if kind.category in ("register", "variable", "special"):
        return f".{kind.space or 'sreg'} {type_of(kind)}"
    return "" if kind.category == "broken" else kind.category


def declaration(kind: Kind, name: str) -> str:
    alignment = f".align {kind.alignment} " if kind.alignment else ""
    return f".{kind.space} {alignment}{type_of(kind, name)}"


async def demangled(names: Iterable[str]) -> Demangled:
    """In a thread, because a crafted name keeps the demangler busy until its deadline."""
    mangled = [name for name in names if "_Z" in name]
    return await asyncio.to_thread(symbols.demangle_all, mangled) if mangled else {}


def shown_name(symbol: Symbol, names: Demangled) -> str:
    return shortened(names[symbol.name].detailed, _LONGEST_NAME) if symbol.name in names else symbol.name


def symbol_kind(symbol: Symbol) -> types.SymbolKind:
    storage = types.SymbolKind.Constant if symbol.kind.space == "const" else types.SymbolKind.Variable
    return _KINDS.get(symbol.kind.category, storage)
