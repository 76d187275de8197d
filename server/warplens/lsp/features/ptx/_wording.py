"""How declarations and statements are shown."""

import asyncio
from collections.abc import Iterable

from ptxsim.checker.model.kinds import Kind
from ptxsim.checker.model.unit import Span
from ptxsim.editing.formatting import one_line
from ptxsim.editing.names import statement_of
from traceformats.symbols import Symbol, demangle_all

_LONGEST_QUOTE = 160


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shortened(text: str, length: int = _LONGEST_QUOTE) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def quoted(span: Span) -> str:
    return shortened(one_line(statement_of(span)))


def _dimensions(kind: Kind) -> str:
    return "".join(f"[{size or ''}]" for size in kind.dimensions)


def type_of(kind: Kind) -> str:
    return f"{f'.v{kind.lanes} ' * (kind.lanes > 1)}.{kind.type}{_dimensions(kind)}"


def summary_of(kind: Kind) -> str:
    if kind.category in ("register", "variable", "special"):
        return f".{kind.space or 'sreg'} {type_of(kind)}"
    return "" if kind.category == "broken" else kind.category


def declaration(kind: Kind, name: str) -> str:
    alignment = f".align {kind.alignment} " * bool(kind.alignment)
    return (
        f".{kind.space} {alignment}{type_of(kind).removesuffix(_dimensions(kind))} {name}{_dimensions(kind)}"
    )


async def demangled(names: Iterable[str]) -> dict[str, Symbol]:
    """In a thread, because a crafted name keeps the demangler busy until its deadline."""
    mangled = [name for name in names if "_Z" in name]
    return await asyncio.to_thread(demangle_all, mangled) if mangled else {}
