"""Readable names for a set of symbols, such that two kernels never get the same one."""

import zlib
from collections import Counter
from collections.abc import Container, Iterable, Mapping

from traceformats.symbols.demangling import Symbol
from traceformats.symbols.wrappers import without_descriptor


def distinct_names(
    symbols: Mapping[str, Symbol], *, short: bool, taken: Iterable[str] = ()
) -> dict[str, str]:
    """For each key, the short name or the signature, lengthened only where it would stand for two symbols.

    `taken` holds the readable names that are in the file already. A short name avoids them. A signature that
    is among them is the same kernel, which must not get a second name.
    """
    taken = set(map(without_descriptor, taken)) if short else set()
    choices = {
        _identity(symbol): _choices(symbol, short and symbol.signature not in taken, taken)
        for symbol in symbols.values()
    }
    while True:
        users = Counter(names[0] for names in choices.values())
        clashing = [names for names in choices.values() if users[names[0]] > 1 and len(names) > 1]
        if not clashing:
            return {name: choices[_identity(symbol)][0] for name, symbol in symbols.items()}
        for names in clashing:
            del names[0]


def _identity(symbol: Symbol) -> str:
    return f"{symbol.core} {symbol.variant}"


def _choices(symbol: Symbol, short: bool, taken: Container[str]) -> list[str]:
    """The names to try in turn, each more specific than the last."""
    brief = [name for name in (symbol.short, symbol.detailed) if name not in taken] if short else []
    checksum = zlib.crc32(_identity(symbol).encode(errors="replace"))
    # A variant that holds a mangled name would be demangled by the next run.
    readable = symbol.variant and "_Z" not in symbol.variant
    variant = f"{symbol.signature} [{symbol.variant.strip('._$')}]" if readable else symbol.signature
    return [*brief, symbol.signature, variant, f"{symbol.signature} [{checksum:08x}]"]
